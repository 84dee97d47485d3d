"""`fgdg zero_shot`."""

import sys


def zero_shot(
    *classes: str,
    output: str = "zero_shot.ckpt",
    backbone: str = "ViT-B-16.openai",
    pretrained: bool | str = True,
    prompts: list[str] | str = "a photo of a {}.",
    image_size: int = 224,
) -> None:
    """Make a model from class names alone, with a backbone of the CLIP family. `fgdg predict` takes its checkpoint.

    Args:
        classes: The names, as in `robin wren 'blue tit'`. Common names do better than Latin ones.
        output: The checkpoint to write.
        backbone: A model of open_clip, such as hf-hub:imageomics/bioclip.
        pretrained: True for its released weights, or a file that holds both towers.
        prompts: The text that stands for a class, with {} for its name, or a list of them.
        image_size: The side of the square that the model sees.
    """
    from fgdg.model.zero_shot import zero_shot

    model = zero_shot(classes, output, backbone=backbone, pretrained=pretrained, prompts=prompts, image_size=image_size)
    print(f"wrote {output}, with {len(model.task.classes)} classes; no image has tested it", file=sys.stderr)
