import numpy as np
import pytest

from fgdg import FgdgError
from fgdg.data import Needs
from fgdg.data import batching as batching_module
from fgdg.data.batching import Batching
from fgdg.data.samplers import DomainEvalSampler

DOMAINS = np.repeat([0, 1, 2], [12, 48, 180])
ROWS, LABELS = np.arange(240), np.arange(240) % 6


def steps(needs=Needs(), size=12, unlabelled=0, epoch=0, **settings):  # noqa: B008
    sampler = Batching(size, **settings).sampler(needs, ROWS, LABELS, DOMAINS, 0, unlabelled)
    sampler.set_epoch(epoch)
    draws = list(sampler)
    assert len(draws) == len(sampler)
    return [draws[start : start + sampler.draws_per_step] for start in range(0, len(draws), sampler.draws_per_step)]


def rows(*args, **settings):
    return np.array([[draw.row for draw in batch] for batch in steps(*args, **settings)])


@pytest.mark.parametrize(("settings", "each"), [({}, 4), ({"size": 14}, 4), ({"batch_size_per_domain": True}, 12)])
def test_a_method_gets_a_block_of_each_source(settings, each):
    drawn = DOMAINS[rows(Needs(batches="per_domain"), **settings)]
    assert np.array_equal(drawn, np.tile(np.repeat([0, 1, 2], each), (240 // (3 * each), 1)))


def test_a_method_that_pairs_neighbours_gets_them_shuffled():
    drawn = DOMAINS[rows(Needs(pairs_neighbours=True), batch_size_per_domain=True, size=4)]
    assert (np.sort(drawn) == np.repeat([0, 1, 2], 4)).all()
    assert (drawn[:, ::2] != drawn[:, 1::2]).mean() > 0.5


def test_single_domain_batches_follow_the_domains_sizes():
    drawn = DOMAINS[rows(Needs(batches="one_domain"), batches="partners", epoch_steps=1000)]
    assert (drawn == drawn[:, :1]).all()
    assert np.bincount(drawn[:, 0]) / 1000 == pytest.approx([0.05, 0.2, 0.75], abs=0.04)


def test_facts_epoch_walks_every_image_once_with_partners_from_uniform_domains():
    drawn = rows(batches="partners")
    assert sorted(drawn[:, ::2].ravel()) == ROWS.tolist()
    assert np.bincount(DOMAINS[drawn[:, 1::2]].ravel()) == pytest.approx([80, 80, 80], abs=20)


def test_an_epoch_of_given_steps_makes_fresh_passes():
    drawn = rows(epoch_steps=40).reshape(2, 240)
    assert (np.sort(drawn) == ROWS).all()
    assert set(drawn[0, :12]) != set(drawn[1, :12])


@pytest.mark.parametrize("needs", [Needs(), Needs(4, batches="per_domain"), Needs(2, batches="one_domain")])
@pytest.mark.parametrize("settings", [{"batches": "partners"}, {"batches": "per_domain", "unlabelled": 7}])
def test_two_ranks_draw_the_images_of_one_process(monkeypatch, needs, settings):
    whole, shares = steps(needs, 12, epoch=1, **settings), []
    assert whole != steps(needs, 12, **settings)
    monkeypatch.setattr(batching_module.ranks, "world_size", lambda: 2)
    for rank in range(2):
        monkeypatch.setattr(batching_module.ranks, "rank", lambda rank=rank: rank)
        shares.append(steps(needs, 6, epoch=1, **settings))
    assert [sorted(first + second) for first, second in zip(*shares, strict=True)] == list(map(sorted, whole))


@pytest.mark.parametrize("settings", [{"size": 2, "batches": "per_domain"}, {"size": 5, "batches": "partners"}])
def test_a_batch_size_that_cannot_hold_the_layout_is_refused(settings):
    with pytest.raises(FgdgError, match="batch_size"):
        steps(**settings)


@pytest.mark.parametrize("ranks", [1, 2, 7])
def test_single_domain_evaluation_scores_each_image_once_and_not_in_class_order(ranks):
    shares = [list(DomainEvalSampler(ROWS, DOMAINS, 16, rank, ranks)) for rank in range(ranks)]
    assert len({tuple(map(len, share)) for share in shares}) == 1
    assert all(len({DOMAINS[draw.row] for draw in batch}) == 1 for share in shares for batch in share)
    order = [draw.row for share in shares for batch in share for draw in batch if not draw.padding]
    assert sorted(order) == ROWS.tolist() != order
