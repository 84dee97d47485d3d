import os

import pytest

from fgdg import FgdgError
from fgdg.data.benchmarks.digits_dg import DigitsDG
from fgdg.data.benchmarks.office_home import CLASSES, OfficeHome
from fgdg.data.benchmarks.pacs import PACS

PACS_NAMES = [f"{label}/{number}.jpg" for label in ("dog", "house", "person") for number in range(3)]


def touch(root, paths):
    """Empty files, which are enough for an index."""
    paths = [root / path for path in paths]
    for folder in {path.parent for path in paths}:
        folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        os.close(os.open(path, os.O_CREAT))
    return root


def pacs_paths(prefix=""):
    return [f"{prefix}{domain}/{name}" for domain in PACS.domains for name in PACS_NAMES]


def write_lists(root, name, line):
    for domain in PACS.domains:
        file = root / name.format(domain)
        file.parent.mkdir(exist_ok=True)
        file.write_bytes((line.format(domain, "dog/1.jpg") + line.format(domain, "person/0.jpg")).encode())


def val_names(data):
    return data.rows["path"][data.rows["split"] == "val"].str.split("/").str[-2:].str.join("/").tolist()


@pytest.mark.parametrize(
    ("images", "lists", "line"),
    [
        ("kfold/", "Train val splits/{}_crossval_kfold.txt", "{}/{} 1\n"),
        ("pacs/images/", "pacs/{}_crossval_kfold.txt", "{}/{} 7\n\n"),
        ("", "image_list/{}_val.txt", "{}/{} 0\n"),
        ("PACS/", "{}_val.txt", "/home/someone/my data/kfold/{}/{} 0\r\n"),
        ("PACS/", "{}_val.txt", "\ufeffD:\\kfold\\{}\\{}\t0\r\n"),
    ],
)
def test_pacs_takes_its_split_from_the_lists_and_its_labels_from_the_folders(tmp_path, images, lists, line):
    write_lists(touch(tmp_path, pacs_paths(images)), lists, line)
    data = PACS(root=tmp_path, verify=False)
    assert data.roles == (["art_painting", "cartoon", "photo"], ["sketch"])
    assert val_names(data) == ["dog/1.jpg", "person/0.jpg"] * 3
    assert data.images.fine.tolist() == [0, 0, 0, 5, 5, 5, 6, 6, 6] * 4
    assert len(data.test_rows) == 9


def test_pacs_without_lists_draws_a_split_and_says_so(tmp_path, caplog):
    others = ["domain_net/sketch/zebra/1.jpg", "contact_sheet.png"]
    with caplog.at_level("INFO", "fgdg"):
        data = PACS(root=touch(tmp_path, [*pacs_paths("PACS/"), *others]), verify=False)
        assert len(val_names(data)) == 3
    assert len(data.rows) == 36
    assert "no published split" in caplog.text


@pytest.mark.parametrize(
    ("files", "lists", "message"),
    [
        (pacs_paths("copy/"), {}, "several folders .* hold the domain art_painting: ., copy"),
        (["photo/cat/1.jpg"], {}, "not a class of this benchmark.*photo/cat"),
        ([], {"photo_val.txt": b"photo/dog/9.jpg 1"}, "names 1 images that are not in photo: dog/9.jpg"),
        ([], {"photo_val.txt": b"dog/1.jpg 1", "photo_crossval.txt": b"dog/2.jpg 1"}, "validation lists differ"),
        ([], {"photo_val.txt": b"dog/\xe9.jpg 1"}, "photo_val.txt is not UTF-8"),
        ([], {"photo_val.txt": b"\n"}, "photo_val.txt is empty"),
    ],
)
def test_a_tree_that_could_be_misread_is_refused(tmp_path, files, lists, message):
    touch(tmp_path, pacs_paths() + files)
    for name, content in lists.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(FgdgError, match=message):
        PACS(root=tmp_path).build_index()


@pytest.mark.slow
def test_real_pacs_in_dassl_s_and_domainbed_s_layouts(real_data, tmp_path):
    (tmp_path / "PACS").symlink_to(real_data / "pacs" / "images")
    dassl, domainbed = PACS(root=real_data / "pacs", verify=False), PACS(root=tmp_path, verify=False)
    assert dassl.rows["domain"].value_counts().to_dict() == PACS.published_counts
    assert (dassl.split["train_images"], len(dassl.val_rows), len(dassl.test_rows)) == (5446, 616, 3929)
    lines = [line for file in (real_data / "pacs/splits").glob("*_test_*") for line in file.read_text().splitlines()]
    published = {path: int(label) - 1 for path, label in map(str.split, lines)}
    for data in (dassl, domainbed):
        assert dict(zip(data.rows["path"].str.partition("/")[2], data.images.fine.tolist(), strict=True)) == published


@pytest.mark.parametrize("last", ["Real World", "Real_World", "RealWorld", "real_world"])
def test_office_home_under_each_spelling(tmp_path, last):
    domains = ("Art", "Clipart", "Product", last)
    paths = [f"OfficeHomeDataset_10072016/{domain}/{label}/1.jpg" for domain in domains for label in ("TV", "table")]
    data = OfficeHome(root=touch(tmp_path, paths), selection="last", verify=False)
    assert data.roles == (["art", "clipart", "product"], ["real_world"])
    assert [data.task.classes[label] for label in data.images.fine] == ["TV", "Table"] * 4


@pytest.mark.slow
def test_office_home_from_its_published_lists(real_data, tmp_path):
    lists = real_data / "lists" / "office_home"
    lines = [line for file in lists.glob("[A-Z]*.txt") for line in file.read_text().splitlines()]
    touch(tmp_path, [line.split()[0].partition("images/")[2] for line in lines])
    folder = tmp_path / "Real_World"
    for spelling in ("Real World", "RealWorld", "real_world", "Real_World"):
        folder = folder.rename(tmp_path / spelling)
        table = OfficeHome(root=tmp_path).build_index().table
        assert (len(table), table["label"].nunique()) == (15_588, 65)
        assert table["domain"].value_counts().to_dict() == OfficeHome.published_counts
        assert (table["label"] == table["path"].str.split("/").str[1]).all()
    assert list(CLASSES) == sorted((lists / "classes.txt").read_text().split())


def split_paths(prefix, domains, labels):
    return [f"{prefix}/{d}/{split}/{label}/1.jpg" for d in domains for split in ("train", "val") for label in labels]


TREES = {
    "pacs": (pacs_paths("pacs/images/"), "sketch", 9),
    "office_home": (split_paths("office_home_dg", OfficeHome.domains, ["Bed", "Pen"]), "real_world", 4),
    "digits_dg": (split_paths("digits_dg", ["mnist", "mnist_m", "svhn", "syn"], "07"), "syn", 4),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TREES)
def test_recipes_train_and_test_on_the_whole_last_domain(fgdg_run, quick, place_images, tmp_path, name):
    paths, target, count = TREES[name]
    root = place_images(tmp_path, paths)
    results = fgdg_run("fit", "--config", name, "--data.root", root, *quick, "--model.backbone", "convnet").results
    assert results["method"] == "FACTDML"
    assert {domain: scores["n"] for domain, scores in results["targets"].items()} == {target: count}
    assert results["val"]["n"] == (3 if name == "pacs" else 6)
    assert results["settings"]["model"]["arguments"]["teacher_weight"] == (200 if name == "office_home" else 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", TREES)
def test_missing_data_names_the_tree_and_the_download(refused, name):
    message = refused("fit", "--config", name)
    assert "expected class folders" in message
    assert f"fgdg download {name} --root data/{name}" in message


def test_digits_are_never_flipped(tmp_path, refused):
    views = DigitsDG().views
    assert (views.size, views.flip, views.vertical_flip) == (32, False, False)
    for flag in ("--data.flip", "--data.vertical_flip"):
        assert f"{flag} cannot be true" in refused("fit", "--config", "digits_dg", flag, "true")


def test_digits_are_told_from_other_data_under_the_same_root(tmp_path):
    touch(tmp_path, [*TREES["digits_dg"][0], *TREES["pacs"][0], "digits_dg/sheet.png", "digits_dg/runs/figures/a.png"])
    assert DigitsDG(root=tmp_path).index.domains == ["mnist", "mnist_m", "svhn", "syn"]
