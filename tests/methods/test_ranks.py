"""Two gloo ranks on the CPU. Every launch has a timeout, because a rank that skips a collective hangs the other."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from tests.methods import rank_program

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it ends groups of processes")

# These draw nothing for each rank alone, as dropout does, and no BatchNorm of theirs sees one rank's rows alone.
GLOBAL_BATCH = ["ERM", "HSSH", "FACTDML", "CORAL", "DANN", "EISNet", "GroupDRO", "JiGen", "MIRO", "MixStyle", "Mixup"]
GLOBAL_BATCH += [
    "IRM",
    "VREx",
    "MMD",
    "Fish",
    "Fishr",
    "SelfReg",
    "EQRM",
    "RSC",
    "SAGM",
    "MLDG",
    "RIDG",
    "SagNet",
    "SDViT",
    "Adversary",
    "Adversary+add-ons",
    "InnerLoop",
]
GLOBAL_BATCH += ["CCSA", "MMDAAE", "CrossGrad", "DDAIG", "ATSRL", "MetaReg", "EpiFCR", "CSD", "InfoDrop"]
GLOBAL_BATCH += ["MASF", "MDGH", "AlternatingDANN", "CDANN", "HSSH+lora", "FACTDML+lora", "HSSH+blocks"]


pytestmark = pytest.mark.slow


def launch(*commands):
    """Run Python commands side by side, each a list of words and its own variables, and give what each printed."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    shared = os.environ | {"OMP_NUM_THREADS": "1"}
    started = [
        subprocess.Popen([sys.executable, *map(str, words)], env=shared | own, cwd=Path(__file__).parents[2], **options)
        for words, own in commands
    ]
    try:
        outputs = [process.communicate(timeout=540)[0] for process in started]
    finally:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
    assert not any(process.returncode for process in started), "\n".join(outputs)
    return outputs


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    """What both ranks of `rank_program.py` ended a job with."""
    folder = tmp_path_factory.mktemp("ranks")
    words = "-W", "ignore", "-m", rank_program.__name__, folder
    launch(*((words, {"NODE_RANK": str(rank), "LOCAL_RANK": "0"}) for rank in (0, 1)))

    def results(job):
        both = [torch.load(folder / f"{job}_{rank}.pt") for rank in (0, 1)]
        assert not (errors := [result for result in both if isinstance(result, str)]), "\n".join(errors)
        return both

    return results


@pytest.mark.parametrize("job", rank_program.JOBS)
def test_both_ranks_end_alike(two_ranks, job):
    first, second = two_ranks(job)
    assert first["head.weight"].any()
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("job", GLOBAL_BATCH)
def test_two_ranks_change_the_weights_as_one_does_with_twice_the_batch(two_ranks, job):
    expected = rank_program.three_steps(job)
    assert expected["head.weight"].abs().max() > 1e-4
    torch.testing.assert_close(two_ranks(job)[0], expected, rtol=1e-4, atol=1e-6)


def test_two_devices_print_once_and_score_as_one_does(moths, on_moths, fgdg_run, tmp_path):
    """With BatchNorm, whose running statistics differ between ranks until DDP sends those of rank 0."""
    root, runs = shutil.copytree(moths, tmp_path / "moths"), tmp_path / "runs"
    next(root.glob("woodcut/*/*/001.png")).unlink()  # So that no batch size divides the target.
    odd_target = [*on_moths, "--data.root", root, "--data.batch_size", 4]
    flags = "--model.backbone", "test_resnet", "--model.activation_checkpointing", "true", "--trainer.devices", 2
    (output,) = launch((["-m", "fgdg", "fit", *odd_target, *flags, "--trainer.default_root_dir", runs], {}))
    assert output.count("woodcut (target)") == output.count("epoch 1/1") == 1
    (folder,) = runs.iterdir()
    results = json.loads((folder / "results.json").read_text())
    assert (results["targets"]["woodcut"]["n"], results["val"]["n"]) == (23, 9)
    assert results["settings"]["trainer"]["devices"] == 2
    assert fgdg_run("test", "--ckpt_path", folder / "best.ckpt").results["targets"] == results["targets"]
    alone = fgdg_run("validate", "--ckpt_path", folder / "best.ckpt").results
    assert alone["val"]["domains"] == results["val"]["domains"]
