"""Writes `release_0_2.tar.xz` with the fgdg that is imported, which must be commit 82d499a.

    PYTHONPATH=CHECKOUT_OF_82d499a python tests/released/make_release_0_2.py

The archive holds what that release stored, and under `then/` what it made of those files. Most channels of the
backbone start at zero and stay there, so that the checkpoints compress well.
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

import open_clip
import pandas as pd
import torch
from PIL import Image, ImageOps

import fgdg
from fgdg.backbones import create_backbone
from fgdg.cli import main
from fgdg.data import DomainData
from fgdg.data.benchmarks import moths

HERE = Path(__file__).parent.absolute()
GOLDEN = runpy.run_path(str(HERE / "golden.py"))
LIVE_CHANNELS = 12
DATA = "--data.targets [woodcut] --data.image_size 32 --data.num_workers 0"
COMMON = "--model.backbone convnet --model.pretrained thin.pt --trainer.accelerator cpu --figures.enabled false"
STEPPED = (
    "--config folder.yaml --config resnet18.yaml --data.root photos --data.batch_size 8 --data.val_fraction 0.25 "
    "--model.schedule constant --model.lr 0.003 --trainer.max_epochs 4"
)
RUNS = {
    "quick": "photos --model.precision float32",  # By default it would depend on the processor.
    "fact": f"{STEPPED} --model FACT",
    "hssh": f"{STEPPED} --model HSSH",
}
SWEEP = """\
flags: {config: [folder.yaml, resnet18.yaml], data.root: photos, data.image_size: 32, data.batch_size: 8,
  data.num_workers: 0, model.backbone: convnet, model.lr: 0.003, trainer.max_epochs: 2, trainer.accelerator: cpu,
  figures.enabled: false}
methods: [ERM, HSSH]
tasks: [woodcut]
seeds: [0, 1]
"""


def fgdg_says(line):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(shlex.split(line))
    return text.getvalue()


def draw(file, shape, marking, style, seed):
    """Small and in few colours, which compresses well. Its class tints it, so that a tiny model can be sure of some."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    image = moths.draw_moth(shape, marking, style, seed).resize((24, 24), Image.Resampling.BOX)
    tint = (255 * (shape == "hawk"), 255 * (marking == "banded"), 255 * (marking == "speckled"))
    image = Image.blend(image, Image.new("RGB", image.size, tint), 0.3 + 0.1 * (seed % 4))
    ImageOps.posterize(image, 4).quantize(16).convert("RGB").save(file, optimize=True)


def draw_photos():
    """Four classes in three styles, and a site that also has a fifth class. Gives the class of each site image."""
    shapes = list(moths.WINGS)
    markings = list(moths.MARKINGS)
    known = [(shape, marking) for shape in shapes[:2] for marking in markings[:2]]
    sources = moths.STYLES[:2]
    seed = 0
    for style in [*sources, "woodcut"]:
        for shape, marking in known:
            for number in range(4 if style == "woodcut" else 14):
                seed += 1
                draw(f"photos/{style}/{shape}/{marking} {shape}/{number:02}.png", shape, marking, style, seed)
    truth = {}
    for style in [*sources * 6, "woodcut"]:
        for shape, marking in [*known, (shapes[2], markings[2])]:
            file = f"site/{len(truth):02}.png"
            truth[file] = f"{marking} {shape}"
            draw(file, shape, marking, style, 1000 + len(truth))
    return truth


def write_thin_weights():
    backbone = create_backbone("convnet", image_size=32)
    for weight in backbone.parameters():
        weight.data[LIVE_CHANNELS:] = 0
        if weight.ndim > 1 and weight.shape[1] > 3:
            weight.data[:, LIVE_CHANNELS:] = 0
            weight.data *= 2
    torch.save(backbone.state_dict(), "thin.pt")


def make_runs():
    for name, flags in RUNS.items():
        fgdg_says(f"fit {flags} {DATA} {COMMON} --trainer.default_root_dir runs/{name}")
    Path("thin.pt").unlink()
    Path("runs/fact/version_0/last.ckpt").unlink()
    Path("then/runs.csv").write_text(fgdg_says("report runs --format csv"))

    shutil.copytree("runs/hssh", "longer")
    fgdg_says(f"fit --ckpt_path longer/version_0/last.ckpt {GOLDEN['RESUME']} --trainer.default_root_dir longer")
    write_json("resumed", GOLDEN["logits"](fgdg.load_model("longer/version_0/last.ckpt")).tolist())
    shutil.rmtree("longer")


def make_site(truth):
    """The round that the manual describes. The new class is also named in the audit."""
    quick = GOLDEN["CHECKPOINTS"]["quick"]
    fgdg_says(f"assess {quick} site --output assessment --ask 10 --audit 20")
    for file in ("assessment/to_label.csv", "assessment/audit.csv"):
        table = pd.read_csv(file, dtype=str)
        table.assign(label=table["path"].map(truth)).to_csv(file, index=False)
    write_json("audited", fgdg.assess(quick, "site", labels="assessment/audit.csv", ask=10, audit=20))
    fgdg_says(f"predict {quick} site --labels assessment/audit.csv --output then/audited.csv")

    for name in ("quick", "fact"):
        output = GOLDEN["CHECKPOINTS"][f"adapted_{name}"]
        adapted = fgdg.adapt(GOLDEN["CHECKPOINTS"][name], "site", labels="assessment/to_label.csv", output=output)
        assert len(adapted.new_classes) == 1


def make_zero_shot():
    """The weight file is named with the bare architecture, and is gone when the checkpoint is opened."""
    open_clip.factory._MODEL_CONFIGS["Tiny"] = GOLDEN["TINY_CLIP"]
    open_clip.pretrained._PRETRAINED["Tiny"] = GOLDEN["TINY_CLIP_TAGS"]
    torch.save(open_clip.create_model("Tiny").state_dict(), "clip.pt")
    output = GOLDEN["CHECKPOINTS"]["zero_shot"]
    fgdg_says(f"zero_shot wren 'blue tit' owl --backbone Tiny --pretrained clip.pt --image_size 32 --output {output}")
    Path("clip.pt").unlink()


def make_ledger():
    Path("sweep.yaml").write_text(SWEEP)
    sweep = "sweep sweep.yaml --output sweep --ledger ledger.jsonl --print_commands"
    for line in fgdg_says(sweep).splitlines():
        words = relative(shlex.split(line))
        main(words[words.index("fit") :])
    assert not fgdg_says(sweep)
    shutil.rmtree("sweep")
    Path("then/ledger.csv").write_text(fgdg_says("report ledger.jsonl --format csv"))


def record_results():
    for name, file in GOLDEN["CHECKPOINTS"].items():
        fgdg_says(f"predict {file} site --output then/{name}.csv")
        write_json(f"{name}_logits", GOLDEN["logits"](fgdg.load_model(file)).tolist())
        if name in GOLDEN["ASSESSED"]:
            write_json(f"{name}_assessed", fgdg.assess(file, "site"))
        if name in GOLDEN["EXPORTED"]:
            fgdg.export(file, "model.onnx")
            write_json(f"{name}_exported", GOLDEN["onnx_content"]("model.onnx"))
            Path("model.onnx").unlink()


def record_release_0_1():
    """That release could not assess. This is what 0.2 made of its checkpoint."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        GOLDEN["unpack"]("0_1", Path(scratch))
        fgdg.calibrate("erm/version_0/best.ckpt", output="calibrated.ckpt")
        found = fgdg.assess("calibrated.ckpt", "photos/c")
    write_json("release_0_1_assessed", found)


def write_json(name, content):
    Path(f"then/{name}.json").write_text(json.dumps(content))


def relative(value):
    return json.loads(json.dumps(value).replace(f"{Path.cwd()}/", ""))


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    left_out = "tfevents" in member.name or member.name.endswith(("hparams.yaml", ".lock"))
    return None if left_out else member


if __name__ == "__main__":
    description = DomainData.description
    DomainData.description = lambda self: relative(description(self))
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as cache, contextlib.chdir(scratch):
        os.environ["XDG_CACHE_HOME"] = cache
        torch.manual_seed(0)
        Path("then").mkdir()
        truth = draw_photos()
        write_thin_weights()
        make_runs()
        make_site(truth)
        make_zero_shot()
        make_ledger()
        record_results()
        record_release_0_1()
        with tarfile.open(HERE / "release_0_2.tar.xz", "w:xz", preset=9) as archive:
            archive.add(".", filter=anonymous)
