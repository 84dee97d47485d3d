import numpy as np
import pytest
import torch
from PIL import Image

import fgdg
from fgdg.data.sources import describe_source
from fgdg.errors import FgdgError


def hub_dataset(labels, names=("wren", "robin"), **columns):
    datasets = pytest.importorskip("datasets")
    pixels = np.random.default_rng(len(labels)).integers(256, size=(len(labels), 16, 16, 3), dtype=np.uint8)
    found = datasets.Dataset.from_dict({"img": list(map(Image.fromarray, pixels)), "label": labels, **columns})
    return found.cast_column("label", datasets.ClassLabel(names=list(names)))


def index_of(source):
    cls, arguments = describe_source(source)
    return cls(**arguments).replaced().index


def test_a_column_gives_the_domains_and_a_class_label_the_names():
    source = hub_dataset([0, 1, -1, 1], domain=["b", "a", "b", "a"]).select([3, 2, 1, 0])
    index = index_of(source)
    assert index.table[["domain", "label"]].to_numpy().tolist() == [["a", "robin"]] * 2 + [["b", ""], ["b", "wren"]]
    assert [item.load().tobytes() for item in index.inputs(index.table)] == [
        source[place]["img"].tobytes() for place in (0, 2, 1, 3)
    ]


def test_the_parts_of_a_dataset_dict_are_splits_and_other_names_are_domains():
    parts = pytest.importorskip("datasets").DatasetDict(
        train=hub_dataset([0, 1, 0]), test=hub_dataset([0], names=["robin", "wren"])
    )
    table = index_of(parts).table
    assert table["domain"].nunique() == 1
    assert list(table["split"] + " " + table["label"]) == ["train wren", "train robin", "train wren", "test robin"]
    table = index_of({"lab": parts["train"], "field": list(parts["test"])}).table
    assert list(table["domain"] + table["split"]) == ["field", "lab", "lab", "lab"]


def test_a_missing_column_is_named():
    with pytest.raises(FgdgError, match=r"no column `label`, but only img.*species"):
        index_of(hub_dataset([0, 1]).rename_column("label", "species"))


@pytest.mark.slow
def test_fit_takes_it(tmp_path):
    source = hub_dataset([0, 1] * 8, domain=["a"] * 12 + ["b"] * 4)
    run = fgdg.fit(source, targets="b", backbone="convnet", data={"image_size": 16}, output=tmp_path, figures=False)
    assert (run.model.task.classes, run.results["targets"]["b"]["n"]) == (["robin", "wren"], 4)


def test_no_row_is_lost_to_a_domain_that_is_a_tensor_or_is_named_twice():
    image = Image.new("RGB", (8, 8))
    rows = [{"image": image, "label": torch.tensor(0), "domain": torch.tensor(place % 2)} for place in range(6)]
    assert index_of({"all": rows}).table["domain"].tolist() == list("000111")
    with pytest.raises(FgdgError, match="have the domain 1"):
        index_of({"1": [(image, 0)], "all": rows})
