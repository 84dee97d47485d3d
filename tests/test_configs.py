"""Every packaged sweep is accepted, and the recommended recipe and every recipe for a rival train."""

import os
import sys

import pytest
import yaml

from fgdg.cli import main
from fgdg.training import time_limit
from fgdg.training.recipes import CONFIGS

SWEEPS = sorted(path.name for path in (CONFIGS / "sweeps").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_packaged_sweep_passes_its_dry_run(name, capsys, tmp_path):
    """The other rows of the papers' tables are read in `test_paper_tables.py`."""
    last = list(yaml.safe_load((CONFIGS / "sweeps" / name).read_bytes())["methods"])[-1] if "_table" in name else None
    main(["sweep", name, "--dry_run", "true", "--output", str(tmp_path), *(["--only", f'["{last}"]'] if last else [])])
    assert "0 finished, 0 to resume" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [("domainbed", "CORAL"), ("fsdg", "FSDG")])
def test_a_recipe_that_counts_steps_trains(fgdg_run, on_moths, name, method):
    flags = "--model", method, "--config", f"methods/{name}.yaml", "--trainer.max_steps", 3
    results = fgdg_run("fit", *on_moths, *flags).results
    assert (results["method"], results["targets"]["woodcut"]["n"]) == (method, 24)


@pytest.mark.slow
def test_the_recommended_recipe_trains(fgdg_run, moths, quick):
    data = "--data.root", moths, "--data.targets", "[woodcut]"
    flags = "--model.backbone", "facebook/dinov2-small", "--trainer.limit_train_batches", 4
    results = fgdg_run("fit", "--config", "folder.yaml", *data, *quick, *flags).results
    assert (results["method"], results["targets"]["woodcut"]["n"]) == ("HSSH", 24)


def printed_model(capsys, *flags):
    with pytest.raises(SystemExit):
        main(["fit", *flags, "--print_config"])
    return yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["folder.yaml", "manifest"])
def test_the_recipe_with_resnet_18_is_plain_fine_tuning(capsys, recipe):
    flags = "--model", "ERM", "--model.backbone", "resnet18.a1_in1k", "--model.lr", "7e-4"
    overlaid = printed_model(capsys, "--config", recipe, "--config", "resnet18.yaml", "--model", "ERM")
    assert printed_model(capsys, f"--config={recipe}", *flags) == overlaid


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", (30, 0.25, 0.25, 0.5)),
        ("--model.backbone vit_base_patch14_dinov2", (30, 0.25, 0.25, 0.5)),
        ("--model.head_first 0.25 --model.backbone convnet", (10, 0.25, 0, None)),
        ("--config resnet50.yaml --model.head_lr_scale 30", (30, 0, 0, None)),
    ],
)
def test_the_add_ons_follow_the_backbone_unless_they_are_given(capsys, flags, expected):
    model = printed_model(capsys, "--config", "folder.yaml", *flags.split())
    assert tuple(model[name] for name in ("head_lr_scale", "head_first", "warmup", "average_from")) == expected


def test_the_strong_recipe_is_the_one_that_a_time_limit_chooses(capsys, moths):
    model = printed_model(capsys, str(moths), "--config", "strong.yaml")
    assert (model["backbone"], model["precision"]) == (time_limit.STRONG, "fastest")


def test_a_copy_of_the_recipe_is_taken_as_written(capsys, tmp_path):
    (copy := tmp_path / "folder.yaml").write_bytes((CONFIGS / "folder.yaml").read_bytes())
    assert printed_model(capsys, "--config", str(copy), "--model.backbone", "convnet")["head_first"] == 0.25


@pytest.fixture
def piped():
    """Turns text into the path of a pipe, as the shell's <(...) does."""
    if sys.platform == "win32":
        pytest.skip("it has no /dev/fd")
    reader, writer = os.pipe()

    def write(text):
        os.write(writer, text.encode())
        os.close(writer)
        return f"/dev/fd/{reader}"

    yield write
    os.close(reader)


def test_a_piped_config_can_follow_the_recipe(capsys, piped):
    config = piped("model:\n  init_args: {backbone: convnet}\n" + "#" * 2000)
    model = printed_model(capsys, "--config", "folder.yaml", "--config", config)
    assert (model["backbone"], model["head_first"]) == ("convnet", 0)


@pytest.mark.slow
def test_check_reads_a_piped_config(capsys, piped, moths, tmp_path):
    config = piped(yaml.safe_dump({"data": {"init_args": {"root": str(moths)}}}))
    main(["check", "--config", "folder.yaml", "--config", config, "--output", str(tmp_path)])
    assert "woodcut" in capsys.readouterr().out


def test_folders_and_manifests_get_the_same_recipe():
    folder, manifest = (yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes()) for name in ("folder", "manifest"))
    assert folder["model"] == manifest["model"]
    assert folder["data"]["init_args"] == manifest["data"]["init_args"]
