import numpy as np
import pytest
from scipy import stats

from fgdg.formats.results import Correct
from fgdg.reports.intervals import Column, over_seeds, over_seeds_and_images


def packed(right, domain="t"):
    """`right` is (seeds, images)."""
    digest = Correct.of([(domain, True)]).images
    paths = [f"{number:04}" for number in range(right.shape[1])]
    return [Correct.of(zip(paths, row.tolist(), strict=True))._replace(images=digest) for row in right]


def simulated(generator, seeds=3, images=150):
    """Two methods that are equally good on average, each with its own luck by seed and its own strengths by image."""
    hardness = generator.normal(0, 1, images)
    return [
        hardness + generator.normal(0, 1, images) + generator.normal(0, 0.08, (seeds, 1))
        > generator.normal(0, 0.4, (seeds, images))
        for _ in range(2)
    ]


def test_packing_keeps_each_image_in_the_order_of_the_paths():
    one = Correct.of([("b", True), ("c", False), ("a", False), *((f"d{n}", True) for n in range(8))])
    assert one.mask().tolist() == [0, 1, 0] + [1] * 8
    assert one.images != Correct.of((f"e{n}", True) for n in range(11)).images


def test_the_interval_is_that_of_a_two_way_analysis_of_variance():
    ours, theirs = simulated(np.random.default_rng(1), seeds=4, images=40)
    ours[0, :20] = True  # So that the seeds differ by more than the noise.
    d = 100 * (ours.astype(float) - theirs)
    by_seed = 40 * sum((row.mean() - d.mean()) ** 2 for row in d)
    by_image = 4 * sum((column.mean() - d.mean()) ** 2 for column in d.T)
    noise = (((d - d.mean()) ** 2).sum() - by_seed - by_image) / (3 * 39)
    seeds, images = by_seed / 3 / 160, (by_image / 39 - noise) / 160
    assert seeds > noise / 160
    freedom = (seeds + images) ** 2 / (seeds**2 / 3 + images**2 / 39)
    expected = stats.t.interval(0.95, freedom, d.mean(), (seeds + images) ** 0.5)
    assert over_seeds_and_images([Column("s", packed(ours), packed(theirs))]).interval == pytest.approx(expected)


def test_one_seed_gives_the_paired_interval_over_the_images():
    ours, theirs = simulated(np.random.default_rng(0), seeds=1)
    found = over_seeds_and_images([Column("s", packed(ours), packed(theirs))])
    assert found.basis == "images"
    assert found.interval == pytest.approx(stats.ttest_rel(100.0 * ours[0], 100.0 * theirs[0]).confidence_interval())


def test_a_column_that_is_given_twice_tells_nothing_new():
    ours, theirs = simulated(np.random.default_rng(1))
    ours[0, :60] = True
    column = Column("s", packed(ours), packed(theirs))
    assert over_seeds_and_images([column, column]).interval == pytest.approx(over_seeds_and_images([column]).interval)


@pytest.mark.slow
def test_it_covers_the_truth_where_the_seeds_alone_do_not():
    generator, covered = np.random.default_rng(0), []
    for _ in range(400):
        tasks = {name: simulated(generator) for name in "ab"}
        both = over_seeds_and_images([Column(name, *(packed(one, name) for one in two)) for name, two in tasks.items()])
        seeds = over_seeds(*(dict(enumerate(side)) for side in 100 * np.mean(list(tasks.values()), (0, 3))))
        assert both.mean == pytest.approx(seeds.mean)
        covered.append([one.interval[0] <= 0 <= one.interval[1] for one in (both, seeds)])
    with_images, without = np.mean(covered, 0)
    assert 0.93 <= with_images <= 0.98
    assert without < 0.92
