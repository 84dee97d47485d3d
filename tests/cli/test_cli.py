import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fgdg.cli import main
from fgdg.cli.dispatch import COMMANDS

HELP = """
import contextlib, sys
from fgdg.cli import main
for words in [[], *([command] for command in sys.argv[1:])]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print({"torch", "pandas", "lightning"} & set(sys.modules))
"""


def test_every_help_answers_without_a_heavy_import():
    output = subprocess.run([sys.executable, "-c", HELP, *COMMANDS], capture_output=True, text=True, check=True).stdout
    assert [command for command in COMMANDS if f"usage: fgdg {command}" not in output] == []
    assert output.endswith("set()\n")
    assert "--min_detection VALUE" in output
    assert re.findall(r"(?m)^  (--\w+) VALUE *(?:\(default.*)?\n(?! {4})", output) == []  # Each flag is described.


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fit", "test"])
def test_the_short_help_fits_a_screen_and_its_flags_exist(command, capsys):
    def printed(*words):
        with pytest.raises(SystemExit) as stop:
            main([command, *words])
        assert not stop.value.code
        return capsys.readouterr().out

    short, others = (
        printed("--help"),
        printed("--help_all") + printed("--model.help=LinearProbe") + printed("--data.help=Folder"),
    )
    assert len(short.splitlines()) <= 25
    assert "--data.root" in short
    listed = re.findall(r"(?m)^  (--[\w.]+)", short.replace("  --detections", "  --data.detections"))  # Its full name.
    assert [flag for flag in listed if flag not in others.replace(".init_args", "")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause", "remedy"),
    [
        ("--data.root nowhere", "nowhere does not exist", "--data.root"),
        ("--data.targets [wodcut]", "wodcut", "woodcut"),
        ("--data.sources [photo,woodcut]", "woodcut", "--data."),
        ("--config cubs.yaml", "no config called cubs.yaml", "cub.yaml"),
        ("--model.backbone resnet81", "unknown backbone resnet81", "resnet18"),
        ("--model.pretrained nothing.pth", "nothing.pth", "--model.pretrained"),
        ("--model.pretrained other.pth", "other.pth", "official VMamba"),
        ("--model.pretrained other.pth --model.backbone test_resnet", "other.pth", "--model.pretrained"),
        ("--ckpt_path other.pth", "not an fgdg checkpoint", "--model.pretrained"),
    ],
)
def test_a_mistake_is_named_with_its_remedy_before_anything_is_written(refused, on_moths, flags, cause, remedy):
    torch.save({"layer.weight": torch.zeros(2)}, "other.pth")
    first, rest = refused("fit", *on_moths, *flags.split()).split("\n", 1)
    assert cause in first
    assert remedy in rest
    assert not Path("runs").exists()


@pytest.mark.parametrize("domain", ["photo", "woodcut"])
def test_an_unreadable_image_stops_the_run_before_it_starts(refused, on_moths, moths, domain):
    broken = next(shutil.copytree(moths, Path("copy")).glob(f"{domain}/*/*/001.png"))
    broken.write_bytes(broken.read_bytes()[:200])
    assert str(broken) in refused("fit", *on_moths, "--data.root", "copy")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("args", "expected"),
    [("train", "choose from: fit"), ("fit", "--config demo.yaml"), ("test", "--ckpt_path")],
)
def test_an_incomplete_command_says_what_is_missing(refused, args, expected):
    assert expected in refused(*args.split())
