import json

import pytest

import fgdg
from fgdg.cli import main
from fgdg.data import Needs
from fgdg.extensions import is_stock
from fgdg.formats.earlier_runs import CHANGES, needs_then, spelt_out
from fgdg.methods import ERM, Method
from fgdg.training.defaults import defaults
from fgdg.training.recipes import Config

FLAGS = {"config": "folder.yaml", "model.backbone": "convnet", "model.lr": 0.003, "figures.enabled": False}
FLAGS |= {"data.image_size": 16, "data.batch_size": 12, "data.num_workers": 0, "trainer.max_epochs": 1}


class Nothing(ERM):
    own_needs = Needs(batches="per_domain", images_per_class=2)


NOTHING = f"{__name__}.Nothing"


def asked(moths, methods, **flags):
    return {"flags": FLAGS | {"data.root": str(moths)} | flags, "methods": methods, "tasks": ["woodcut"]}


def planned(*arguments, only=None, **flags):
    return fgdg.sweep(asked(*arguments, **flags), only=only, dry_run=True).total


@pytest.mark.slow
def test_erm_is_added_once_for_each_kind_of_batch_that_only_a_method_asks_for(moths):
    methods = ["ERM", "IRM", "VREx", "HSSH", "FACTDML"]
    assert planned(moths, methods) == 7
    assert planned(moths, methods, only=["ERM", "IRM"]) == 3
    assert planned(moths, methods, **{"data.batches": "per_domain", "data.images_per_class": 2}) == 5
    assert planned(moths, methods[1:]) == 4
    overruled = fgdg.sweep(asked(moths, methods[:2]), overrides={"data.batches": "mixed"}, dry_run=True).commands
    assert ["--data.batches=per_domain" in line for line in overruled] == [False, False, True]


@pytest.mark.slow
def test_a_method_that_does_nothing_has_a_difference_of_exactly_0(moths, tmp_path, monkeypatch):
    def run_here(jobs, folder, slots, on_finish):
        for job in jobs:
            main(["fit", *job.arguments(), f"--trainer.default_root_dir={folder / job.folder}"])

    monkeypatch.setattr("fgdg.sweeps.launching.run_jobs", run_here)
    methods = {"ERM": {"model": "ERM"}, "Nothing": {"model": NOTHING}, "Faster": {"model": NOTHING, "model.lr": 0.01}}
    runs = fgdg.sweep(asked(moths, methods), output=tmp_path).runs
    plain, nothing, _, matched = (fgdg.load_model(run.folder / "best.ckpt").head.weight for run in runs.values())
    assert nothing.equal(matched) and not nothing.equal(plain)
    report = fgdg.report(tmp_path)
    row = report.frame.set_index("method").loc["Nothing"]
    assert row["baseline"] == "ERM (per-domain batches and 2 images a class)"
    assert (row["Avg diff"], row["Avg diff low"], row["Avg diff high"]) == (0, 0, 0)
    assert f"Faster also differs from {row['baseline']} in model.lr." in report.text()
    assert "Nothing also differs" not in report.text()

    *_, added = runs.values()
    (added.folder / "results.json").unlink()
    report = fgdg.report(tmp_path)
    assert report.frame["Avg diff"].isna().all()
    assert "Nothing has no Δ, since ERM had other batches" in report.text()


def test_the_record_of_earlier_runs_agrees_with_the_methods():
    for name, changes in CHANGES.items():
        now = defaults(Method.registry[name])
        assert [now[change.argument] for change in changes] == [change.now for change in changes]
    for name, method in Method.registry.items():
        assert not is_stock(method) or needs_then(name, {}) == method.own_needs.makeup, name


def report_of(trained, folder, *runs):
    for place, (method, seed, arguments) in enumerate(runs):
        content = trained.results | {"method": method, "seed": seed}
        content["settings"] = content["settings"] | {"model": {"name": method, "arguments": arguments}}
        (folder / str(place)).mkdir()
        (folder / str(place) / "results.json").write_text(json.dumps(content))
    return fgdg.report(folder)


@pytest.mark.parametrize("method", ["CORAL", "mine.Subclass"])
def test_runs_from_before_a_default_changed_keep_a_row_of_their_own(trained, tmp_path, method):
    report = report_of(trained, tmp_path, (method, 0, {}), (method, 1, {"domains_apart": True}))
    assert report.frame["Avg n"].tolist() == [1, 1]


def test_a_baseline_from_before_tune_existed_is_said_to_differ_in_it(trained, tmp_path):
    assert "in model.tune." in report_of(trained, tmp_path, ("ERM", 0, {}), ("HSSH", 0, {"tune": "lora"})).text()


def test_a_ledger_s_run_that_had_a_share_is_found_by_that_share():
    now = spelt_out({"model": "IRM", "model.irm_steps": "500", "model.irm_start": "0.0999"}, stored=False)
    assert now == spelt_out({"model": "IRM", "model.irm_start": "0.0999"}, stored=True)


@pytest.mark.parametrize(("version", "apart"), [(1, False), (2, None)])
def test_a_saved_config_from_before_then_repeats_its_run(tmp_path, version, apart):
    content = {"config_format": version, "model": {"class_path": "CORAL", "init_args": {"lr": 0.1}}}
    (tmp_path / "config.yaml").write_text(json.dumps(content))
    assert Config(tmp_path / "config.yaml")["model"]["init_args"].get("domains_apart") is apart
