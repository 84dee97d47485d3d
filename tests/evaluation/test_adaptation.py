"""Adapting a head to a site, and choosing what to teach it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fgdg.evaluation.adaptation import learned
from fgdg.evaluation.audit import UNKNOWN
from fgdg.evaluation.ridge import Ridge
from fgdg.evaluation.rounds import to_teach
from fgdg.evaluation.self_training import _SHRINKAGE, _ridge
from fgdg.formats.reference import Reference
from tests.evaluation.clouds import CLASSES, MEANS, NEW_LOOK, WIDTH, Fitted, draw, fitted

MODEL = fitted()


def test_the_refit_is_the_ridge_regression_of_the_same_rows():
    features, fine = draw([30] * CLASSES, 1)
    prior = MODEL.head.weight
    means = features.unflatten(0, (CLASSES, -1)).mean(1)
    found = _ridge(means - means.mean(0), (features - means[fine]).T.cov(correction=0), prior)
    expected = Ridge(features[None], fine, torch.ones(len(fine)), CLASSES, prior).classifier(_SHRINKAGE).weight
    torch.testing.assert_close(found / found.norm(), expected / expected.norm(), atol=1e-5, rtol=1e-3)


def test_without_labels_it_undoes_a_new_look():
    site = draw([60] * CLASSES, 1, NEW_LOOK)
    assert MODEL.accuracy(*site) < 85
    assert MODEL.adapted(site[0]).accuracy(*site) > 93


@pytest.mark.parametrize("counts", [[200], [150, 100], [200, 60, 20, 8, 4]])
def test_other_class_shares_are_not_taken_for_a_new_look(counts):
    site = draw(counts, 1)
    assert MODEL.adapted(site[0]).accuracy(*site) >= MODEL.accuracy(*site) - 1


def test_a_new_class_costs_the_old_ones_no_more_than_a_refit():
    features, fine = draw([0] * CLASSES + [25], 1, MEANS[0] / 2)
    source = MODEL.reference
    refit = Fitted.on(torch.cat([source.features, features]), torch.cat([source.fine, fine]))
    adapted = MODEL.adapted(features, fine, range(25))
    old = draw([200] * CLASSES, 2)
    assert adapted.accuracy(*old) >= refit.accuracy(*old) - 2
    assert adapted.answerer().evidence(adapted.outputs(old[0]))["probability"].mean() > 0.9
    assert adapted.accuracy(*draw([0] * CLASSES + [100], 3, MEANS[0] / 2)) > 85


@pytest.mark.parametrize("others", [0, 40])
def test_unknown_labels_teach_what_to_set_aside_and_that_is_kept(others):
    features, fine = draw([others] * CLASSES + [20], 1)
    features[fine == CLASSES] += MEANS[0] + MEANS[CLASSES] / 2
    first = MODEL.adapted(features, fine.where(fine < CLASSES, UNKNOWN), range(-5, 0))
    new, new_fine = draw([40] * CLASSES + [40], 2)
    new[new_fine == CLASSES] += MEANS[0] + MEANS[CLASSES] / 2
    for model in (first, first.adapted(draw([40] * CLASSES, 3)[0])):
        aside = model.answerer().evidence(model.outputs(new))["aside"].to_numpy()
        assert len(model.head.bias) == CLASSES
        assert aside[new_fine == CLASSES].mean() >= 0.9
        assert aside[new_fine < CLASSES].mean() < 0.03


def test_adapting_twice_to_one_site_is_adapting_once_with_all_its_labels():
    features, fine = draw([30] * (CLASSES + 2), 1, NEW_LOOK)
    fine[fine > CLASSES] = UNKNOWN
    once = MODEL.adapted(features, fine, range(0, 210, 7))
    twice = MODEL.adapted(features, fine, range(0, 210, 14)).adapted(features, fine, range(7, 210, 14))
    torch.testing.assert_close(twice.head, once.head)
    torch.testing.assert_close(twice.reference.as_dict(), once.reference.as_dict())
    assert np.flatnonzero(learned(twice.reference, features)).tolist() == list(range(0, 210, 7))


def test_a_model_of_one_site_adapts_to_the_next_as_well_as_its_original():
    first, second = draw([40] * CLASSES, 1, NEW_LOOK), draw([60] * CLASSES, 2, NEW_LOOK.roll(2))
    travelled = MODEL.adapted(*first, range(0, 200, 8)).adapted(second[0])
    assert travelled.accuracy(*second) >= MODEL.adapted(second[0]).accuracy(*second) - 1


def test_repeated_frames_count_once():
    features, fine = draw([20] * CLASSES, 1, NEW_LOOK)
    bursts = np.repeat(np.arange(100), np.where(fine == 0, 9, 1))
    torch.testing.assert_close(MODEL.adapted(features[bursts], bursts=bursts).head, MODEL.adapted(features).head)


@pytest.mark.parametrize("rows", [[0, 1], [0, 0], [0] * 12])
def test_a_degenerate_site_leaves_a_working_head(rows):
    adapted = MODEL.adapted(draw([2], 1)[0][rows])
    assert adapted.accuracy(*draw([40] * CLASSES, 2)) > 85


def test_a_class_without_a_source_image_keeps_its_row():
    kept = MODEL.reference.fine != 2
    source = MODEL.reference
    reference = Reference(
        source.features[kept], source.fine[kept], source.groups[kept], source.logits[:0], source.counts
    )
    adapted = replace(MODEL, reference=reference).adapted(draw([40, 40, 0, 40, 40], 1)[0])
    assert adapted.accuracy(*draw([0, 0, 100], 2)) > 85


def test_a_reference_without_lessons_opens():
    stored = MODEL.reference.as_dict()
    first = {name: stored[name] for name in ("format", "features", "fine", "groups", "logits", "counts")}
    assert Reference.from_dict(first).lessons(UNKNOWN)[0].shape == (0, WIDTH)


def test_a_round_asks_for_every_kind_at_first_and_then_for_doubtful_images():
    features, fine = draw([60] * CLASSES + [30], 1)
    features[fine == CLASSES] += (MEANS[0] + MEANS[1]) / 2
    outputs = MODEL.outputs(features)
    candidates = np.arange(330) % 3 > 0
    first = to_teach(outputs, MODEL.temperature, np.zeros(330, bool), candidates, 12)
    labelled = np.isin(np.arange(330), first)
    second = to_teach(outputs, MODEL.temperature, labelled, candidates, 12)
    assert len(set(fine[first].tolist())) == CLASSES + 1
    assert len({*first, *second}) == 24
    assert candidates[[*first, *second]].all()
    surest = (outputs.logits() / MODEL.temperature).softmax(1).amax(1)
    assert surest[second].mean() < surest[first].mean() - 0.1
    assert len(to_teach(outputs, MODEL.temperature, labelled, np.zeros(330, bool), 12)) == 0
