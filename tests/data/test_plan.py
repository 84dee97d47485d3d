import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fgdg import FgdgError
from fgdg.data import Folder, Manifest, Table
from fgdg.data.contracts import joined
from fgdg.data.relocation import relocated
from fgdg.formats.split import Split

SMALL = {"image_size": 8, "batch_size": 4, "num_workers": 0}


def files(*folders, count=10):
    return [f"{folder}/{number}.png" for folder in folders for number in range(count)]


@pytest.fixture
def root(tmp_path, place_images):
    return place_images(tmp_path / "images", files("a/x", "a/y", "b/x", "b/y"))


def module(root, **settings):
    return Folder(root=root, **{"targets": ["b"], **SMALL, **settings})


def table_of(root):
    paths = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.png"))
    return pd.DataFrame([(path, *path.split("/")[:2]) for path in paths], columns=["path", "domain", "label"])


def epoch(data):
    return [(batch.ids.tolist(), batch.images.sum().item()) for batch in data.train_dataloader()]


def as_released(state):
    return {"split": state["split"], "epoch": state["epoch"]}


def test_scoring_a_model_leaves_the_training_module_as_it_was(root):
    data = module(root)
    before = data.rows.copy()
    assert data.for_model(data.task).rows["path"].tolist() == files("b/x", "b/y")
    assert data.for_model(data.task, data.split["val"]).val_rows["path"].tolist() == data.split["val"]
    assert data.rows.equals(before)
    assert data.for_model(data.task, [], selection="oracle").val_rows["path"].tolist() == files("b/x", "b/y")
    assert data.selection == "source_val"


def test_a_module_that_scores_keeps_its_rows_when_a_checkpoint_is_loaded(root):
    data = module(root)
    scored = data.for_model(data.task)
    scored.load_state_dict(data.state_dict())
    assert scored.rows["path"].tolist() == files("b/x", "b/y")


def test_cross_validation_holds_out_only_the_datas_own_split(root, place_images, tmp_path):
    data = module(root)
    folded = data.for_cross_validation()
    assert (len(data.val_rows), len(folded.val_rows)) == (2, 0)
    assert folded.description() == data.description()
    own = Folder(root=place_images(tmp_path / "own", files("train/x", "train/y", "val/y")))
    assert own.for_cross_validation().split["val"] == files("val/y")


def test_everything_is_a_target_whatever_its_domain_or_split_is_called(tmp_path, place_images):
    data = Folder(root=place_images(tmp_path, files("train/x", "train/y", "val/y")), **SMALL)
    scored = data.for_model(data.task, everything=True)
    assert (data.task.sources, scored.roles, len(scored.test_rows)) == (["default"], ([], ["default"]), 30)
    assert torch.cat([batch.fine for batch in scored.test_dataloader()]).tolist() == [0] * 10 + [1] * 20


def test_the_split_file_is_read_back(root):
    split = module(root).plan.split
    assert Split.from_dict(split.as_dict()) == split
    with pytest.raises(FgdgError, match="upgrade"):
        Split.from_dict(split.as_dict() | {"format": 99})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_copies_of_a_file_stay_on_one_side(root, seed):
    for path in list((root / "a").rglob("*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
        shutil.copy(path, root / "b" / path.parent.name / f"copy of {path.name}")
    table = table_of(root)
    table["group"] = np.random.default_rng(seed).choice([*[""] * 20, "p", "q", "r"], len(table)) if seed % 2 else ""
    rows = Table(table, root=root, seed=seed, val_fraction=0.3, **SMALL).rows
    assert rows.groupby([(root / path).read_bytes() for path in rows["path"]])["split"].nunique().max() == 1
    assert (rows[rows["group"] != ""].groupby("group")["split"].nunique() == 1).all()
    assert 0.2 < (rows["split"] == "val").mean() < 0.4


def test_copies_that_cannot_be_kept_apart_never_validate_unless_bursts_are_off(root, caplog):
    for path in root.rglob("*.png"):
        Image.new("RGB", (8, 8), "red").save(path)
    assert module(root).val_rows.empty
    assert "none can validate" in caplog.text
    assert len(module(root, bursts="off").val_rows) == 2
    assert "copies in both training and validation" in caplog.text


def test_copies_across_the_datas_own_split_are_not_scored_unless_bursts_are_off(tmp_path, place_images, warned):
    root = place_images(tmp_path, files("train/x", "train/y", "val/x", count=2))
    shutil.copy(root / "train/x/0.png", root / "val/x/0.png")
    assert Folder(root=root).split["val"] == ["val/x/1.png"]
    assert Folder(root=root, bursts="off").split["val"] == files("val/x", count=2)
    assert "flatters the validation score: train/x/0.png, val/x/0.png" in warned()


def test_a_run_whose_split_tore_copies_apart_resumes_with_that_split(root):
    first = module(root)
    state, draws = as_released(first.state_dict()), [ids for ids, _ in epoch(first)]
    trained = first.rows["path"][first.rows["split"] == "train"]
    for path in first.split["val"]:
        shutil.copy(root / next(other for other in trained if other[:3] == path[:3]), root / path)
    resumed = module(root)
    assert resumed.split != first.split
    resumed.load_state_dict(state)
    assert (resumed.split, [ids for ids, _ in epoch(resumed)]) == (first.split, draws)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:40])])
def test_images_lost_during_a_run_are_passed_over_and_the_run_resumes_alike(root, damage):
    strict, lenient = module(root), module(root, unreadable="skip")
    state, lost = strict.state_dict(), [strict.rows["path"][epoch(strict)[0][0][0]], strict.split["val"][0]]
    assert lenient.split == strict.split
    for path in lost:
        damage(root / path)
    with pytest.raises(FgdgError, match=rf"^cannot read the image .*{lost[0]}.*\n.*'skip'}}$"):
        epoch(strict)
    went_on = epoch(lenient)
    assert not set(lenient.rows["path"][[row for ids, _ in went_on for row in ids]]) & set(lost)
    assert next(iter(lenient.val_dataloader())).ids.tolist() == [-1, lenient.val_rows.index[1]]
    assert lenient.skipped == {"unreadable": {"a": 2}}
    with pytest.raises(FgdgError, match="'skip'"):
        module(root).load_state_dict(state)
    resumed = module(root, unreadable="skip")
    resumed.load_state_dict(state)
    assert (epoch(resumed), resumed.split) == (went_on, strict.split)
    list(resumed.val_dataloader())
    assert resumed.skipped == lenient.skipped
    assert len(resumed.for_model(resumed.task, strict.split["val"]).rows) == 1


def test_a_worker_that_meets_a_lost_image_gives_the_same_short_error_or_count(root):
    strict, lenient = module(root, num_workers=1), module(root, num_workers=1, unreadable="skip")
    assert strict.split == lenient.split
    (root / "b/x/0.png").unlink()
    with pytest.raises(FgdgError, match=r"^cannot read the image .*\n.*$"):
        list(strict.test_dataloader())
    list(lenient.test_dataloader())
    assert lenient.skipped == {"unreadable": {"b": 1}}


def test_an_added_or_relabelled_image_still_stops_a_resume(root):
    state = module(root).state_dict()
    (root / "a/x/0.png").rename(root / "a/y/new.png")
    with pytest.raises(FgdgError, match="have changed"):
        module(root, unreadable="skip").load_state_dict(state)


@pytest.mark.slow
@pytest.mark.parametrize("stored", [dict, as_released])
@pytest.mark.parametrize(("before", "after"), [(True, True), (True, False), (False, True)])
def test_data_may_move_however_its_paths_are_written(root, tmp_path, stored, before, after):
    def listed(folder, in_full):
        table = table_of(folder)
        table.assign(path=f"{folder}/" * in_full + table["path"]).to_csv(folder / "list.csv", index=False)
        return Manifest(folder / "list.csv", targets=["b"], **SMALL)

    first = listed(root, before)
    state, expected = stored(first.state_dict()), epoch(first)
    moved = listed(root.rename(tmp_path / "elsewhere"), after)
    moved.load_state_dict(state)
    assert epoch(moved) == expected
    validated = moved.for_model(first.task, first.split["val"]).rows["path"]
    assert [path[-9:] for path in validated] == [path[-9:] for path in first.split["val"]]


def test_a_lost_path_is_not_taken_for_its_namesake():
    now = ["/d/a/x/1.png", "/d/a/x/2.png", "/d/a/y/0.png", "/d/a/y/1.png"]
    assert relocated(["/d/a/x/0.png", "/d/a/y/1.png"], now) == ["/d/a/x/0.png", "/d/a/y/1.png"]
    assert relocated(["/p/x/1.png", "/q/y/0.png"], now) == ["/d/a/x/1.png", "/d/a/y/0.png"]


@pytest.mark.parametrize("seed", [0, 2])
def test_the_holdout_is_domainbeds(tmp_path, place_images, seed):
    paths = {domain: files(f"{domain}/train/x", f"{domain}/train/x-y", f"{domain}/val/x", count=4) for domain in "ab"}
    data = module(place_images(tmp_path, paths["a"] + paths["b"]), holdout=0.2, seed=seed)
    for number, (domain, split) in enumerate({"a": "val", "b": "holdout"}.items()):
        keys = list(range(12))
        np.random.RandomState(int(hashlib.md5(str((seed, number)).encode()).hexdigest(), 16) % 2**31).shuffle(keys)
        assert set(data.rows["path"][data.rows["split"] == split]) == {paths[domain][key] for key in keys[:2]}
    assert data.rows["split"].value_counts().to_dict() == {"train": 10, "test": 10, "val": 2, "holdout": 2}
    assert data.for_model(data.task).test_rows["path"].tolist() == data.test_rows["path"].tolist()
    oracle = data.replaced(selection="oracle")
    assert (set(oracle.val_rows["split"]), oracle.split) == ({"holdout"}, data.split)


def test_unlabelled_rows_are_counted_and_a_domain_of_them_is_no_source(root):
    table = table_of(root)
    table.loc[(table["domain"] == "b") | (table.index < 3), "label"] = None
    data = Table(table, root=root, **SMALL)
    assert (data.roles, data.task.classes, data.skipped) == ((["a"], []), ["x", "y"], {"unlabelled": {"a": 3}})
    adapting = data.replaced(targets=["b"], protocol="adaptation")
    assert (len(adapting.plan.unlabelled), len(adapting.test_rows)) == (20, 0)
    with pytest.raises(FgdgError, match="the source b has no labelled image"):
        data.replaced(sources=["a", "b"]).train_dataloader()


def test_under_adaptation_the_targets_images_come_beside_the_batch_and_their_labels_change_nothing(root):
    def batches(**settings):
        data = module(root, unseen_classes="skip", crop_area=1, **settings)
        return data, [joined(batch) for batch in data.train_dataloader()]

    (_, plain), (data, adapting) = batches(), batches(protocol="adaptation")
    target = torch.cat([batch.images for batch in data.test_dataloader()])
    assert (data.task.adapted_to, plain[0].unlabelled) == (["b"], None)
    for without, batch in zip(plain, adapting, strict=True):
        assert all(torch.equal(*parts) for parts in zip(without, batch, strict=True))
        assert [(image == target).flatten(1).all(1).sum() for image in batch.unlabelled] == [1] * 4
    (root / "b/unknown").mkdir()
    for number, path in enumerate(sorted((root / "b").rglob("*.png"), reverse=True)):
        path.rename(root / "b" / ["x", "y", "unknown"][number % 3] / f"new {number}.png")
    relabelled = batches(protocol="adaptation")[1]
    assert all(torch.equal(one.unlabelled, other.unlabelled) for one, other in zip(adapting, relabelled, strict=True))


def test_a_box_is_what_the_model_sees_and_a_files_boxes_stay_on_one_side(tmp_path):
    rows = []
    for number in range(10):
        image = Image.new("RGB", (40, 20), (255, number, 0))
        image.paste((0, number, 255), (20, 0, 40, 20))
        image.save(tmp_path / f"{number}.png")
        rows += [(f"{number}.png", "red", "0 0 20 20"), (f"{number}.png", "blue", "[20, 0, 99, 20]")]
    table = pd.DataFrame(rows, columns=["path", "label", "box"])
    data = Table(table, root=tmp_path, val_fraction=0.3, cache=tmp_path / "cache", **SMALL)
    assert data.rows.groupby("path")["split"].nunique().max() == 1
    for batch in [*data.train_dataloader(), *data.val_dataloader()]:
        assert torch.equal(batch.images[:, 0].mean((1, 2)), batch.fine.float())
    for box in ("0.1 0.1 0.9 0.9", "20 0 10 20", "1 2 3"):
        with pytest.raises(FgdgError, match="left, top, right and bottom in pixels"):
            Table(table[:1].assign(box=box), root=tmp_path).train_dataloader()


def test_the_value_range_is_fitted_on_the_sources_and_travels_in_the_task(tmp_path):
    for number, path in enumerate(files("a/x", "a/y", "b/x", count=2)):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        top = 4095 if path[0] == "a" else 60000
        Image.fromarray(np.linspace(number, top, 64).reshape(8, 8).astype(np.uint16)).save(tmp_path / path)
    data = module(tmp_path)
    assert data.task.rendering["ranges"] == {"integer": [0, 4095]}
    assert next(iter(data.val_dataloader())).images.max() == 1
    assert data.replaced(value_range=(0, 9)).for_model(data.task).views.rendering == data.views.rendering
