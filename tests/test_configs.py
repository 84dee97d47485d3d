"""Every packaged sweep is accepted, and every recipe for a rival trains."""

import pytest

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
