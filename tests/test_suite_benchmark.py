"""benchmarks/suite.py, on whose figures the default rests."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, sem

from benchmarks import suite

TINY = "--model.backbone test_vit --model.pretrained false --data.image_size 32"


@pytest.fixture
def manifest(moths, tmp_path):
    files = sorted(path for path in moths.rglob("*") if path.suffix in (".png", ".jpg"))
    rows = [(file, file.parent.name, file.relative_to(moths).parts[0]) for file in files]
    pd.DataFrame(rows, columns=["path", "label", "domain"]).to_csv(tmp_path / "manifest.csv", index=False)
    return tmp_path / "manifest.csv"


def test_the_gain_has_the_paired_interval_and_copies_do_not_narrow_it():
    generator = np.random.default_rng(0)
    new, old = (pd.DataFrame({"right": generator.random(80) < share, "group": range(80)}) for share in (0.8, 0.6))
    changes = 100 * (new["right"].astype(int) - old["right"])
    expected = changes.mean(), norm.ppf(0.975) * sem(changes)
    assert suite.gain([new], [old]) == pytest.approx(expected)
    thrice = [[pd.concat([each] * 3, ignore_index=True)] for each in (new, old)]
    assert suite.gain(*thrice) == pytest.approx(expected)
    assert suite.gain([new, old], [old, old]) == pytest.approx(np.divide(expected, 2))


def test_a_direction_scores_as_fit_does_at_one_pass_an_image(manifest, fgdg_run):
    (direction,) = suite.directions([manifest], ["photo:woodcut"])
    run = fgdg_run(
        "fit",
        manifest,
        *TINY.split(),
        "--data.sources",
        "[photo]",
        "--data.targets",
        "[woodcut]",
        "--figures.enabled",
        "false",
    )
    assert suite.answers(direction, TINY)["right"].mean() == pytest.approx(run.results["targets"]["woodcut"]["top1"])
    assert [cost.passes for cost in suite.costs(direction, TINY, 12)] == [1, 1]


@pytest.mark.slow
def test_a_method_starts_from_the_solved_head(manifest):
    (direction,) = suite.directions([manifest], ["photo:woodcut"])
    still = f"{TINY} --model HSSH --model.lr 1e-20 --trainer.max_epochs 1 --data.num_workers 0 --data.selection last"
    pd.testing.assert_frame_equal(suite.answers(direction, still), suite.answers(direction, TINY))
