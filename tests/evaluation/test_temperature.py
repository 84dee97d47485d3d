import pandas as pd
import pytest
import torch
from scipy.optimize import minimize_scalar
from torch.nn.functional import cross_entropy, one_hot

import fgdg
from fgdg.evaluation import calibration
from fgdg.evaluation.outputs import Outputs


def fit_temperature(logits, fine):
    return calibration.fit_temperature(Outputs(pd.DataFrame({"fine": fine}), logits))


@pytest.mark.parametrize("true", [0.3, 1.0, 4.0])
def test_recovers_the_temperature_that_drew_the_labels(true, monkeypatch):
    monkeypatch.setattr(calibration, "_MOST_LOGITS", 70_000)  # It then sees half of the images.
    logits = torch.randn(20_000, 7) * 2 * true
    fine = torch.multinomial((logits / true).softmax(1), 1)[:, 0]
    assert fit_temperature(logits, fine) == pytest.approx(true, rel=0.04)


@pytest.mark.parametrize(("count", "classes", "margin"), [(30, 2, 2), (140, 23, 3), (50, 5, 20)])
def test_is_the_minimum_that_scipy_finds(count, classes, margin):
    fine = torch.randint(classes, (count,))
    logits = torch.randn(count, classes).double() + margin * one_hot(fine, classes)
    doubt = 1 / (count + 2)
    soft = torch.where(one_hot(fine, classes) == 1, 1 - doubt, doubt / (classes - 1)).double()
    best = minimize_scalar(lambda t: cross_entropy(logits / t, soft).item(), bounds=(0.05, 20))
    assert fit_temperature(logits, fine) == pytest.approx(best.x, rel=0.01)


def test_a_run_stores_it(trained):
    assert fgdg.load_model(trained.best).temperature == trained.results["val"]["temperature"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["oracle", "last"])
def test_is_fitted_on_source_validation_only(fgdg_run, on_moths, selection):
    run = fgdg_run("fit", *on_moths, "--data.selection", selection)
    assert fgdg.load_model(run.best).temperature is None
