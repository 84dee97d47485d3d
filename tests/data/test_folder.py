import pytest

from fgdg import FgdgError
from fgdg.data import Demo, Folder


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
        (["a/p/x/1.png", "a/y/1.png"], "but not y"),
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


def test_the_demo_is_drawn_once_and_the_same_everywhere(tmp_path, moths):
    data = Demo(root=tmp_path, count=1, selection="last")
    assert (len(data.rows), len(data.task.classes), len(set(data.task.levels["coarse"]))) == (48, 12, 4)
    assert data.roles[1] == ["woodcut"]
    files = sorted(data.index.root.rglob("*.png"))
    assert all(file.read_bytes() == (moths / file.relative_to(data.index.root)).read_bytes() for file in files)
    drawn = files[0].stat().st_mtime_ns
    assert Demo(root=tmp_path, count=1).index.table.equals(data.index.table)
    assert files[0].stat().st_mtime_ns == drawn
