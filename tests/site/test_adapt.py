from pathlib import Path

import pandas as pd
import pytest
import torch

import fgdg
from fgdg.cli import main
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods.base.loading import restore_method
from fgdg.site.export import export


@pytest.mark.slow
def test_without_labels_it_gains_under_a_shift_and_changes_only_the_head(sites, tmp_path):
    stored, head = sites.ckpt.read_bytes(), sites.model.head.weight.clone()
    done = fgdg.adapt(sites.model, sites.tinted, output=tmp_path / "new.ckpt")
    adapted = fgdg.load_model(done.file)
    assert sites.accuracy(adapted, sites.tinted) > sites.accuracy(sites.model, sites.tinted) + 0.03
    assert (done.before, adapted.task.classes, adapted.task.adapted_to) == (None, sites.model.task.classes, ["tinted"])
    assert sites.ckpt.read_bytes() == stored
    assert sites.model.head.weight.equal(head)
    torch.testing.assert_close(adapted.backbone.state_dict(), sites.model.backbone.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_labels_add_a_class_and_none_is_lost(sites, tmp_path, capsys):
    pile = [*sorted(map(str, sites.alike.iterdir()))[:50], *sorted(map(str, sites.novel.iterdir()))]
    pd.DataFrame({"path": pile[::4], "label": map(sites.truth.get, pile[::4])}).to_csv(tmp_path / "labels.csv")
    main(["adapt", str(sites.ckpt), *pile, f"--labels={tmp_path}/labels.csv", f"--output={tmp_path}/new.ckpt"])
    printed = capsys.readouterr().out
    assert "new classes: newcomer" in printed
    assert f"before {sites.accuracy(sites.model, pile[::4]):4.0%}" in printed
    adapted = fgdg.load_model(tmp_path / "new.ckpt")
    assert adapted.task.classes == [*sites.model.task.classes, "newcomer"]
    assert "the old classes, on a sample of the sources" in printed
    found = adapted.predict(sites.novel)
    assert (found["label"].eq("newcomer") & found["status"].eq("likely")).mean() > 0.8
    assert sites.accuracy(adapted, sites.alike) > 0.9


@pytest.mark.slow
def test_unknown_teaches_what_to_set_aside_and_an_adapted_model_keeps_its_lessons(sites, here):
    pile = [sites.alike, sites.novel]
    files = sorted(map(str, sites.novel.iterdir()))
    first = fgdg.adapt(sites.model, pile, labels=pd.DataFrame({"path": files[:5], "label": "unknown"}))
    assert (first.labelled, first.new_classes) == (5, [])
    more = sites.table(sorted(map(str, sites.alike.iterdir()))[::15])
    second = fgdg.load_model(fgdg.adapt(first.file, pile, labels=more, output="second.ckpt").file)
    assert set(second.predict(files[5:])["status"]) == {"unknown"}
    assert (second.reference.aside is not None, sites.accuracy(second, sites.alike) > 0.9) == (True, True)


def test_a_labelled_image_outside_the_pile_teaches_too(sites, here):
    done = fgdg.adapt(sites.model, sites.alike, labels=sites.table(sorted(map(str, sites.novel.iterdir()))[:3]))
    assert (done.images, done.labelled, done.new_classes) == (153, 3, ["newcomer"])


@pytest.mark.slow
def test_a_trained_method_adapts_and_its_results_say_so(trained, fgdg_run, moths, tmp_path, capsys):
    files = sorted((moths / "woodcut").rglob("*.png"))
    labels = pd.DataFrame({"path": files[:2], "label": "a moth of its own"})
    done = fgdg.adapt(trained.best, moths / "woodcut", labels=labels, output=tmp_path / "new.ckpt")
    flags = "--data.num_workers", 0, "--trainer.accelerator", "cpu", "--figures.enabled", "false"
    results = fgdg_run("test", "--ckpt_path", done.file, *flags).results
    assert (results["protocol"], len(results["classes"]), results["val"]["n"]) == ("adapted", 13, 0)
    assert "adapted to a site after training" in capsys.readouterr().out
    assert results["targets"]["woodcut"]["top1"] == fgdg.evaluate(done.file, moths / "woodcut")["top1"]


@pytest.mark.slow
def test_a_method_that_keeps_a_row_for_each_training_image_adapts_and_exports(fgdg_run, on_moths, moths, tmp_path):
    method = "--model", "MDGH", "--model.mdgh_rounds", 1, "--model.backbone", "convnet"
    best = fgdg_run("fit", *on_moths, *method, "--trainer.max_steps", 2).best
    model = fgdg.load_model(fgdg.adapt(best, moths / "woodcut", output=tmp_path / "site.ckpt").file)
    before, after = (restore_method(Checkpoint.read(file)).table for file in (best, model.checkpoint_file))
    assert len(after) and torch.equal(after, before)
    assert export(model, tmp_path / "site.onnx").difference < 1e-4


def test_no_checkpoint_that_matters_is_replaced(sites, refused):
    Path("link.ckpt").symlink_to(sites.ckpt)
    for output in (sites.ckpt, "link.ckpt", sites.ckpt.with_name("config.yaml")):
        assert "--output" in refused("adapt", sites.ckpt, sites.tinted, "--output", output)
    assert "too few" in refused("adapt", sites.ckpt, next(sites.tinted.iterdir()))


@pytest.mark.slow
def test_a_checkpoint_without_a_reference_predicts_and_says_how_to_get_one(trained, moths, refused, capsys):
    checkpoint = Checkpoint.read(trained.best)
    reference = checkpoint.record.pop("reference")
    checkpoint.write(Path("old.ckpt"))
    main(["predict", "old.ckpt", str(moths / "woodcut")])
    assert list(pd.read_csv("predictions.csv"))[-4:] == ["error", "burst", "camera", "time"]
    command = "fgdg calibrate old.ckpt --output calibrated.ckpt"
    assert command in capsys.readouterr().err
    assert command in refused("assess", "old.ckpt", moths)
    assert command in refused("adapt", "old.ckpt", moths)
    main(command.split()[1:])
    torch.testing.assert_close(Checkpoint.read("calibrated.ckpt").record["reference"], reference, atol=2e-3, rtol=2e-3)


@pytest.mark.slow
def test_any_held_out_images_can_be_the_reference(sites, tmp_path):
    files = sorted(map(str, sites.tinted.iterdir()))
    held_out = pd.DataFrame({"path": files, "label": map(sites.truth.get, files)})
    ckpt = fgdg.calibrate(sites.ckpt, held_out=held_out, output=tmp_path / "new.ckpt")
    assert fgdg.assess(ckpt, sites.tinted)["source_val"] == pytest.approx(sites.accuracy(sites.model, files), abs=0.01)
