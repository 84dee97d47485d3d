"""How far HSSH's styles reach towards a left-out source: `python -m benchmarks.style_reach ROOT --domains A B C`.

ROOT holds DOMAIN/CLASS/image. Name source domains only: each is left out in turn, and the others are restyled in mixed
batches. Nothing is trained, and no accuracy is read.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from fgdg.analysis.styles import coverage, hallucinated
from fgdg.backbones import create_backbone
from fgdg.data import Task
from fgdg.methods import HSSH
from fgdg.ops.style import Style, reach_of, slope

BATCH = 32


def read(folder: Path, count: int, size: int) -> Tensor:
    """Random images (count, 3, size, size) of a domain."""
    images = ImageFolder(folder, v2.Compose([v2.Resize((size, size)), v2.ToImage(), v2.ToDtype(torch.float32, True)]))
    return torch.stack([images[row][0] for row in torch.randperm(len(images))[:count]])


def styles(model: HSSH, images: Tensor) -> list[Style]:
    """Each stage's styles in the restyled stream, which with a reach of 0 is the clean one."""
    batches = [hallucinated(model, batch, torch.default_generator) for batch in images.split(BATCH)]
    return [Style(*map(torch.cat, zip(*(batch[stage][0] for batch in batches), strict=True))) for stage in model.stages]


def figures(source: Style, made: Style, held_out: Style) -> dict[str, float]:
    """One stage's figures. The gap joins the mean styles of the sources and of the left-out domain."""
    own, moves = torch.cat(source, 1), torch.cat(made, 1) - torch.cat(source, 1)
    gap = torch.cat(held_out, 1).mean(0) - own.mean(0)
    return {
        "coverage": coverage(source, made, held_out),
        "move / spread": float(reach_of(source, made, source)),
        "move / gap": float(moves.square().sum(1).mean().sqrt() / gap.norm()),
        "move along the gap / gap": float((moves @ gap).square().mean().sqrt() / gap.square().sum()),
        "deviation of slopes, degrees": float(slope(source).atan().rad2deg().std()),
    }


def main() -> None:
    """Print each stage's figures for each backbone and form, as means over the left-out domains."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--domains", nargs="+", required=True)
    parser.add_argument("--backbones", nargs="+", default=["resnet18.a1_in1k", "facebook/dinov2-small"])
    parser.add_argument("--random", nargs="*", default=["vmamba_tiny_s2l5"], help="Backbones with random weights.")
    parser.add_argument("--reaches", nargs="+", type=float, default=[0.5, 1])
    parser.add_argument("--images", type=int, default=64, help="Of each domain.")
    parser.add_argument("--size", type=int, default=112)
    options = parser.parse_args()
    torch.manual_seed(0)
    images = {domain: read(options.root / domain, options.images, options.size) for domain in options.domains}
    forms = {"none": {"new_style": "spread", "reach": 0}, "rotate": {"new_style": "rotate"}}
    forms |= {f"spread {reach:g}": {"new_style": "spread", "reach": reach} for reach in options.reaches}
    task, rows = Task(["a", "b"], image_size=options.size), []
    for name in [*options.backbones, *options.random]:
        backbone = create_backbone(name, name in options.backbones, options.size)
        models = {form: HSSH(task=task, backbone=backbone, **arguments) for form, arguments in forms.items()}
        for left_out in options.domains:
            sources = torch.stack([own for domain, own in images.items() if domain != left_out], 1).flatten(0, 1)
            made = {form: styles(model, sources[: options.images]) for form, model in models.items()}
            held_out = styles(models["none"], images[left_out])
            for form, stage in product(forms, range(len(held_out))):
                found = figures(made["none"][stage], made[form][stage], held_out[stage])
                rows.append({"backbone": name, "form": form, "stage": stage + 1} | found)
    table = pd.DataFrame(rows)
    means = table.groupby(["backbone", "form", "stage"], sort=False).mean()
    by_stage = means.groupby(["backbone", "form"], sort=False).agg(lambda own: ", ".join(f"{x:.2f}" for x in own))
    header = [*by_stage.index.names, *by_stage.columns]
    for cells in [header, ["---"] * len(header), *by_stage.reset_index().to_numpy()]:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
