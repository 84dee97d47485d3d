"""What earns `sure` and `trust: high`."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from fgdg.evaluation.audit import UNKNOWN, UNLABELLED, Accuracy, Labels
from fgdg.evaluation.estimates import trust
from fgdg.evaluation.likeness import displacement, like_sources
from tests.evaluation.clouds import CLASSES, MEANS, NEW_LOOK, WIDTH, draw, fitted

MODEL = fitted()
HARMLESS_LOOK = 2 * torch.eye(WIDTH)[-1]


def statuses(features, labels=None, model=MODEL, excluded=None):
    answerer = model.answerer(excluded)
    evidence = answerer.evidence(model.outputs(features))
    thresholds = answerer.earned(evidence, like_sources(answerer, features, evidence), labels)
    return answerer.answers(evidence, thresholds)["status"]


def audit_of(fine, count):
    drawn = np.random.default_rng(0).permutation(len(fine)) < count
    return Labels(np.where(drawn, fine, UNLABELLED), drawn, np.zeros(len(fine), bool))


@pytest.mark.parametrize("counts", [[40] * CLASSES, [150, 40, 10]])
def test_more_of_the_source_is_sure_whatever_its_shares(counts):
    assert statuses(draw(counts, 1)[0]).eq("sure").mean() > 0.8


@pytest.mark.parametrize(
    "features",
    [
        pytest.param(draw([40] * CLASSES, 1, NEW_LOOK)[0], id="a new look"),
        pytest.param(
            torch.cat([draw([40] * CLASSES, 1)[0], draw([4] * CLASSES, 2, 3 * NEW_LOOK)[0]]), id="a part from elsewhere"
        ),
        pytest.param(draw([3] * CLASSES, 1)[0], id="too few to tell"),
        pytest.param(draw([1], 1)[0], id="one image"),
        pytest.param(torch.cat([draw([30] * CLASSES, 1)[0], draw([60], 2, MEANS[9] / 2 + 0.5)[0]]), id="a look-alike"),
    ],
)
def test_without_evidence_answers_are_only_likely(features):
    found = set(statuses(features))
    assert "likely" in found
    assert "sure" not in found


def test_an_adapted_head_has_no_evidence_from_the_sources():
    features = draw([40] * CLASSES, 1)[0]
    assert "sure" not in set(statuses(features, model=MODEL.adapted(features)))


def test_the_displacement_is_the_true_one_on_average_and_scatters_by_its_error():
    def found(seed, shift):
        return displacement(draw([6, 12, 20], seed, shift), draw([30] * 3, 1000 + seed), CLASSES)

    still = np.array([found(seed, 0) for seed in range(200)])
    assert still[:, 0].mean() == pytest.approx(0, abs=0.005)
    assert still[:, 0].std() == pytest.approx(still[:, 1].mean(), rel=0.3)
    assert np.mean([found(seed, HARMLESS_LOOK)[0] for seed in range(100)]) == pytest.approx(4 / WIDTH, abs=0.015)


def test_an_audit_earns_sure_with_about_the_labels_that_were_asked_for():
    features, fine = draw([200] * CLASSES, 1, HARMLESS_LOOK)
    answerer = MODEL.answerer()
    evidence = answerer.evidence(MODEL.outputs(features))
    needed = answerer.labels_to_settle(evidence, answerer.thresholds, None)
    assert 60 < needed < 150
    assert "sure" not in set(statuses(features, audit_of(fine, 40)))
    labels = audit_of(fine, needed)
    assert statuses(features, labels).eq("sure").mean() > 0.8
    assert "sure" not in set(statuses(features, labels._replace(learned=labels.drawn)))
    assert "sure" not in set(statuses(features, labels._replace(drawn=labels.learned)))


def test_an_audit_overrules_likeness_only_if_it_finds_errors():
    features, fine = draw([40] * CLASSES, 1)
    assert statuses(features, audit_of(fine, 10)).eq("sure").mean() > 0.8
    labels = audit_of(fine.where(fine != 0, UNKNOWN), 40)
    assert "sure" not in set(statuses(features, labels))
    answerer = MODEL.answerer()
    assert answerer.labels_to_settle(answerer.evidence(MODEL.outputs(features)), answerer.thresholds, labels) is None


def test_a_few_held_out_images_make_nothing_likely():
    reference = replace(MODEL.reference, logits=MODEL.reference.logits[:40])
    assert replace(MODEL, reference=reference).answerer().thresholds.likely == math.inf


def test_a_class_that_is_not_listed_is_unknown_however_familiar_it_looks():
    features, fine = draw([40] * CLASSES, 1)
    features[fine == 0] += 0.6 * MEANS[1]
    found = statuses(features, excluded=torch.arange(CLASSES) == 0)
    known = (MODEL.head(features) / MODEL.temperature).softmax(1)[:, 0] > 0.8
    assert known.sum() > 20
    assert set(found[known.numpy()]) == {"unknown"}
    assert found[fine.numpy() > 0].eq("unknown").mean() < 0.05


def test_trust_needs_an_audit_or_likeness():
    guessed = Accuracy(0.95, 0.9, 1, "no labels")
    assert (trust(guessed, False), trust(guessed, True)) == ("low", "high")
    assert trust(guessed._replace(basis="audit"), False) == "high"
    assert trust(Accuracy(0.85, 0.7, 0.95, "audit"), True) == "low"
