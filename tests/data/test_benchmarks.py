import os

import pandas as pd
import pytest

from fgdg import FgdgError
from fgdg.data import Birds31, CUBPaintings, RemoteSensing

JAY, SPARROW = "Aphelocoma coerulescens", "Spizella breweri"
BIRDS = {
    "CUB_200_2011/images/074.Florida_Jay": ("cub", JAY),
    "CUB_200_2011/images/115.Brewer_Sparrow": ("cub", SPARROW),
    "nabirds/images/0896": ("nabirds", SPARROW),
    "nabirds/images/0951": ("nabirds", JAY),
    f"train_val_images/Aves/{JAY}": ("inat", JAY),
    "train_val_images/Aves/Spizella_breweri": ("inat", SPARROW),
}
OTHER_BIRDS = [
    "CUB_200_2011/images/001.Black_footed_Albatross",
    "segmentations/074.Florida_Jay",
    "cub200_drawing/074.Florida_Jay",
    "nabirds/images/0817",
    "train_val_images/Aves/Passer domesticus",
    "train_val_images/Plantae/Acer rubrum",
]
SCENES = {
    "train/agriculture_land/grassland/meadow": ("million_aid", "meadow"),
    "train/water_area/beach": ("million_aid", "beach"),
    "NWPU-RESISC45/beach": ("resisc45", "beach"),
    "NWPU-RESISC45/meadow": ("resisc45", "meadow"),
}
OTHER_SCENES = ["train/water_area/dam", "test/water_area/beach", "NWPU-RESISC45/airplane", "UCMerced/Images/beach"]
PUBLISHED_LISTS = [
    (CUBPaintings, "cub", "cub200_2011", "CUB_200_2011/images", 11_788),
    (CUBPaintings, "paintings", "cub200_drawing", "cub200_drawing", 3_047),
    (Birds31, "cub", "bird31_cub2011", "CUB_200_2011/images", 1_848),
    (Birds31, "nabirds", "bird31_nabirds_list", "nabirds/images", 2_988),
    (Birds31, "inat", "bird31_ina_list_2017", "train_val_images/Aves", 2_857),
]


def files(folders):
    return [f"{folder}/{number}.jpg" for folder in folders for number in range(3)]


def meanings(data):
    return {path.rpartition("/")[0]: (domain, label) for path, domain, label, *_ in data.index.table.to_numpy()}


@pytest.fixture(scope="module")
def birds(tmp_path_factory, place_images):
    return place_images(tmp_path_factory.mktemp("birds"), files([*BIRDS, *OTHER_BIRDS]))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, place_images):
    return place_images(tmp_path_factory.mktemp("scenes"), files([*SCENES, *OTHER_SCENES]))


@pytest.fixture(scope="module")
def placeholders(real_data, tmp_path_factory):
    """Empty files under every published name, in one root, and the published labels of each list's paths."""
    root, labels = tmp_path_factory.mktemp("placeholders"), {}
    for _, domain, name, home, _ in PUBLISHED_LISTS:
        labels[name] = {}
        for line in (real_data / f"lists/birds/{name}_multi.txt").read_text().splitlines():
            path, *numbers = line.rsplit(maxsplit=7)
            folder, file = path.split("/")[-2:]
            path = f"{home}/{folder.replace('_', ' ') if domain == 'inat' else folder}/{file}"
            labels[name][path] = [int(number) for number in numbers[:4]]
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).touch()
    return root, labels


@pytest.mark.slow
@pytest.mark.parametrize(("module", "domain", "name", "home", "count"), PUBLISHED_LISTS)
def test_every_row_has_its_published_labels_at_four_levels(placeholders, real_data, module, domain, name, home, count):
    root, published = placeholders
    for settings in [{}, {"lists": real_data / "lists/birds"}] if module is Birds31 else [{}]:
        data = module(root=root, sources=[domain], targets=[], verify=False, **settings)
        fine, ancestors = data.images.fine.tolist(), data.images.ancestors.tolist()
        found = {path: [label, *ancestors[label]] for path, label in zip(data.rows["path"], fine, strict=True)}
        assert found == published[name]
        assert len(data.rows) == module.published_counts[domain] == count


@pytest.mark.parametrize(
    ("module", "sizes", "coarse"), [(CUBPaintings, [200, 122, 38, 14], 38), (Birds31, [31, 25, 16, 4], 4)]
)
def test_the_bird_taxonomies_are_trees_of_the_published_sizes(birds, module, sizes, coarse):
    task = module(root=birds, sources=["cub"]).task
    levels = [task.classes, *task.levels.values()]
    assert [len(set(level)) for level in levels] == sizes
    assert [len(set(zip(*levels[start:], strict=True))) for start in range(4)] == sizes
    assert len(task.groups().unique()) == coarse


def test_birds31_takes_its_folders_and_opens_no_others(birds, monkeypatch):
    opened, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: opened.append(folder.name) or scandir(folder))
    assert meanings(Birds31(root=birds)) == BIRDS
    assert not {"001.Black_footed_Albatross", "0817", "Passer domesticus", "Plantae"} & set(opened)


@pytest.mark.parametrize("source", Birds31.domains)
def test_all_six_tasks_share_one_class_map(birds, source):
    for target in set(Birds31.domains) - {source}:
        data = Birds31(root=birds, sources=[source], targets=[target])
        assert set(data.test_rows["domain"]) == {target}
        assert set(data.images.fine.tolist()) == {0, 25}


def test_birds31_goes_on_without_a_domain_only_if_it_was_not_named(tmp_path, place_images):
    place_images(tmp_path, files(list(BIRDS)[:4]))
    assert Birds31(root=tmp_path).roles == Birds31(root=tmp_path, targets=["nabirds"]).roles == (["cub"], ["nabirds"])
    with pytest.raises(FgdgError, match=r"(?s)no iNaturalist 2017 images.*Aves.*fgdg download birds31"):
        Birds31(root=tmp_path, targets=["inat"]).train_dataloader()


def test_a_published_list_narrows_its_own_domain(birds, tmp_path):
    lines = [f"/their disk/Aves/{name.replace(' ', '_')}/1.jpg 0 0 0 0 0 0 0" for name in (JAY, SPARROW)]
    file = tmp_path / "bird31_ina_list_2017.txt"
    file.write_text("\r\n".join(lines))
    (tmp_path / "bird31_map.txt").write_text("0 0 0 0 0 0 0")
    for lists in (tmp_path, file):
        assert Birds31(root=birds, lists=lists).rows["domain"].value_counts().to_dict() == {
            "cub": 6, "nabirds": 6, "inat": 2,
        }  # fmt: skip
    for line, message in {"Spizella_breweri/gone.jpg 25": "gone.jpg: No such", "Acer_rubrum/1.jpg 0": "line 3"}.items():
        file.write_text("\n".join([*lines, line]))
        with pytest.raises(FgdgError, match=message):
            Birds31(root=birds, lists=file).train_dataloader()


@pytest.mark.parametrize(
    ("module", "folders"),
    [
        (Birds31, [f"2017/Aves/{SPARROW}", "2017/Aves/Spizella_breweri"]),
        (CUBPaintings, ["drawings/074.Florida_Jay", "copy of cub/074.Florida_Jay"]),
    ],
)
def test_two_copies_of_a_class_are_refused(tmp_path, place_images, module, folders):
    with pytest.raises(FgdgError, match="several folders"):
        module(root=place_images(tmp_path, files(folders))).build_index()


def test_remote_sensing_takes_the_22_shared_classes(scenes):
    data = RemoteSensing(root=scenes)
    assert meanings(data) == SCENES
    groups = pd.Series(data.task.levels["land_use"], data.task.classes)
    assert (len(groups), groups.nunique(), groups["beach"], groups["meadow"]) == (
        22,
        8,
        "water_area",
        "agriculture_land",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "tree", "flags", "source", "targets"),
    [
        ("birds31.yaml", "birds", [], "cub", ["inat", "nabirds"]),
        ("rs.yaml", "scenes", [], "million_aid", ["resisc45"]),
        ("rs.yaml", "scenes", ["--data.sources", "[resisc45]"], "resisc45", ["million_aid"]),
        ("cub.yaml", "birds", [], "cub", ["paintings"]),
    ],
)
def test_each_config_trains_on_the_official_layout(
    request, fgdg_run, quick, capsys, config, tree, flags, source, targets
):
    results = fgdg_run("fit", "--config", config, "--data.root", request.getfixturevalue(tree), *flags, *quick).results
    assert (results["sources"], list(results["targets"])) == ([source], targets)
    assert all(scores["n"] == (3 if name == "paintings" else 6) for name, scores in results["targets"].items())
    assert "and the published benchmark" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cub", "birds31", "rs"])
def test_missing_data_names_the_tree_and_the_command(refused, name):
    message = refused("check", "--config", name, "--data.root", "my data")
    assert "expected class folders such as" in message
    assert f"fgdg download {name} --root 'my data'" in message
