import itertools
import logging
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fgdg import FgdgError
from fgdg.data import Demo, Folder
from fgdg.data.folder import index_tree
from fgdg.images.walking import list_images

NOT_DATA = [
    "@eaDir/1.png/SYNOPHOTO_THUMB_XL.jpg",
    "#recycle/1.png",
    "@Recycle/1.png",
    "$RECYCLE.BIN/S-1/1.png",
    "._1.png",
]
NOT_DATA += [
    ".@__thumb/1.png",
    "__MACOSX/1.png",
    "System Volume Information/1.png",
    "#snapshot/a/1.png",
    "Thumbs.db",
]


def touch(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def meanings(root, folders, **arguments):
    """For each folder that is read: domain, split, coarse group, class and group."""
    table = Folder(root=touch(root, [f"{f}/{n}.png" for f in folders for n in (1, 2)]), **arguments).index.table
    rows = table[["path", "domain", "split", "coarse", "label", "group"]].to_numpy().tolist()
    return {path.rpartition("/")[0]: " ".join(filter(None, rest)).removeprefix("default ") for path, *rest in rows}


@pytest.mark.parametrize(
    ("path", "meaning"),
    [
        ("wren/1.png", ["default", "", "", "wren"]),
        ("Train/wren/1.png", ["default", "train", "", "wren"]),
        ("test/small/wren/1.png", ["default", "test", "small", "wren"]),
        ("day/08/1.PNG", ["day", "", "", "08"]),
        ("day/validation/wren/1.png", ["day", "val", "", "wren"]),
        ("day/small/wren/1.png", ["day", "", "small", "wren"]),
        ("day/val/small/me\u0301sange bleue/1.png", ["day", "val", "small", "m\u00e9sange bleue"]),
    ],
)
def test_every_shape_of_tree(tmp_path, place_images, path, meaning):
    table = Folder(root=place_images(tmp_path, [path])).index.table
    assert table[["path", "domain", "split", "coarse", "label"]].to_numpy().tolist() == [[path, *meaning]]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "no images under"),
        (["1.png", "a/x/1.png"], "outside any class folder"),
        (["x/1.png", "a/y/1.png"], "different depths"),
        (["a/b/c/d/1.png"], "too deep"),
        (["a/x/1.png", "a/Validation/1.png"], "a/Validation, outside any class folder"),
        (["train/1.png", "test/1.png"], "outside any class folder"),
        (["train/x/1.png", "train/y/1.png", "test1/1.png"], "test1, outside any class folder"),
        (["a/x/1.png", "a/x/2.png"], "only the class x"),
        (["a/p/x/1.png", "b/q/x/1.png", "b/q/y/1.png"], "x is in several coarse groups: p, q"),
        (["a/p/x/1.png", "a/y/1.png"], "a/p/x, but not y"),
        (["a/x/day/1.png", "a/y/day/1.png"], "(?s)several coarse groups: x, y.*domain/class"),
        (["a/cover.png", "a/x/1.png", "b/x/1.png"], "a, outside any class folder, beside the folders x"),
        (["a/x/1.png", "a/x/test/1.png", "a/y/1.png"], "beside the folders test"),
        (["a/train/x/1.png", "a/round 2/x/1.png"], "(?s)round 2 stands where a split is expected.*split_names"),
        (["test/x/1.png", "a/x/1.png"], "if test is a domain"),
        (["a/training_set/x/1.png", "a/round 2/y/1.png"], "round 2 stands where a split is expected"),
        (["training_set/x/1.png", "holdout_A/x/1.png"], "holdout_A stands where a split is expected"),
        (["a/lernen/x/1.png", "a/pruefen/x/1.png"], "if it is a split, domain/split/class"),
        (["train/x/1.png", "val/x/1.png", "test/1.png"], "no labels, leave them out .*'test': 'skip'"),
        (["x/train/1.png", "x/test/1.png", "y/train/1.png"], "if x is a class, .*'class/split'"),
    ],
)
def test_a_tree_that_cannot_be_understood_is_refused(tmp_path, place_images, paths, message):
    with pytest.raises(FgdgError, match=message):
        Folder(root=place_images(tmp_path, paths)).train_dataloader()


def test_a_train_among_other_classes_is_a_class(tmp_path, place_images):
    root = place_images(
        tmp_path, ["real/bus/1.png", "real/train/1.png", "toy/train/train/1.png", "toy/train/bus/1.png"]
    )
    assert Folder(root=root).index.table["label"].tolist() == ["bus", "train"] * 2


@pytest.mark.parametrize(
    "expected",
    [
        {"a/train/x": "a train x", "a/crossval/x": "a val x", "a/test/x": "a test x", "a/full/x": None},
        {"train/x": "train x", "Dev/x": "val x", "holdout/x": "test x"},
        {"train/x": "train x", "eval/x": "val x", "test/x": "test x"},
        {"seg_train/x": "train x", "val2017/x": "val x", "Test Set/x": "test x"},
        {"a/x": "a x", "a/dev/x": "a val x", "b/validate/x": "b val x", "b/test/x": "b test x"},
        {"dev/x": "dev x", "field/x": "field x", "train_2/x": "train_2 x"},
        {"a/dev/x": "a dev x", "a/big/y": "a big y"},
        {"a/dev": "a dev", "a/x": "a x"},
        {"a/x": "a x", "a/x/visit/late": "a x", "a/y": "a y"},
        {"x": "x", "x/visit": "x", "y": "y", "y/visit": "y"},
        {"a/x/visit": "a x", "a/y": "a y", "b/x": "b x", "b/y": "b y"},
        {"train/x/visit": "train x", "train/x": "train x", "train/y": "train y", "val/x": "val x"},
        {"a/p/x": "a p x", "a/p/x/visit": "a p x", "a/p/y": "a p y", "b/x": "b x"},
        {"a/x": "a x", "a/x/thumbs": None, "a/thumbs": "a thumbs"},
        {"a/1": "a 1", "b/1.0": "b 1", "c/1.000000": "c 1"},
        {"a/x": "a x", "a/y": "a y", "a/Thumbnails": None, "_thumbs/a/x": None},
        {"train_v2/x": "train x", "val_v2/x": "val x"},
        {"a/cubTrain/x": "a train x", "a/cubTest/x": "a test x"},
        {"train station/x": "train station x", "field/x": "field x"},
    ],
)
def test_splits_by_other_names_and_folders_inside_classes(tmp_path, expected):
    assert meanings(tmp_path, expected) == {folder: meaning for folder, meaning in expected.items() if meaning}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"layout": "coarse/class"}, {"p/x": "p x", "q/y": "q y"}),
        ({"layout": "split/domain/class"}, {"train/a/x": "a train x", "dev/b/x/visit": "b val x"}),
        ({"layout": "skip/<class>/split"}, {"2024/x/train": "train x", "2025/x/test": "test x"}),
        ({"layout": "domain/group/class"}, {"a/1/x": "a x a/1", "b/1/x": "b x b/1"}),
        ({"split_names": {"B": "val", "C": "skip"}}, {"train/x": "train x", "B/x": "val x", "C/x": None}),
        ({"split_names": {"test": "skip"}}, {"train/x": "train x", "test": None}),
        ({"targets": ["seg_test"]}, {"seg_train/x": "seg_train x", "seg_test/x": "seg_test x"}),
    ],
)
def test_the_user_overrules_the_reading(tmp_path, arguments, expected):
    assert meanings(tmp_path, expected, **arguments) == {name: meaning for name, meaning in expected.items() if meaning}


@pytest.mark.parametrize(
    "layout", ["domain", "site/class", "class/class", "domain/split/class", "skip/skip/skip/class"]
)
def test_a_layout_that_cannot_apply_is_refused(tmp_path, layout):
    with pytest.raises(FgdgError, match="layout"):
        meanings(tmp_path, ["a/b/x"], layout=layout)


def test_what_fit_and_check_wrote_among_the_images_is_passed_over(tmp_path):
    run = ["runs/version_0/config.yaml", "runs/version_0/figures/tsne.png"]
    touch(tmp_path, [*run, *(f"runs/check/{name}" for name in ("check.txt", "counts.csv", "sheet_01.png"))])
    assert meanings(tmp_path, ["x", "version_1"]) == {"x": "x", "version_1": "version_1"}


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled"])
def test_a_folder_of_unlabelled_images_is_no_class(tmp_path, place_images, warned, name):
    data = Folder(root=place_images(tmp_path, ["x/1.png", "y/1.png", f"{name}/1.png"]), selection="last")
    assert (data.task.classes, data.skipped) == (["x", "y"], {"unlabelled": {"default": 1}})
    assert f"{name} are taken to have no label" in warned()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot make such a folder")
def test_a_class_that_lost_its_last_dot_is_the_same_class(tmp_path, place_images):
    root = place_images(tmp_path / "both", ["a/Mustela sp./1.png", "b/Mustela sp/1.png", "a/x/1.png"])
    task = Folder(root=root).task
    assert task.classes == ["Mustela sp.", "x"]
    copied = Folder(root=place_images(tmp_path / "copied", ["Mustela sp/1.png"]))
    assert copied.for_model(task, everything=True).rows["label"].tolist() == ["Mustela sp."]


def test_the_reading_is_said_in_one_line(tmp_path, warned):
    meanings(tmp_path, ["a/train/x", "a/dev/x", *(f"site {number}/y" for number in range(300))])
    assert warned(logging.INFO).startswith(
        f"{tmp_path} is read as domain/[split]/class: domains a, site 0, site 1 and 298 more; "
        "splits dev as val, train; classes x, y; "
    )


NAMES = st.lists(st.text("xyé03._ -", min_size=1, max_size=3).map("a{}z".format), min_size=1, max_size=3, unique=True)
SPLIT_NAMES = [{"train": "train", "dev": "val"}, {"Training": "train", "crossval": "val", "test": "test"}, {"": ""}]


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(NAMES | st.just([""]), st.sampled_from(SPLIT_NAMES), st.booleans(), NAMES, st.randoms())
def test_any_tree_is_read_as_it_was_laid_out(domains, splits, has_coarse, labels, random):
    has_coarse &= bool(domains[0]) or "" not in splits  # With nothing above it, a coarse level is one of domains.
    expected = []
    for domain, split, label in itertools.product(domains, splits, [*labels, "plain"]):
        coarse = f"group {len(label)}" * has_coarse
        folder = Path(domain, split, coarse, label)
        files = ["1.png", *(["visit/2.JPG"] if label != "plain" and not has_coarse and random.random() < 0.3 else [])]
        expected += [[(folder / file).as_posix(), domain or "default", splits[split], coarse, label] for file in files]
    with tempfile.TemporaryDirectory() as temporary:
        root = touch(Path(temporary), [row[0] for row in expected])
        places = [parent for row in expected for parent in Path(row[0]).parents]
        touch(root, [random.choice(places) / litter for litter in random.sample(NOT_DATA, 3)])
        (root / random.choice(places) / "link").symlink_to(root / random.choice(places))
        table = index_tree(root).table
    assert sorted(table[["path", "domain", "split", "coarse", "label"]].to_numpy().tolist()) == sorted(expected)


def test_links_are_followed_and_no_folder_is_listed_twice(tmp_path, warned):
    root = touch(tmp_path / "root", [f"{name}/1.png" for name in "abcdef"] + ["a/photo.CR2"])
    for one, other in itertools.permutations("abcdef", 2):
        (root / one / f"to {other}").symlink_to(root / other)
    for name, target in {
        "g": "elsewhere",
        "h": "elsewhere",
        "up": ".",
        "disk": "unplugged",
        "loop": "root/loop",
    }.items():
        (root / name).symlink_to(tmp_path / target)
    (root / "a/2.png").symlink_to(touch(tmp_path / "elsewhere", ["1.png"]) / "1.png")
    assert list_images(root) == sorted([*(f"{name}/1.png" for name in "abcdefg"), "a/2.png"])
    assert all(text in warned() for text in ("a/to b/", "nowhere: disk, loop", "a/photo.CR2"))


def test_the_demo_is_drawn_once_and_the_same_everywhere(tmp_path, moths):
    data = Demo(root=tmp_path, count=1, selection="last")
    assert (len(data.rows), len(data.task.classes), len(set(data.task.levels["coarse"]))) == (48, 12, 4)
    assert data.roles[1] == ["woodcut"]
    files = sorted(data.index.root.rglob("*.png"))
    assert all(file.read_bytes() == (moths / file.relative_to(data.index.root)).read_bytes() for file in files)
    drawn = files[0].stat().st_mtime_ns
    assert Demo(root=tmp_path, count=1).index.table.equals(data.index.table)
    assert files[0].stat().st_mtime_ns == drawn
