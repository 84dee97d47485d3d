"""Clusters, old GPUs and systems without fork, with stand-ins for them."""

import multiprocessing
import os
import subprocess
import sys

import pytest
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

import fgdg
from fgdg.cli.training import read
from fgdg.data import loaders
from fgdg.errors import at_command_line
from fgdg.formats.feature_cache import FeatureCache
from fgdg.launchers import Launch, launch
from fgdg.model.devices import choose_device
from fgdg.training import trainers

SBATCH = {"JOB_ID": 41, "JOB_NAME": "fit.sh", "NTASKS": 4, "NNODES": 1, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
SRUN = SBATCH | {"NNODES": 2, "STEP_ID": 0, "STEP_NUM_TASKS": 4, "STEP_NUM_NODES": 2, "STEP_NODELIST": "gpu[03-04]"}


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return lambda variables: os.environ.update({f"SLURM_{name}": str(value) for name, value in variables.items()})


@pytest.fixture(scope="module")
def arguments():
    return read("fit", ["--config", "demo.yaml"]).trainer


@pytest.fixture
def gpus(monkeypatch):
    """Four that torch lists. Setting `old` takes their kernels away."""
    ones, empty = torch.ones, torch.empty

    class Allocated:
        old = False

        def __init__(self, device):
            self.device = torch.device(device)

    def filled(*shape, device="cpu", **options):
        if Allocated.old and torch.device(device).type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for...")
        return ones(*shape, **options)

    def allocated(*shape, **options):
        return Allocated(options["device"]) if "cuda" in str(options.get("device")) else empty(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch, "ones", filled)
    monkeypatch.setattr(torch, "empty", allocated)
    return Allocated


@pytest.mark.parametrize(
    "variables", [SBATCH, SBATCH | {"NTASKS_PER_NODE": 4}, SRUN | {"JOB_NAME": "bash"}, SRUN | {"PTY_PORT": 1}]
)
def test_tasks_that_srun_did_not_start_are_no_ranks(slurm, arguments, variables):
    slurm(variables)
    assert launch() is None
    trainer, _ = trainers.build_trainer(arguments | {"devices": 2}, training=True)
    assert isinstance(trainer.strategy.cluster_environment, LightningEnvironment)


def test_srun_may_be_given_ntasks(slurm, arguments):
    slurm(SRUN)
    trainer, _ = trainers.build_trainer(arguments | {"devices": 2, "num_nodes": 2}, training=True)
    environment = trainer.strategy.cluster_environment
    assert isinstance(environment, SLURMEnvironment)
    environment.validate_settings(2, 2)
    with pytest.raises(fgdg.FgdgError, match="one task for each device"), trainers.short_errors(trainer):
        environment.validate_settings(4, 2)


@pytest.mark.slow
def test_fit_runs_under_sbatch(slurm, fgdg_run, on_moths):
    slurm(SBATCH)
    assert fgdg_run("fit", *on_moths, "--model.backbone", "convnet").results["settings"]["trainer"]["devices"] == 1


@pytest.mark.parametrize(
    ("hosts", "first"), [("gpu[03-05,09],big1", "gpu03"), ("a,b[1-2]", "a"), ("r[1-2]n[7,8]", "r1n7")]
)
def test_rank_0_is_on_the_first_machine_of_the_step(slurm, hosts, first):
    slurm(SRUN | {"STEP_NODELIST": hosts, "PROCID": 3})
    assert launch()[:3] == (3, 4, first)
    os.environ.update(RANK="5", WORLD_SIZE="8", MASTER_ADDR="head", MASTER_PORT="29500")
    assert launch() == Launch(5, 8, "head", 29500)


def test_each_machine_of_a_job_has_its_own_cache(slurm):
    files = [FeatureCache().file]
    for machine in range(3):
        slurm(SRUN | {"NODEID": machine})
        files.append(FeatureCache().file)
    assert files[0] == files[1] and len(set(files)) == 3


@pytest.mark.parametrize(
    ("asked", "taken"),
    [("auto", [0, 1, 2, 3]), (-1, [0, 1, 2, 3]), (2, [0, 1]), ("1", [0]), ([3, 1], [3, 1]), ("2,", [2])],
)
def test_the_quick_recipe_takes_the_gpus_that_a_trainer_would(gpus, asked, taken):
    devices = trainers.devices_of({"accelerator": "auto", "devices": asked})
    assert devices == [torch.device("cuda", index) for index in taken]


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(gpus, warned, arguments, monkeypatch):
    gpus.old = True
    assert choose_device("auto").type == "cpu"
    (line,) = warned().splitlines()
    assert "no kernel image" in line and "the CPU is used" in line
    assert trainers.devices_of({"accelerator": "auto", "devices": "auto"}) == [torch.device("cpu")]
    monkeypatch.setattr(trainers, "Trainer", lambda **given: type("Trainer", (), given | {"is_global_zero": True}))
    assert trainers.build_trainer(arguments | {"accelerator": "auto"}, training=True)[0].accelerator == "cpu"


def test_such_a_gpu_is_refused_if_it_is_asked_for(gpus, arguments):
    gpus.old = True
    with pytest.raises(fgdg.FgdgError, match=r"(?s)cannot run on cuda:1.*device='cpu'"):
        choose_device("cuda:1")
    with pytest.raises(fgdg.FgdgError, match=r"(?s)cannot run on cuda:0.*'accelerator': 'cpu'"):
        trainers.build_trainer(arguments | {"accelerator": "gpu"}, training=True)


@pytest.mark.parametrize(("start", "workers"), [("fork", 8), ("spawn", 0), ("forkserver", 0)])
def test_no_worker_runs_a_script_again_by_default(monkeypatch, start, workers):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: None)
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: [start])
    monkeypatch.setattr(loaders, "spare_cores", lambda devices: 14)
    assert loaders.default_workers(1) == workers
    with at_command_line():
        assert loaders.default_workers(1) == 8


def test_a_worker_that_runs_the_script_again_names_the_guard(tmp_path):
    script = "import fgdg, multiprocessing\n"
    script += "if __name__ != '__main__':\n    fgdg.fit('photos')\n"
    script += "multiprocessing.get_context('spawn').Process().start()\n"
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert 'put its work under `if __name__ == "__main__":`' in ended.stderr
