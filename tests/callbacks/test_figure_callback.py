import json

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fgdg.analysis import draw_all
from fgdg.cli import main

FIGURES = {
    *("style_space", "tsne", "grad_cam", "poincare_disk"),
    *("confusion_matrix", "confused_pairs", "fourier_mixes", "isda_neighbours"),
}
OF_HSSH = FIGURES - {"fourier_mixes", "isda_neighbours"}


def files(names):
    return {f"{name}.{kind}" for name in names for kind in ("png", "pdf", "json")}


def numbers(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def drawn(fgdg_run, on_moths):
    """`trained`, with the figures on."""
    return fgdg_run("fit", *on_moths, "--trainer.max_epochs", 2, "--figures.enabled", "true")


def test_a_run_leaves_its_methods_figures_in_its_folder_and_in_tensorboard(drawn):
    assert {file.name for file in (drawn.folder / "figures").iterdir()} == files(OF_HSSH)
    assert {numbers(drawn.folder / "figures", name)["format"] for name in OF_HSSH} == {1}
    assert set(EventAccumulator(str(drawn.folder)).Reload().Tags()["images"]) == {f"figures/{name}" for name in OF_HSSH}
    (features,), (labels,) = (list(drawn.folder.rglob(name)) for name in ("tensors.tsv", "metadata.tsv"))
    assert len(features.read_text().splitlines()) == len(labels.read_text().splitlines()) - 1 == 96


def test_figures_change_neither_the_weights_nor_the_results(drawn, trained):
    assert drawn.results == trained.results
    for name in ("best.ckpt", "last.ckpt"):
        on, off = (torch.load(run.folder / name, weights_only=True)["state_dict"] for run in (drawn, trained))
        torch.testing.assert_close(on, off, rtol=0, atol=0)


@pytest.mark.slow
def test_a_figure_that_fails_is_a_warning_and_fgdg_test_draws_the_rest(drawn, fgdg_run, monkeypatch, capsys, tmp_path):
    saved = []  # Scores that exist while the figures are drawn would outlast a kill there.
    monkeypatch.setattr("sklearn.manifold.TSNE", lambda **_: saved.extend(tmp_path.rglob("results.json")) or 1 / 0)
    flags = "--data.num_workers", 0, "--trainer.accelerator", "cpu"
    run = fgdg_run("test", "--ckpt_path", drawn.best, *flags, root=tmp_path)
    assert "warning: the figure tsne failed (ZeroDivisionError" in capsys.readouterr().err
    assert saved == [run.folder / "results.json"]
    assert run.results["targets"] == drawn.results["targets"]
    assert {file.stem for file in (run.folder / "figures").iterdir()} == OF_HSSH - {"tsne"}
    assert numbers(run.folder / "figures", "grad_cam") == numbers(drawn.folder / "figures", "grad_cam")


@pytest.mark.slow
def test_a_run_with_no_target_draws_its_validation_images(fgdg_run, on_moths):
    flags = "--data.targets", "[]", "--model", "FACTDML", "--model.backbone", "test_vit", "--figures.enabled", "true"
    run = fgdg_run("fit", *on_moths, *flags)
    assert {file.name for file in (run.folder / "figures").iterdir()} == files(
        FIGURES - {"style_space", "poincare_disk"}
    )
    confusions = numbers(run.folder / "figures", "confusion_matrix")
    assert confusions["images"] == "held-out source images"
    assert confusions["models"][0]["top1"] == run.results["val"]["top1"]


@pytest.mark.slow
def test_a_probe_with_no_target_draws_all_that_cross_validation_scored(fgdg_run, on_moths, monkeypatch):
    def look_for_the_scores(study, folder, **options):
        seen.append((folder.parent / "results.json").is_file())
        draw_all(study, folder=folder, **options)

    seen = []
    monkeypatch.setattr("fgdg.analysis.all_figures.draw_all", look_for_the_scores)
    flags = "--data.targets", "[]", "--model", "LinearProbe", "--model.backbone", "test_resnet"
    run = fgdg_run("fit", *on_moths, *flags, "--figures.enabled", "true", "--figures.images", 8)
    confusions, scores = numbers(run.folder / "figures", "confusion_matrix"), run.results["val"]
    assert (confusions["images"], seen) == ("held-out source images", [True])
    assert (confusions["models"][0]["n"], confusions["models"][0]["top1"]) == (96, scores["top1"])


@pytest.mark.slow
def test_explain_draws_two_runs_side_by_side(drawn, fgdg_run, on_moths, tmp_path):
    baseline = fgdg_run("fit", *on_moths, "--model", "ERM", "--model.backbone", "convnet")
    main(["explain", str(baseline.best), str(drawn.best), "--output", str(tmp_path), "--device", "cpu"])
    assert {file.name for file in tmp_path.iterdir()} >= files(FIGURES)
    for name in FIGURES - {"fourier_mixes"}:
        assert [model["name"] for model in numbers(tmp_path, name)["models"]] == ["ERM", "HSSH"]
    for name in ("confusion_matrix", "tsne"):
        assert numbers(tmp_path, name)["models"][1:] == numbers(drawn.folder / "figures", name)["models"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stage 9", "from 1 to 4"),
        ("--data.root gone", "gone does not exist"),
        ("--data.targets [fresco]", "fresco"),
        ("--data.manifest a.csv", "has no argument manifest"),
        ("missing.ckpt", "no checkpoint at missing.ckpt"),
    ],
)
def test_explain_refuses_a_mistake(trained, refused, flags, message):
    assert message in refused("explain", trained.best, *flags.split())
