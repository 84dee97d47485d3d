"""Every row of both papers' packaged tables takes a step with its own settings, on a tiny backbone and the moths."""

import inspect
import warnings

import pytest
import torch
import yaml

from fgdg.cli.training import read
from fgdg.data import DomainData, Folder
from fgdg.sweeps.jobs import lay_out
from fgdg.sweeps.preflight import roles
from fgdg.sweeps.sweep_file import Layer, read_sweep
from fgdg.training.recipes import CONFIGS
from tests.methods.support import backbone_for, trainer_with

TABLES = sorted(path.name for path in (CONFIGS / "sweeps").glob("*_table*.yaml") if "birds" not in path.name)
SHARED = inspect.signature(DomainData).parameters.keys()


def distinct_rows():
    """Rows that differ only in their benchmark's images are the same step here."""
    rows = {}
    for table in TABLES:
        jobs = lay_out(read_sweep(table), Layer(), roles)
        recipe = yaml.safe_load(jobs[0].configs[0].read_bytes())
        for job in jobs:
            own = {flag: value for flag, value in job.flags.items() if flag not in ("data.sources", "data.targets")}
            key = repr((recipe["model"], job.configs[1:], own))
            rows.setdefault(key, pytest.param(job, id=f"{table.removesuffix('.yaml')}: {job.method}"))
    return list(rows.values())


@pytest.mark.slow
@pytest.mark.parametrize("job", distinct_rows())
def test_a_row_takes_a_step(job, moths):
    settings = read("fit", job.arguments())
    given = {name: value for name, value in settings.arguments_of("data").items() if name in SHARED}
    domains = {"sources": ["poster"] if given["sources"] else None, "targets": ["woodcut"]}  # HSSH's tasks name one.
    small = {"root": moths, "image_size": 32, "batch_size": 6, "num_workers": 0, "verify": False}
    data, method = Folder(**given | domains | small), settings.class_of("model")
    tiny = {"task": data.task, "backbone": backbone_for(method), "warmup": 0}  # A warm-up's first rate is 0.
    model = method.for_weights(**settings.arguments_of("model") | tiny)
    before = [weight.clone() for weight in model.parameters()]
    trainer = trainer_with(max_steps=1, limit_val_batches=0, gradient_clip_val=settings.trainer["gradient_clip_val"])
    with warnings.catch_warnings(action="ignore"):
        trainer.fit(model, datamodule=data)
    assert trainer.global_step == 1 and trainer.callback_metrics["loss/total_step"].isfinite()
    assert not all(map(torch.equal, before, model.parameters()))


@pytest.mark.parametrize("table", TABLES)
def test_every_published_row_is_run(table):
    content = yaml.safe_load((CONFIGS / "sweeps" / table).read_bytes())
    (published,) = content["published"].values()
    names = {name.removesuffix(" (saw unlabelled targets)").replace("DeepAll", "ERM") for name in published}
    assert names - set(content["methods"]) <= {"DP-Net"}
