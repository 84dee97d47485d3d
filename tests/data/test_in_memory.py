import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from fgdg import FgdgError
from fgdg.data import Datasets, Folder, Manifest, Table
from fgdg.data.sources import describe_source

SMALL = {"image_size": 8, "batch_size": 4, "num_workers": 0}
PIXELS = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), dtype=np.uint8)


def seen(data):
    return [(batch.images.sum().item(), batch.fine.tolist()) for batch in data.train_dataloader()]


@pytest.fixture
def root(tmp_path, place_images):
    return place_images(tmp_path, [f"{folder}/{n}.png" for folder in ("a/x", "a/y", "a/z", "b/z") for n in range(4)])


@pytest.mark.slow
def test_each_kind_of_source_gives_the_same_batches_and_a_plain_description(root):
    table = Folder(root=root).index.table[["path", "domain", "label"]]
    table.to_csv(root / "list.csv", index=False)
    datasets = {name: ImageFolder(root / name) for name in "ab"}
    sources = {Folder: root, Manifest: root / "list.csv", Table: table, Datasets: datasets}
    for expected, source in sources.items():
        cls, arguments = describe_source(source)
        data = cls(**arguments | ({"root": root} if cls is Table else {}), targets=["b"], **SMALL)
        assert cls is expected
        assert seen(data) == seen(Folder(root=root, targets=["b"], **SMALL))
        assert next(iter(data.test_dataloader())).fine.tolist() == [2] * 4
        stored = json.loads(json.dumps(data.description()))
        if cls in (Table, Datasets):
            with pytest.raises(FgdgError, match="does not store"):
                cls(**stored["arguments"]).train_dataloader()


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [Image.fromarray, np.asarray, lambda image: torch.from_numpy(image).permute(2, 0, 1) / 255],
)
def test_any_form_of_image_gives_its_pixels_and_numbers_keep_their_order(form):
    data = Datasets({"a": [(form(image), torch.tensor(n % 12)) for n, image in enumerate(PIXELS)]}, **SMALL)
    assert data.task.classes == [str(number) for number in range(12)]
    shown = torch.stack([data.views.evaluation(image) for image in data.inputs(data.rows)])
    assert np.array_equal(shown.permute(0, 2, 3, 1), PIXELS)


def test_listed_labels_spare_the_loading_unless_the_dataset_changes_them(root):
    loads = []
    whole = ImageFolder(root / "a", transform=lambda image: loads.append(1) or image)
    assert Datasets({"a": Subset(whole, [9, 8, 0, 1, 2])}).index.table["label"].tolist() == list("zzxxx")
    assert len(loads) == 3  # The first row, for its form, and one of each class.
    merged = ImageFolder(root / "a", target_transform=lambda label: min(label, 1))
    assert Datasets({"a": merged}).index.table["label"].tolist() == ["0"] * 4 + ["1"] * 8


def test_a_datasets_own_random_transform_follows_the_seed(root):
    data = Datasets({"a": ImageFolder(root / "a", v2.ColorJitter(0.9))}, **SMALL)
    state = torch.get_rng_state()
    first = seen(data)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    assert seen(data) == first


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"a": []}, "is empty"),
        ({"a": "photos"}, "was given a str"),
        ({"a": list(PIXELS)}, r"make it give \(image, label\)"),
        ({"a": TensorDataset(torch.zeros(4, 3, 8, 8), torch.rand(4))}, "a whole number or text"),
        ({"a": [(object(), n % 2) for n in range(4)]}, "a/00000000"),
        (pd.DataFrame({"file": ["a.png"]}), "no column path"),
        ("nowhere", "no folder or file"),
        (3, "cannot read images from 3"),
    ],
)
def test_what_is_no_data_is_refused(source, message):
    with pytest.raises(FgdgError, match=message):
        cls, arguments = describe_source(source)
        cls(**arguments).train_dataloader()
