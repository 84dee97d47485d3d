"""Every packaged sweep is accepted, and the recommended recipe and every recipe for a rival train."""

import pytest
import yaml

from fgdg.cli import main
from fgdg.experiments.sweep_file import read_sweep
from fgdg.parsing import CONFIGS

SWEEPS = sorted(path.name for path in (CONFIGS / "sweeps").iterdir())


@pytest.mark.parametrize("name", SWEEPS)
def test_a_packaged_sweep_passes_its_dry_run(name, capsys, tmp_path):
    main(["sweep", name, "--dry_run", "true", "--output", str(tmp_path)])
    assert capsys.readouterr().out.startswith(f"{len(read_sweep(name, {}).jobs)} runs in")


@pytest.mark.parametrize(("name", "method"), [("domainbed", "CORAL"), ("fsdg", "FSDG")])
def test_a_recipe_that_counts_steps_trains(fgdg_run, on_moths, name, method):
    flags = "--model", method, "--config", f"methods/{name}.yaml", "--trainer.max_steps", 3
    results = fgdg_run("fit", *on_moths, *flags).results
    assert (results["method"], results["targets"]["woodcut"]["n"]) == (method, 24)


def test_the_recommended_recipe_trains(fgdg_run, moths, quick):
    data = "--data.root", moths, "--data.targets", "[woodcut]"
    flags = "--model.backbone", "facebook/dinov2-small", "--trainer.limit_train_batches", 4
    results = fgdg_run("fit", "--config", "folder.yaml", *data, *quick, *flags).results
    assert (results["method"], results["targets"]["woodcut"]["n"]) == ("HSSH", 24)


def test_folders_and_manifests_get_the_same_recipe():
    folder, manifest = (yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes()) for name in ("folder", "manifest"))
    assert folder["model"] == manifest["model"]
    assert folder["data"]["init_args"] == manifest["data"]["init_args"]
