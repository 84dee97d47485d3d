"""The `wilds` package, on small trees, is the oracle for the splits and the metrics."""

import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fgdg
from fgdg import FgdgError
from fgdg.data import Camelyon17, FMoW, IWildCam
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.scores import score
from fgdg.formats.checkpoint import Checkpoint

COUNT = 240
NUMBERS = np.arange(COUNT)


def drawn(values, seed):
    return np.random.default_rng(seed).permutation(np.resize(values, COUNT))


def iwildcam(folder):
    split = drawn(["train", "train", "val", "test", "id_val", "id_test"], 0)
    columns = {"split": split, "filename": [f"{n}.png" for n in NUMBERS], "y": drawn(range(11), 1)}
    place = np.select([split == "val", split == "test"], [3, 4 + NUMBERS % 2], NUMBERS % 3)
    columns |= {"location_remapped": place, "sequence_remapped": NUMBERS // 2, "datetime": "2013-06-05 05:44:19.000"}
    pd.DataFrame(columns).to_csv(folder / "metadata.csv")
    return [f"train/{n}.png" for n in NUMBERS]


def camelyon17(folder):
    centre = drawn(range(5), 0)
    columns = {"patient": [f"00{n}" for n in centre], "node": 4, "x_coord": NUMBERS, "y_coord": 7, "center": centre}
    columns |= {"tumor": drawn([0, 1], 1), "slide": 3 * centre + drawn(range(3), 2), "split": drawn([0, 0, 1], 3)}
    pd.DataFrame(columns).to_csv(folder / "metadata.csv")
    return [f"patches/patient_00{c}_node_4/patch_patient_00{c}_node_4_x_{n}_y_7.png" for n, c in enumerate(centre)]


def fmow(folder):
    days = ["2002-01-01T00:00:00", "2012-12-31T23:59:59", "2013-01-01T00:00:00", "2015-12-31T23:59:59"]
    columns = {
        "split": drawn(["train", "train", "val", "val", "test", "test", "seq"], 0),
        "category": drawn(["airport", "airport_hangar", "barn"], 1),
        "timestamp": [f"{day}Z" for day in drawn([*days, "2016-01-01T00:00:00", "2017-05-01T10:00:00"], 2)],
        "country_code": drawn(["FRA", "DEU", "KEN", "CA-"], 3),
    }
    pd.DataFrame(columns).to_csv(folder / "rgb_metadata.csv")
    (folder / "country_code_mapping.csv").write_text("alpha-3,region\nFRA,Europe\nDEU,Europe\nKEN,Africa\n")
    return [f"images/rgb_img_{n}.png" for n in NUMBERS]


CASES = {
    IWildCam: (iwildcam, "IWildCamDataset", {"top1": "acc_avg", "macro_f1": "F1-macro_all"}),
    Camelyon17: (camelyon17, "Camelyon17Dataset", {"top1": "acc_avg", "worst_group": "acc_wg"}),
    FMoW: (fmow, "FMoWDataset", {"top1": "acc_avg", "worst_group": "acc_worst_region"}),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory, place_images):
    root = tmp_path_factory.mktemp("wilds")
    for cls, (write, _, _) in CASES.items():
        archive = cls.archives[cls.benchmark]
        (folder := root / archive.folder).mkdir()
        (folder / f"RELEASE_{archive.folder.rpartition('_')[2]}.txt").touch()
        place_images(folder, write(folder))
    return root


@pytest.fixture
def oracle(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "outdated", None)  # With it, importing wilds asks PyPI for a newer release.
    monkeypatch.setenv("OUTDATED_IGNORE", "1")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)  # wilds lifts it for the whole process.

    def dataset(cls):
        module = import_module(f"wilds.datasets.{cls.benchmark}_dataset")
        return getattr(module, CASES[cls][1])(root_dir=root)

    return dataset


def colour(image):
    """The placeholders' colours number them."""
    return image.convert("RGB").getpixel((0, 0))[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("cls", CASES)
def test_each_split_has_the_images_labels_and_scores_of_wilds(cls, root, oracle, monkeypatch):
    theirs = oracle(cls)
    others = [name for name in theirs.split_dict if name not in ("train", "val")]
    data = cls(root=root, targets=others, image_size=1, batch_size=COUNT, num_workers=0)
    # wilds needs torch_scatter, which has to be compiled, for this one sum.
    monkeypatch.setattr("wilds.common.metrics.metric.avg_over_groups", means_of_groups)
    for name in theirs.split_dict:
        subset = theirs.get_subset(name)
        rows = data.rows[data.rows["split" if name in ("train", "val") else "domain"] == name]
        (batch,) = data.loader(rows)
        numbers = (batch.images[:, 0, 0, 0] * 255).round().long()
        order = torch.tensor([colour(image) for image, _, _ in subset]).argsort()
        assert numbers.sort().values.tolist() == sorted(colour(image) for image, _, _ in subset)
        place = order[numbers.argsort().argsort()]
        labels = subset.y_array[place]
        assert torch.equal(batch.fine, labels if cls is not FMoW else labels.clamp(max=2))  # Barn is its class 6.
        right = torch.rand(len(rows)) < 0.6
        guessed = torch.where(right, batch.fine, torch.randint(len(data.task.classes), right.shape))
        logits = torch.nn.functional.one_hot(guessed, len(data.task.classes)).float()
        ours = score(Outputs(rows.assign(fine=batch.fine.numpy()).reset_index(drop=True), logits, None), data.task)
        named = torch.tensor([0, 1, 6])[guessed] if cls is FMoW else guessed
        expected = theirs.eval(named, labels, subset.metadata_array[place])[0]
        assert {metric: ours[metric] for metric in CASES[cls][2]} == pytest.approx(
            {metric: float(expected[key]) for metric, key in CASES[cls][2].items()}
        )


def means_of_groups(values, groups, count):
    sizes = torch.bincount(groups, minlength=count)
    return torch.bincount(groups, values.double(), minlength=count) / sizes.clamp(min=1), sizes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "sources"),
    [
        (IWildCam, "camera_000 camera_001 camera_002"),
        (Camelyon17, "hospital_0 hospital_3 hospital_4"),
        (FMoW, "year_2002 year_2012"),
    ],
)
def test_a_config_selects_on_the_unseen_validation_domain_by_its_metric(cls, sources, root, quick, fgdg_run, capsys):
    flags = "--data.root", root, *quick, "--model.backbone", "convnet", "--data.batch_size", 32
    run = fgdg_run("fit", "--config", cls.benchmark, *flags)
    results = run.results
    assert (results["sources"], list(results["val"]["domains"]), list(results["targets"])) == (
        sources.split(),
        ["val"],
        ["test"],
    )
    metric = results["settings"]["data"]["arguments"]["selection_metric"]
    best = Checkpoint.read(run.best)
    assert best.best_score == best.own_score == results["val"][metric]
    assert f"{100 * results['targets']['test'][metric]:.1f}" in capsys.readouterr().out
    assert f"{100 * results['targets']['test'][metric]:.2f}" in str(fgdg.report(run.folder, metric=metric))
    if cls is FMoW:
        assert fgdg_run("validate", "--ckpt_path", run.best).results["val"][metric] == results["val"][metric]


def test_a_missing_or_damaged_table_is_named(tmp_path):
    with pytest.raises(FgdgError, match="fgdg download camelyon17"):
        Camelyon17(root=tmp_path).train_dataloader()
    (tmp_path / "metadata.csv").write_text("split,filename\n")
    with pytest.raises(FgdgError, match=r"as the table of Camelyon17.*patient"):
        Camelyon17(root=tmp_path).train_dataloader()
