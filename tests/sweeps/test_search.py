import json
import math

import pytest
from scipy import stats

from fgdg.errors import FgdgError
from fgdg.sweeps import preflight
from fgdg.sweeps.jobs import lay_out
from fgdg.sweeps.search import Uniform, draw_value
from fgdg.sweeps.sweep_file import read_overrides, read_sweep

SEARCH = {
    "flags": {"model.lr": 5e-5},
    "search": {"model.lr": "10^U(-5, -3.5)", "data.batch_size": "int(2^U(3, 5.5))"},
    "methods": {"A": {}, "B": {"data.batch_size": 8, "search": {"model.w": [0, 0.5]}}},
    "tasks": ["x", "y"],
    "seeds": [0, 1],
    "draws": 3,
}


def jobs_of(content, overrides=None):
    return lay_out(read_sweep(content), read_overrides(overrides or {}), preflight.roles)


def draws(distribution):
    return [draw_value(distribution, "name", seed, draw) for seed in range(20) for draw in range(100)]


def test_values_follow_their_distribution():
    exponents = [math.log10(float(text)) for text in draws(Uniform.parse("10^U(-5, −3.5)"))]
    assert stats.kstest(exponents, stats.uniform(-5, 1.5).cdf).pvalue > 0.01
    assert stats.kstest(list(map(float, draws(Uniform.parse("U(.9,.99)")))), stats.uniform(0.9, 0.09).cdf).pvalue > 0.01
    assert set(map(int, draws(Uniform.parse("int(2**U(3, 5.5))")))) == set(range(8, 46))
    chosen = draws(["a", "b", "c"])
    assert stats.chisquare([chosen.count(value) for value in "abc"]).pvalue > 0.01


def test_a_draw_never_changes():
    """A sweep that is resumed under another Python must meet the values that it began with."""
    assert draw_value(Uniform.parse("10^U(-5, -3.5)"), "model.lr", 0, 1) == "8.465e-05"


def test_draw_0_is_as_given_and_the_others_are_new_for_each_seed():
    jobs = jobs_of(SEARCH)
    assert len({job.folder for job in jobs}) == 2 * 2 * 2 * 3
    rates = {(job.seed, job.draw, job.flags["model.lr"]) for job in jobs}
    assert len(rates) == 2 * 3, "every method and task meets the same values"
    assert {rate for _, draw, rate in rates if draw == 0} == {"5e-05"}
    assert len({rate for _, draw, rate in rates if draw}) == 4
    assert {job.flags["data.batch_size"] for job in jobs if job.method == "B"} == {"8"}
    assert {job.method for job in jobs if "model.w" in job.flags} == {"B"}
    assert all(job in jobs_of(SEARCH | {"draws": 5, "seeds": [2, 1, 0]}) for job in jobs)


def test_an_override_fixes_a_setting_or_replaces_its_distribution():
    jobs = jobs_of(SEARCH, {"model.lr": 1, "data.batch_size": "int(U(100, 200))"})
    assert {job.flags["model.lr"] for job in jobs} == {"1"}
    assert all(100 <= int(job.flags["data.batch_size"]) < 200 for job in jobs if job.draw)


@pytest.mark.parametrize("text", ["U(2, 1)", "10^U(1, 999)", "N(0, 1)", "0.1", "int(U(0, 1)"])
def test_a_mistyped_distribution_is_refused(text):
    with pytest.raises(FgdgError, match=r"10\^U\(-5, -3.5\)"):
        read_sweep({"methods": ["A"], "search": {"model.lr": text}})


@pytest.mark.slow
def test_four_domains_take_ten_runs_a_draw():
    content = {"flags": {"config": "pacs.yaml"}, "methods": ["ERM"], "tasks": "every domain"}
    jobs = jobs_of(content | {"select_by": "leave_one_domain_out"})
    domains = ["art_painting", "cartoon", "photo", "sketch"]
    assert [job.task for job in jobs if not job.validates] == domains
    assert len(jobs) == 10
    served = [pair for job in jobs for pair in job.validates.items()]
    assert sorted(served) == [(target, held) for target in domains for held in domains if held != target]
    for job in jobs:
        for pair in job.validates.items():
            assert json.loads(job.flags["data.sources"]) == [name for name in domains if name not in pair]
            assert json.loads(job.flags["data.targets"]) == sorted(pair)
    assert preflight.roles(jobs[-1]) == (domains[:2], domains[2:])


def test_the_check_before_a_sweep_meets_each_searched_flag_as_given_and_as_drawn(monkeypatch):
    parsed = []
    monkeypatch.setattr(preflight, "_data", parsed.append)
    preflight.check_jobs(jobs_of(SEARCH), with_data=False)
    met = [(job.method, job.task, job.draw) for job in parsed]
    assert met == [("A", "x", 1), ("B", "x", 1), ("A", "y", 1), ("A", "x", 0)]


def test_listed_domains_need_no_data():
    flags = {"data": "Folder", "data.root": "absent", "data.sources": ["a", "010", "c d"]}
    jobs = jobs_of({"flags": flags, "methods": ["ERM"], "tasks": "every domain", "select_by": "leave_one_domain_out"})
    assert [job.task for job in jobs[:3]] == flags["data.sources"]
    assert [job.flags["data.sources"] for job in jobs[2:]] == ['["a", "010"]', '["c d"]', '["010"]', '["a"]']


def test_one_source_cannot_be_left_out():
    content = {"flags": {"config": "pacs.yaml"}, "methods": ["ERM"], "tasks": "every domain"}
    with pytest.raises(FgdgError, match="task photo has only the source sketch"):
        jobs_of(content | {"select_by": ["leave_one_domain_out"]}, {"data.sources": ["photo", "sketch"]})


@pytest.mark.parametrize(
    "size", [{"grid": {f"model.{n}": range(10) for n in range(12)}}, {"search": {"model.lr": [1]}, "draws": 10**9}]
)
def test_too_many_runs_are_refused_before_they_are_laid_out(size):
    with pytest.raises(FgdgError, match="more than the 50,000 runs"):
        jobs_of({"methods": ["A"], **size})
