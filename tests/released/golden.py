"""What the scripts that make the golden files share with the tests that open them."""

import hashlib
import json
import tarfile
from pathlib import Path

import onnxruntime
import torch

CHECKPOINTS = {
    "quick": "runs/quick/version_0/best.ckpt",
    "fact": "runs/fact/version_0/best.ckpt",
    "hssh": "runs/hssh/version_0/best.ckpt",
    "last": "runs/hssh/version_0/last.ckpt",
    "adapted_quick": "adapted_quick.ckpt",
    "adapted_fact": "adapted_fact.ckpt",
    "zero_shot": "zero_shot.ckpt",
}
ASSESSED = ["quick", "hssh", "adapted_quick", "adapted_fact"]
EXPORTED = ["quick", "adapted_fact", "zero_shot"]
RESUME = "--trainer.max_epochs 5 --trainer.accelerator cpu --figures.enabled false"

TINY_CLIP = {
    "embed_dim": 8,
    "vision_cfg": {"image_size": 32, "layers": 4, "width": 8, "head_width": 4, "patch_size": 8},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 2, "layers": 1},
}
TINY_CLIP_TAGS = {"openai": {"quick_gelu": True, "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.4)}}


def unpack(release, folder):
    with tarfile.open(Path(__file__).with_name(f"release_{release}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")


def images():
    """Three images of 32 pixels that depend on no random generator."""
    return (torch.arange(3 * 3 * 32 * 32).view(3, 3, 32, 32) * 37 % 101) / 100


def logits(model):
    with torch.no_grad():
        return model(images())


def onnx_content(file):
    """The outputs for `images`, and the metadata."""
    session = onnxruntime.InferenceSession(file)
    names = ["logits", "probabilities"]
    outputs = session.run(names, {"images": images().numpy()})
    metadata = session.get_modelmeta().custom_metadata_map
    content = {name: json.loads(metadata[name]) for name in ("classes", "coarse", "temperature", "adapted_to")}
    return content | {name: output.tolist() for name, output in zip(names, outputs, strict=True)}


def weight_digest(model):
    """Stands for the names and shapes of the weights, and the order of the parameters, which optimisers rely on."""
    shapes = sorted((name, list(value.shape)) for name, value in model.state_dict().items())
    order = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    return hashlib.sha256(json.dumps([shapes, order]).encode()).hexdigest()[:16]
