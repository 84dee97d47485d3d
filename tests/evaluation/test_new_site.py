"""Novelty, neighbours and the reference, each against a slow version or another library."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from fgdg.evaluation.neighbours import nearest, same_rows, typical_rows
from fgdg.evaluation.novelty import Novelty
from fgdg.formats.reference import Reference


def test_novelty_is_the_cosine_distance_after_whitening():
    fine, mixing = torch.arange(90) % 3, torch.randn(6, 6)
    features, new = (3 * torch.randn(3, 6)[fine] + torch.randn(90, 6)) @ mixing, torch.randn(20, 6) @ mixing
    means = np.stack([features[fine == each].mean(0).numpy() for each in range(3)])
    within = np.cov((features.numpy() - means[fine]).T, bias=True)
    values, vectors = np.linalg.eigh(within + np.trace(within) / 6 * np.eye(6))
    whitened = [(points - means.mean(0)) @ vectors / np.sqrt(values) for points in (new.numpy(), means[:2])]
    found = Novelty(features, fine, torch.tensor([True, True, False]))(new)
    assert found.tolist() == pytest.approx(cdist(*whitened, "cosine").min(1), abs=1e-4)


def test_neighbours_are_scipys_and_never_of_the_same_group():
    queries, bank, groups = torch.randn(12, 5), torch.randn(40, 5), (torch.arange(12) % 4, torch.arange(40) % 4)
    distances = cdist(queries, bank, "cosine") + 9 * (groups[0][:, None] == groups[1]).numpy()
    assert nearest(queries, bank, 3, groups).tolist() == distances.argsort(1)[:, :3].tolist()


def test_an_image_is_known_again_in_half_precision():
    bank = 50 + torch.randn(40, 16)
    queries = torch.cat([bank[[7, 3]].half().float(), bank[:1] + 0.5])
    assert same_rows(queries, bank).tolist() == [7, 3, -1]
    assert same_rows(1.0015 * queries, bank).tolist() == [7, 3, -1]  # As far as int16 moves them.
    assert same_rows(queries, bank[:0]).tolist() == [-1] * 3


def test_typical_rows_are_one_of_each_cluster_and_the_largest_first():
    cluster = torch.tensor([0] * 5 + [1] * 30 + [2] * 12)
    assert cluster[typical_rows(torch.eye(3)[cluster] + 0.02 * torch.randn(47, 3), 3)].tolist() == [1, 2, 0]
    assert len(typical_rows(torch.eye(3)[cluster], 10)) == 3


def test_a_reference_is_bounded_and_keeps_the_rare_classes():
    fine = torch.cat([torch.zeros(20_000), torch.arange(1, 50)]).long()
    features, held_out = torch.stack([fine, torch.arange(len(fine)) % 1000], 1).float(), torch.arange(0, 20_000, 2)
    reference = Reference.sample(features, fine, held_out, features[held_out].repeat(1, 25))
    stored = Reference.from_dict(reference.as_dict())
    assert (len(stored.features), len(stored.logits), set(stored.fine.tolist())) == (4000, 2000, set(range(50)))
    assert stored.features[:, 0].long().equal(stored.fine)
    assert stored.logits[:, :2].equal(stored.features[:2000])
    assert stored.counts.equal(torch.bincount(fine))
