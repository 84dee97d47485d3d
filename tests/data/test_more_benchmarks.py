"""VLCS, TerraIncognita, DomainNet, CompCars and the plants, in each of their published layouts."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from fgdg import FgdgError
from fgdg.data import VLCS, CompCars, DomainNet, Plants, TerraIncognita


def files(*folders, count=3):
    return [f"{folder}/{number}.png" for folder in folders for number in range(count)]


def counts(data, *columns):
    return data.index.table.groupby(["domain", *columns]).size().to_dict()


TREES = {
    "vlcs": [
        f"VLCS/{name}/{label}" for name in ("Caltech101", "LabelMe", "SUN09", "VOC2007") for label in ("car", "dog")
    ],
    "terra_incognita": [f"location_{number}/{label}" for number in (38, 43, 46, 100) for label in ("cat", "empty")],
    "domain_net": [f"{name}/{label}" for name in DomainNet.domains for label in ("t-shirt", "The_Mona_Lisa")],
    "compcars": [f"Web/data/image/{n}/2012" for n in (1, 281)] + [f"SV/sv_data/image/{n}" for n in (1, 281)],
    "plants": [
        "raw/color/Apple___Apple_scab",
        "raw/color/Tomato___healthy",
        "train/Apple Scab Leaf",
        "test/Tomato leaf",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"),
    list(zip(TREES, ["voc2007", "location_46", "sketch", "surveillance", "field"], strict=True)),
)
def test_each_config_trains_and_tests_on_its_last_domain(name, target, tmp_path, place_images, quick, fgdg_run):
    flags = "--data.root", place_images(tmp_path, files(*TREES[name])), *quick, "--model.backbone", "convnet"
    targets = fgdg_run("fit", "--config", name, *flags).results["targets"]
    assert {domain: scores["n"] for domain, scores in targets.items()} == {target: 6}


def test_dassls_vlcs_keeps_its_split_and_counts_no_image_twice(tmp_path, place_images):
    data = VLCS(
        root=place_images(tmp_path, files(*(f"PASCAL/{part}/3" for part in ("train", "crossval", "full", "test"))))
    )
    assert counts(data, "label", "split") == {("voc2007", "dog", split): 3 for split in ("train", "val", "test")}


def test_terra_incognita_is_picked_from_the_annotations_as_domainbed_does(tmp_path, place_images):
    place_images(tmp_path, files("eccv_18_all_images_sm", count=4))
    (tmp_path / "eccv_18_annotation_files").mkdir()
    content = {
        "categories": [{"id": 1, "name": "cat"}, {"id": 5, "name": "dog"}, {"id": 9, "name": "deer"}],
        "images": [{"id": n, "file_name": f"{n}.png", "location": place} for n, place in enumerate([38, "38", 100, 7])],
        "annotations": [{"image_id": n, "category_id": k} for n, k in [(0, 1), (0, 1), (1, 1), (1, 5), (2, 9), (3, 1)]],
    }
    (file := tmp_path / "eccv_18_annotation_files/cis_val_annotations.json").write_text(json.dumps(content))
    assert counts(TerraIncognita(root=tmp_path), "label") == {("location_38", "cat"): 2, ("location_38", "dog"): 1}
    file.write_text("{")
    with pytest.raises(FgdgError, match="cannot read the annotations"):
        TerraIncognita(root=tmp_path).train_dataloader()


def test_either_published_version_of_terra_incognita_is_accepted(tmp_path, monkeypatch, place_images):
    data = TerraIncognita(root=place_images(tmp_path, files("location_43/cat")))
    assert data.expected_counts["location_43"] == 3970
    monkeypatch.setitem(TerraIncognita.earlier_counts, "location_43", 3)
    assert data.expected_counts["location_38"] == 9767


def test_domain_nets_lists_give_its_images_and_its_test_split(tmp_path, place_images):
    place_images(tmp_path, files("real/axe", "clipart/axe", count=4))
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits/real_train.txt").write_text("real/axe/0.png 11\nreal/axe/1.png 11\n")
    with pytest.raises(FgdgError, match=r"real_test\.txt is not under"):
        DomainNet(root=tmp_path).train_dataloader()
    (tmp_path / "splits/real_test.txt").write_text("real/axe/3.png 11\n")
    assert counts(DomainNet(root=tmp_path), "split") == {("clipart", ""): 4, ("real", "train"): 2, ("real", "test"): 1}


def test_the_original_compcars_is_linked_through_its_table_of_names(tmp_path, place_images):
    web = "data/image/78/1/2010", "data/image/78/90/2010", "data/image/78/90/unknown", "data/part/78/90/2010/1"
    place_images(tmp_path, files(*web, "sv_data/image/2"))
    with pytest.raises(FgdgError, match="no sv_make_model_name"):
        CompCars(root=tmp_path).train_dataloader()
    models = np.array([["Acura", "RL", 5], ["Acura", "TL", 90]], dtype=object)
    savemat(tmp_path / "sv_data/sv_make_model_name.mat", {"sv_make_model_name": models})
    data = CompCars(root=tmp_path)
    assert counts(data, "label") == {("surveillance", "model 002"): 3, ("web", "model 002"): 6}
    makes = data.index.taxonomy["make"]
    assert (len(makes), makes.nunique(), makes["model 004"], makes["model 005"]) == (281, 68, "make 00", "make 01")


def test_plants_pairs_the_two_sets_and_leaves_out_derived_copies(tmp_path, place_images):
    lab = [f"raw/{kind}/Corn_(maize)___Common_rust_" for kind in ("color", "grayscale", "segmented")]
    others = "raw/color/Apple___Black_rot", "doc/train/Corn rust leaf", "doc/test/Corn rust leaf"
    data = Plants(root=place_images(tmp_path, files(*lab, *others)))
    assert counts(data, "label") == {("lab", "corn_rust"): 3, ("field", "corn_rust"): 6}
    assert data.index.taxonomy["plant"]["corn_rust"] == "corn"


def test_plants_reads_real_leaves(real_data):
    data = Plants(root=real_data / "plant_disease")
    assert (counts(data), len(data.task.classes) - len(data.task.untrained)) == ({"field": 823, "lab": 900}, 18)
