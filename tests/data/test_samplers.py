from collections import Counter

import numpy as np
import pytest

from fgdg.data.samplers import EvalSampler, TrainSampler

ROWS = np.arange(100, 203)
LABELS = np.arange(103) % 10


def batches(batch_size=8, seed=0, epoch=0, **settings):
    sampler = TrainSampler(ROWS, LABELS, batch_size, seed, **settings)
    sampler.set_epoch(epoch)
    draws = list(sampler)
    assert len(draws) == len(sampler)
    return [draws[start : start + batch_size] for start in range(0, len(draws), batch_size)]


def test_an_epoch_is_full_batches_of_distinct_rows():
    rows = [draw.row for batch in batches() for draw in batch]
    assert len(rows) == len(set(rows)) == 96
    assert set(rows) <= set(ROWS)


def test_the_seed_and_the_epoch_decide_order_and_augmentation():
    assert batches(epoch=3) == batches(epoch=3)
    for other in (batches(epoch=4), batches(epoch=3, seed=1)):
        assert [draw.row for draw in other[0]] != [draw.row for draw in batches(epoch=3)[0]]
        assert not {draw.seed for draw in other[0]} & {draw.seed for draw in batches(epoch=3)[0]}


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"images_per_class": 4}, {"strata": LABELS % 3}])
def test_ranks_share_out_the_batches_of_one_process(ranks, settings):
    shares = [batches(4, epoch=2, rank=rank, ranks=ranks, **settings) for rank in range(ranks)]
    joined = [[draw for share in step for draw in share] for step in zip(*shares, strict=True)]
    assert joined == batches(4 * ranks, epoch=2, **settings)


def test_images_of_a_class_meet_in_a_batch():
    labels = np.arange(400) % 50
    rows = [draw.row for draw in TrainSampler(np.arange(400), labels, 16, 0, images_per_class=4)]
    assert sorted(rows) == list(range(400))
    for batch in labels[rows].reshape(-1, 16):
        assert all(count % 4 == 0 for count in Counter(batch).values())


def test_fewer_rows_than_a_batch_still_fill_one():
    rows = [draw.row for draw in TrainSampler(np.arange(3), np.arange(3), 8, 0)]
    assert (len(rows), set(rows)) == (8, {0, 1, 2})


@pytest.mark.parametrize("count", [1, 2, 7, 499])
@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_each_evaluation_image_counts_once_over_ranks(count, ranks):
    rows = np.arange(count) * 2
    samplers = [EvalSampler(rows, rank, ranks) for rank in range(ranks)]
    shares = [list(sampler) for sampler in samplers]
    assert {len(share) for share in shares} == {len(samplers[0])}
    assert sorted(draw.row for share in shares for draw in share if not draw.padding) == rows.tolist()
    assert all(draw.seed is None for share in shares for draw in share)
