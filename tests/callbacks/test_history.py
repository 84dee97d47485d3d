import pytest
import torch

from fgdg.formats.results import Results
from fgdg.reports.report import report

KEEP = "--trainer.callbacks", "[fgdg.callbacks.TargetHistory]"


@pytest.mark.slow
def test_the_history_has_each_validation_survives_a_resume_and_changes_nothing(fgdg_run, on_moths, tmp_path):
    flags = *on_moths, "--model", "ERM", "--model.backbone", "convnet", "--model.schedule", "constant"
    flags += "--data.holdout", 0.25, "--model.dropout", 0.5
    plain = fgdg_run("fit", *flags, "--trainer.max_epochs", 2)
    fgdg_run("fit", *flags, *KEEP, root=tmp_path)
    kept = fgdg_run("fit", *flags, *KEEP, "--trainer.max_epochs", 2, "--ckpt_path", "last", root=tmp_path)
    ends = [torch.load(run.folder / "last.ckpt")["state_dict"] for run in (plain, kept)]
    torch.testing.assert_close(*ends, rtol=0, atol=0)

    steps = Results.read(kept.folder / "results.json").history.steps
    assert [one["step"] for one in steps] == [2, 4]
    best = steps[kept.results["epoch"] - 1]
    assert (best["targets"], best["val"]) == (kept.results["targets"], kept.results["val"]["domains"])
    assert (best["targets"]["woodcut"]["n"], best["holdout"]["woodcut"]["n"]) == (18, 6)
    chosen = max(steps, key=lambda one: sum(domain["top1"] for domain in one["val"].values()))
    assert report(tmp_path).frame["Avg mean"][0] == pytest.approx(100 * chosen["targets"]["woodcut"]["top1"], abs=1e-3)
