"""Writes `release_0_1.tar.xz` with the fgdg that is imported, which must be commit 8829cad.

    PYTHONPATH=CHECKOUT_OF_8829cad python tests/released/make_release_0_1.py

Most channels of each backbone start at zero and stay there, so the checkpoints shrink to a few kilobytes.
"""

import contextlib
import io
import json
import os
import runpy
import shlex
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import fgdg
from fgdg.backbones import create_backbone
from fgdg.cli import main
from fgdg.data import DomainData, Task
from fgdg.methods import Method

HERE = Path(__file__).parent.absolute()
GOLDEN = runpy.run_path(str(HERE / "golden.py"))
SHARED = (
    "--config folder.yaml --config resnet18.yaml --data.root photos --data.targets [c] --data.image_size 32 "
    "--data.batch_size 8 --data.num_workers 0 --data.val_fraction 0.25 --model.schedule constant "
    "--trainer.max_epochs 1 --trainer.accelerator cpu --figures.enabled false"
)
RUNS = {
    "fact_dml": "--model FACTDML --model.backbone convnet --model.optimizer sgd --model.lr 0.01 --seed_everything 3",
    "erm": "--model ERM --model.backbone test_resnet --model.average_from 0.1",
    "hssh": "--model HSSH --model.backbone vmamba_mini --model.freeze_backbone true",
}
SWEEP = """\
flags: {config: [folder.yaml, resnet18.yaml], data.root: photos, data.image_size: 32, data.batch_size: 8,
  data.num_workers: 0, model.backbone: convnet, trainer.max_epochs: 1, trainer.accelerator: cpu, figures.enabled: false}
methods: [ERM, HSSH]
tasks: [c]
seeds: [0, 1]
"""


def draw_photos():
    generator = np.random.default_rng(0)
    for domain in "abc":
        for number, label in enumerate(["dark/ash", "dark/elm", "light/fir", "light/oak"]):
            Path("photos", domain, label).mkdir(parents=True)
            for image in range(4):
                pixels = generator.integers(100, size=(6, 6, 3), dtype=np.uint8) + 50 * number
                Image.fromarray(pixels).save(f"photos/{domain}/{label}/{image}.png")


def thinned(model):
    """Make the backbone's weights compressible: periodic if it is frozen, or else zero beyond four channels."""
    for weight in model.backbone.parameters():
        if model.hparams["freeze_backbone"]:
            weight.data.copy_(weight.flatten()[torch.arange(weight.numel()) % 61 % weight.numel()].view_as(weight))
            continue
        weight.data[4:] = 0
        if weight.ndim > 1:
            weight.data[:, 4:] = 0
            # Strong and mostly positive, so that the image still reaches the logits.
            weight.data[:4, :4].uniform_(-1, 2).div_(2 * weight[0, :4].numel() ** 0.75)
            model.head.weight.data[:, 4 * (model.head.in_features // model.backbone.widths[-1]) :] = 0
    if hasattr(model, "teacher"):
        own = [*model.backbone.parameters(), *model.head.parameters()]
        for copy, weight in zip(model.teacher.parameters(), own, strict=True):
            copy.data.copy_(weight)


def relative(value):
    return json.loads(json.dumps(value).replace(f"{Path.cwd()}/", ""))


def printed(*args):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(args)
    return text.getvalue()


def make_runs():
    expected = {}
    for name, flags in RUNS.items():
        with contextlib.ExitStack() as undo:
            undo.callback(setattr, Method, "setup", Method.setup)
            Method.setup = lambda self, stage: thinned(self) if stage == "fit" else None
            main(["fit", *SHARED.split(), *flags.split(), "--trainer.default_root_dir", name])
        main(["predict", f"{name}/version_0/best.ckpt", "photos/c", "--output", f"{name}.csv"])
        shutil.copytree(name, "longer")
        main(["fit", "--ckpt_path", "longer/version_0/last.ckpt", "--trainer.max_epochs", "2", *SHARED.split()[-4:]])
        expected[name] = fgdg.load_model("longer/version_0/last.ckpt").head.bias.tolist()
        shutil.rmtree("longer")
    Path("head_bias_after_resuming.json").write_text(json.dumps(expected))


def make_sweep():
    Path("sweep.yaml").write_text(SWEEP)
    for line in printed("sweep", "sweep.yaml", "--output", "sweep", "--print_commands", "true").splitlines():
        words = relative(shlex.split(line))
        main(words[words.index("fit") :])
    for file in Path("sweep").rglob("*.ckpt"):
        file.unlink()
    Path("report.csv").write_text(printed("report", "sweep", "--format", "csv"))


def weight_names():
    task = Task(["a", "b"], {"coarse": ["x", "y"]}, "coarse", ["p", "q"], 32)
    models = {name: method(task=task, backbone="convnet") for name, method in Method.registry.items()}
    names = "resnet18 convnext_atto swin_tiny_patch4_window7_224 vit_tiny_patch16_224 deit_tiny_distilled_patch16_224"
    for name in [*names.split(), "facebook/dinov2-small", "vmamba_mini", "vim_tiny"]:
        with contextlib.suppress(fgdg.FgdgError):
            models[name] = create_backbone(name)
    return {name: GOLDEN["weight_digest"](model) for name, model in models.items()}


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if "tfevents" in member.name or member.name.endswith("hparams.yaml") else member


if __name__ == "__main__":
    description = DomainData.description
    DomainData.description = lambda self: relative(description(self))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("weight_names.json").write_text(json.dumps(weight_names()))
        draw_photos()
        make_runs()
        make_sweep()
        with tarfile.open(HERE / "release_0_1.tar.xz", "w:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
