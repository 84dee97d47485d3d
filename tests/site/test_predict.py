import csv
import shutil
from pathlib import Path

import pytest
import torch

import fgdg
from fgdg.cli import main


def predict(ckpt, *args, output):
    main(["predict", str(ckpt), *map(str, args), "--output", str(output)])
    with output.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.mark.slow
def test_reproduces_the_run_after_its_data_is_gone(fgdg_run, on_moths, moths, tmp_path):
    data = shutil.copytree(moths, tmp_path / "data")
    run = fgdg_run("fit", *on_moths, "--data.root", data, "--data.test_crop", 0.8, "--model.backbone", "test_resnet")
    ckpt, target = shutil.move(run.best, tmp_path / "moved.ckpt"), shutil.move(data / "woodcut", tmp_path / "new")
    shutil.rmtree(data)
    shutil.rmtree(run.folder)

    rows = predict(ckpt, target, "--batch_size", 5, output=tmp_path / "labels.csv")
    recorded = run.results["targets"]["woodcut"]
    assert list(rows[0])[:3] == ["path", "label", "probability"]
    assert sum(row["label"] == Path(row["path"]).parent.name for row in rows) / len(rows) == recorded["top1"]
    assert sum(row["coarse"] == Path(row["path"]).parts[-3] for row in rows) / len(rows) == recorded["coarse"]


@pytest.mark.slow
def test_probabilities_are_those_of_the_test_views_at_the_temperature(trained, moths):
    model = fgdg.load_model(trained.best)
    model.temperature = 0.25
    batch = next(iter(fgdg.data.Folder(moths, targets=["woodcut"], image_size=32, num_workers=0).test_dataloader()))
    expected = (model(batch.images) * 4).softmax(1).detach().double()

    table = model.train().predict(moths / "woodcut", top_k=3, batch_size=7)
    assert model.training
    found = torch.tensor(table[["probability", "probability_2", "probability_3"]].to_numpy())
    torch.testing.assert_close(found, expected.topk(3).values, atol=1e-5, rtol=0)
    assert table["label_3"].tolist() == [model.task.classes[fine] for fine in expected.topk(3).indices[:, 2]]
    for row, shares in zip(table.itertuples(), expected, strict=True):
        members = [name.endswith(row.coarse) for name in model.task.classes]
        assert row.coarse_probability == pytest.approx(shares[members].sum().item(), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 3])
def test_an_unreadable_image_gets_a_row_and_the_rest_go_on(trained, moths, tmp_path, capsys, batch_size):
    good = sorted(moths.rglob("000.png"))[::20]
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "cut.png").write_bytes(good[0].read_bytes()[:200])
    files = [tmp_path / "empty.jpg", good[0], tmp_path / "cut.png", *good[1:], good[0]]
    rows = predict(trained.best, *files, "--batch_size", batch_size, "--top_k", 99, output=tmp_path / "a" / "b.csv")
    assert [row["path"] for row in rows] == [str(file) for file in files[:-1]]
    assert [("cannot read" in row["error"], row["label"] == "") for row in rows[:3]] == [(1, 1), (0, 0), (1, 1)]
    expected = fgdg.load_model(trained.best).predict(good)["probability"].tolist()
    assert [float(row["probability"]) for row in rows if row["label"]] == pytest.approx(expected, abs=1e-5)
    assert list(rows[0])[-8:] == ["probability_12", "error", "answer", "status", "novelty", "burst", "camera", "time"]
    assert "2 of 5 files could not be read" in capsys.readouterr().err


def test_names_stay_text_in_a_spreadsheet(trained, place_images, tmp_path, monkeypatch):
    formulas, harmless = (
        ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "=1"],
        ["-1", "+2.5", 'a,"b"', "é\nx", "a=b", "007"],
    )
    checkpoint = torch.load(trained.best, weights_only=True)
    checkpoint["fgdg"]["task"] |= {"classes": formulas + harmless, "levels": {"coarse": ["=group"] * 12}}
    monkeypatch.chdir(place_images(tmp_path, ["=cmd.png", "2024/a b.png"]))
    torch.save(checkpoint, "named.ckpt")
    rows = predict("named.ckpt", "=cmd.png", "2024", "--top_k", 12, output=tmp_path / "out.csv")
    assert [row["path"] for row in rows] == ["./=cmd.png", str(Path("2024/a b.png"))]
    labels = {value for column, value in rows[0].items() if column.startswith("label")}
    assert labels == {f"'{name}" for name in formulas} | set(harmless)
    assert rows[0]["coarse"] == "'=group"


def test_excel_is_told_the_encoding_only_if_it_matters(trained, place_images, tmp_path):
    for name, start in (("plain.png", b"path,"), ("héron.png", b"\xef\xbb\xbfpath,")):
        predict(trained.best, place_images(tmp_path, [name]) / name, output=tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_bytes().startswith(start)


def test_a_manifest_is_not_replaced(trained, refused, moths):
    Path("labels.csv").write_text("Path;Label\na.jpg;x\n")
    assert "looks like a manifest" in refused("predict", trained.best, moths, "--output", "labels.csv")


def test_says_when_it_is_not_calibrated(trained, moths, tmp_path, capsys):
    checkpoint = torch.load(trained.best, weights_only=True)
    checkpoint["fgdg"]["temperature"] = None
    torch.save(checkpoint, tmp_path / "last.ckpt")
    predict(tmp_path / "last.ckpt", next(moths.rglob("*.png")), output=tmp_path / "out.csv")
    assert "not calibrated" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["typo"], "no file or folder typo"),
        (["predictions.csv"], "the image could not be read"),
        (["empty"], "no images in empty"),
        (["a.png", "--top_k", "0"], "--top_k cannot be 0"),
        (["a.png", "--batch_size", "0"], "--batch_size cannot be 0"),
        (["a.png", "--device", "abacus"], "no device abacus"),
        (["a.png", "--output", "a.png"], "ends in .csv"),
        (["a.png", "--output", "a.png/b.csv"], "cannot make the folder"),
    ],
)
def test_a_mistake_changes_no_file(trained, refused, place_images, tmp_path, args, message):
    (place_images(tmp_path, ["a.png"]) / "empty").mkdir()
    (tmp_path / "predictions.csv").write_text("earlier")
    assert message in refused("predict", trained.best, *args)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "empty", "predictions.csv"]
    assert (tmp_path / "predictions.csv").read_text() == "earlier"
