"""What an audit proves: each bound against a slow version, and each promise against simulated audits."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import betabinom, hypergeom

from fgdg.evaluation.audit import UNKNOWN, UNLABELLED, Labels, audited_accuracy, class_accuracy, mistakes
from fgdg.evaluation.counts import counts
from fgdg.evaluation.sequential import Tally, bounds, evidence_against, is_at_most
from fgdg.evaluation.thresholds import labels_needed, least_probability


def plain_tally(total, drawn, found):
    total, drawn, found = np.broadcast_arrays(total, drawn, found)
    return Tally(total, drawn, 0 * drawn, found, found, total - drawn + found)


def audit_of(truth, drawn, others=()):
    labels = Labels.none(len(truth))
    labels.drawn[drawn] = True
    for rows in (drawn, list(others)):
        labels.fine[rows] = truth[rows]
    return labels


def a_site(bursts=600, accuracy=0.9):
    """The true classes, of which the last is rare and never predicted, and the predicted ones."""
    draws = np.random.default_rng(0)
    truth = draws.choice(5, bursts, p=[0.5, 0.25, 0.15, 0.09, 0.01])
    return truth, np.where((draws.random(bursts) < accuracy) & (truth < 4), truth, draws.integers(0, 4, bursts))


def chance_of_ever(happens, total, count, longest):
    """The exact chance that `happens(drawn, found)` after some draw from `total` items, with `count` of the kind."""
    alive = np.ones(1)
    for drawn in range(1, longest + 1):
        hit = np.clip((count - np.arange(drawn)) / (total - drawn + 1), 0, 1)
        alive = np.append(alive * (1 - hit), 0) + np.append(0, alive * hit)
        alive[happens(drawn, np.arange(drawn + 1))] = 0
    return 1 - alive.sum()


def test_the_evidence_is_a_ratio_of_scipys_likelihoods():
    count = np.arange(7, 60)
    expected = betabinom.logpmf(7, 30, 2, 5) - hypergeom.logpmf(7, 90, count, 30)
    assert evidence_against(count, 90, 30, 7, (2, 5)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(25))
def test_the_bounds_are_the_extremes_of_all_counts_that_are_not_ruled_out(seed):
    draws = np.random.default_rng(seed)
    total = draws.integers(0, 40, 2)
    drawn = draws.integers(0, total + 1)
    found = draws.integers(0, drawn + 1)
    prior = np.array([2, 0.5]), np.array([1, 8])
    each = np.array(list(itertools.product(*map(range, found, total - drawn + found + 1))))
    sums = each.sum(1)[evidence_against(each, total, drawn, found, prior).sum(1) < math.log(20)]
    assert bounds(plain_tally(total, drawn, found), prior) == (sums.min(), sums.max())


@pytest.mark.parametrize("count", [3, 150, 280])
def test_an_interval_is_seldom_wrong_at_any_time(count):
    drawn, found = np.tril_indices(121)
    low, high = bounds(plain_tally(300, drawn[:, None], found[:, None]), (2, 1))
    missed = np.zeros((121, 121), bool)
    missed[drawn, found] = (count < low) | (count > high)
    assert 0 < chance_of_ever(lambda drawn, found: missed[drawn, found], 300, count, 120) <= 0.05


def test_a_false_limit_is_seldom_proven_at_any_time():
    def proven(drawn, found):
        return is_at_most(np.array(50), plain_tally(1000, drawn, found), (2, 160), 0.1)

    assert 0.05 < chance_of_ever(proven, 1000, 51, 300) <= 0.1


@pytest.mark.parametrize(("errors", "fewest"), [(0, 57), (1, 102), (2, 143)])
def test_how_many_labels_prove_5_percent(errors, fewest):
    def threshold(count):
        labels = audit_of(np.zeros(count, int), np.arange(count))
        return least_probability(np.ones(count), np.arange(count) < errors, labels, 0.05, endless=True)

    assert (threshold(fewest - 1), threshold(fewest)) == (math.inf, 1)


def test_the_threshold_stops_where_the_errors_begin():
    probability = np.linspace(0, 1, 2001)
    labels = audit_of(np.zeros(2001, int), np.arange(0, 2001, 10))
    assert least_probability(probability, probability < 0.4, labels, 0.05) == pytest.approx(0.4)


@pytest.mark.slow
@pytest.mark.parametrize(("period", "looks"), [(19, [200]), (15, range(60, 301, 30))])
def test_no_threshold_is_often_proven_when_all_are_a_little_too_wrong(period, looks):
    """The worst case, since each threshold is another chance to be fooled."""
    draws = np.random.default_rng(0)
    probability = np.linspace(0, 1, 3000)
    wrong = np.arange(3000) % period == period // 2
    fooled = 0
    for _ in range(300):
        order = draws.permutation(3000)
        audits = (audit_of(np.zeros(3000, int), order[:count]) for count in looks)
        fooled += any(least_probability(probability, wrong, labels, 0.05) < math.inf for labels in audits)
    assert 0 < fooled <= 30


def test_confirming_right_answers_proves_nothing_about_the_rest():
    truth = np.zeros(1000, int)
    wrong = np.arange(1000) >= 990
    assert least_probability(np.ones(1000), wrong, audit_of(truth, np.arange(100)), 0.05) == 1
    assert least_probability(np.ones(1000), wrong, audit_of(truth, np.arange(100), range(900)), 0.05) == math.inf


def test_the_labels_that_are_said_to_be_needed_are_enough():
    truth = np.zeros(2000, int)
    wrong = np.arange(2000) == 5
    more = labels_needed(wrong, audit_of(truth, np.arange(60)), 0.05)
    wrong[60 : 60 + round(more * 1.25 / 80)] = True
    assert least_probability(np.ones(2000), wrong, audit_of(truth, np.arange(60 + more)), 0.05) == 1
    assert 40 < more < 130
    assert labels_needed(np.arange(2000) < 6, audit_of(truth, np.arange(60)), 0.05) is None


def test_only_drawn_labels_that_were_not_learnt_measure_the_accuracy():
    truth, predicted = a_site()
    assert audited_accuracy(predicted, audit_of(truth, [], range(50))) is None
    labels = audit_of(truth, np.arange(100), np.flatnonzero(predicted == truth)[-50:])
    labels.learned[:20] = True
    assert audited_accuracy(predicted, labels).estimate == (predicted == truth)[20:100].mean()
    right = (predicted == truth).mean()
    assert audited_accuracy(predicted, audit_of(truth, np.arange(600))) == (right, right, right, "audit")


def test_skipping_the_hard_images_does_not_raise_the_low_end():
    truth, predicted = a_site(accuracy=0.6)
    labels = audit_of(truth, np.arange(100))
    honest = audited_accuracy(predicted, labels)
    labels.fine[predicted != truth] = UNLABELLED
    assert audited_accuracy(predicted, labels).low == honest.low


def test_each_class_has_its_accuracy_and_its_mistakes():
    truth = np.array([0, 0, 0, 1, 1, UNKNOWN, 2])
    predicted = np.array([0, 1, 1, 1, 1, 0, 0])
    labels = audit_of(truth, np.arange(6), [6])
    table = class_accuracy(predicted, labels)
    assert table[["audited", "estimate"]].to_numpy().tolist() == [[3, 1 / 3], [2, 1]]
    assert (table["low"] < table["estimate"]).all()
    assert mistakes(predicted, labels).to_numpy().tolist() == [[0, 1, 2], [UNKNOWN, 0, 1]]


def test_counts_are_exact_once_everything_is_labelled_in_any_way():
    truth, predicted = a_site()
    camera = np.array(["north", "south", "east"])[np.arange(600) % 3]
    table = counts(predicted, audit_of(truth, np.arange(30), range(600)), 5, camera)
    for row in table.itertuples():
        assert row.low == row.estimate == row.high == (truth[camera == row.subset] == row.fine).sum()
        assert row.predicted == (predicted[camera == row.subset] == row.fine).sum()


def test_counts_undo_a_confusion_and_add_up():
    truth = np.arange(2000) % 4
    predicted = np.where(truth == 3, 0, truth)
    table = counts(predicted, audit_of(truth, np.random.default_rng(0).permutation(2000)[:300]), 4)
    assert table["predicted"].tolist() == [1000, 500, 500, 0]
    assert table["estimate"].tolist() == pytest.approx([500] * 4, abs=70)
    assert table["estimate"].sum() == pytest.approx(2000)


@pytest.mark.slow
def test_counts_hold_for_rare_classes_and_beside_picked_labels():
    truth, predicted = a_site()
    actual = np.bincount(truth)
    draws = np.random.default_rng(1)
    covered = []
    for _ in range(200):
        labels = audit_of(truth, draws.permutation(600)[:80], np.flatnonzero(truth == 3)[:40])
        table = counts(predicted, labels, 5)
        covered.append((table["low"] <= actual) & (actual <= table["high"]))
    assert np.mean(covered, 0).min() >= 0.95
    assert (table["high"] - table["low"]).max() < 150


def test_bursts_that_the_model_has_learnt_do_not_vouch_for_its_counts():
    truth = np.arange(1000) % 2
    learned = np.arange(1000) < 100
    predicted = np.where(learned, truth, 0)
    drawn = np.arange(1000) < 102
    table = counts(predicted, Labels(np.where(drawn, truth, UNLABELLED), drawn, learned), 2)
    assert table["predicted"].tolist() == [950, 50]
    assert (table["low"] <= 500).all()
    assert (table["high"] >= 500).all()
