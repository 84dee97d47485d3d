import shutil
from collections import Counter

import pytest
import torch

from fgdg import FgdgError
from fgdg.data import Folder
from fgdg.images.views import Views
from fgdg.ops import ranks


def files(*folders, count=5):
    return [f"{folder}/{number}.png" for folder in folders for number in range(count)]


@pytest.fixture
def root(tmp_path, place_images):
    """The target `b` lacks the first class."""
    return place_images(tmp_path / "images", files("a/p/x", "a/p/y", "a/q/z", "b/p/y", "b/q/z"))


def module(root, **settings):
    return Folder(root=root, **{"targets": ["b"], "image_size": 8, "batch_size": 4, "num_workers": 0, **settings})


def test_labels_do_not_shift_when_a_domain_lacks_a_class(root):
    data = module(root)
    seen = []
    for batch in data.test_dataloader():
        for image, fine, coarse, domain, number in zip(*batch, strict=True):
            path = data.rows["path"][int(number)]
            assert path.split("/")[:3] == ["ab"[domain], "pq"[coarse], "xyz"[fine]]
            assert torch.equal(image, Views(8).evaluation(root / path) / 255)
            seen.append(path)
    assert seen == files("b/p/y", "b/q/z")


@pytest.mark.parametrize(("selection", "held_out"), [("source_val", 2), ("last", 0), ("oracle", 0)])
def test_training_sees_only_the_sources_training_images(root, selection, held_out):
    data = module(root, selection=selection, batch_size=1)
    trained = {data.rows["path"][int(batch.ids)] for batch in data.train_dataloader()}
    assert trained == set(files("a/p/x", "a/p/y", "a/q/z")) - set(data.split["val"])
    assert len(data.split["val"]) == held_out


@pytest.mark.parametrize(
    ("sources", "targets", "expected"),
    [
        (None, None, (["a", "b"], [])),
        ("b", None, (["b"], ["a"])),
        (None, ["a"], (["b"], ["a"])),
        (["a"], [], (["a"], [])),
    ],
)
def test_roles(root, sources, targets, expected):
    assert module(root, sources=sources, targets=targets).roles == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": ["c"]}, "unknown domain c"),
        ({"sources": ["a", "b"]}, "both a source and a target"),
        ({"targets": ["a", "b"]}, "no domain is left"),
        ({"targets": [], "selection": "oracle"}, "needs a target"),
        ({"val_fraction": 1.0}, "val_fraction.* cannot be"),
        ({"targets": ["a"]}, "5 images of a are of classes that no source has for training: x"),
    ],
)
def test_settings_that_cannot_work_are_refused(root, settings, message):
    with pytest.raises(FgdgError, match=message):
        module(root, **settings).train_dataloader()


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_class_that_is_never_trained_on_is_never_scored(tmp_path, place_images, split):
    place_images(tmp_path, files("a/train/x", "a/train/y", "a/val/x", f"a/{split}/z", "b/x", "b/z"))
    with pytest.raises(FgdgError, match="10 images of a, b"):
        module(tmp_path).train_dataloader()
    data = module(tmp_path, unseen_classes="skip")
    later = data.for_model(data.task)
    assert data.test_rows["path"].tolist() == later.test_rows["path"].tolist() == files("b/x")
    assert data.skipped == {"unseen_class": {"a": 5, "b": 5}}


def test_unreadable_images_stop_a_run_unless_they_may_be_skipped(root):
    for path in ("a/p/x/0.png", "b/p/y/0.png", "b/p/y/1.png"):
        (root / path).write_text("not an image")
    with pytest.raises(FgdgError, match=r"(?s)0\.png: not an image.*2 more.*'unreadable': 'skip'"):
        module(root).train_dataloader()
    data = module(root, unreadable="skip", verify=False)
    assert (len(data.rows), data.skipped) == (22, {"unreadable": {"a": 1, "b": 2}})
    for path in files("a/q/z"):
        (root / path).write_text("not an image")
    with pytest.raises(FgdgError, match="no training image of z can be read"):
        module(root, unreadable="skip").train_dataloader()


@pytest.mark.parametrize(("balance", "column"), [("class", "label"), ("domain", "domain")])
def test_balanced_sampling_evens_out_a_rare_class_or_domain(tmp_path, place_images, balance, column):
    place_images(tmp_path, files("a/x", count=45) + files("b/y"))
    data = module(tmp_path, targets=[], selection="last", balance=balance, batch_size=50)
    sampler, drawn = data.train_dataloader().sampler, Counter()
    for epoch in range(20):
        sampler.set_epoch(epoch)
        drawn.update(data.rows[column][[draw.row for draw in sampler]])
    assert all(450 < count < 550 for count in drawn.values())


def test_loaders_know_their_rank_and_mark_their_padding(root, monkeypatch):
    data, trained, tested = module(root, batch_size=2), [], []
    monkeypatch.setattr(ranks, "world_size", lambda: 3)
    for rank in range(3):
        monkeypatch.setattr(ranks, "rank", lambda rank=rank: rank)
        trained += [int(number) for batch in data.train_dataloader() for number in batch.ids]
        tested += [int(number) for batch in data.test_dataloader() for number in batch.ids]
    assert len(trained) == len(set(trained)) == 12
    assert sorted(tested) == [-1, -1, *range(15, 25)]


def test_a_resumed_loader_starts_at_its_epoch_and_notices_other_data(root):
    first, resumed = module(root), module(root)
    resumed.load_state_dict({"split": first.split, "epoch": 3})
    sampler = first.train_dataloader().sampler
    assert list(resumed.train_dataloader().sampler) != list(sampler)
    sampler.set_epoch(3)
    assert list(resumed.train_dataloader().sampler) == list(sampler)
    (root / "a/p/x/0.png").unlink()
    with pytest.raises(FgdgError, match="have changed"):
        module(root).load_state_dict({"split": first.split, "epoch": 3})


@pytest.mark.slow
def test_workers_share_a_cache_that_changes_no_batch(moths, tmp_path):
    def images(**settings):
        data = module(moths, targets=["woodcut"], image_size=16, **settings)
        return torch.cat(
            [batch.images for loader in (data.train_dataloader(), data.test_dataloader()) for batch in loader]
        )

    expected = images()
    assert torch.equal(images(cache=tmp_path, num_workers=2), expected)
    entries = {entry: entry.stat().st_ino for entry in tmp_path.rglob("*.rgb")}
    assert len(entries) == len(expected)
    assert torch.equal(images(cache=tmp_path), expected)
    assert entries == {entry: entry.stat().st_ino for entry in tmp_path.rglob("*.rgb")}


@pytest.mark.slow
def test_a_run_counts_what_it_skips_and_is_scored_alike_without_its_cache(moths, on_moths, fgdg_run, tmp_path):
    root = shutil.copytree(moths, tmp_path / "moths")
    next((root / "woodcut").rglob("*.png")).write_bytes(b"")
    flags = ["--data.root", root, "--data.unreadable", "skip", "--data.cache", tmp_path / "cache"]
    run = fgdg_run("fit", *on_moths, *flags)
    assert (run.results["skipped"], run.results["targets"]["woodcut"]["n"]) == ({"unreadable": {"woodcut": 1}}, 23)
    shutil.rmtree(tmp_path / "cache")
    assert fgdg_run("test", "--ckpt_path", run.best).results["targets"] == run.results["targets"]
    assert not (tmp_path / "cache").exists()
