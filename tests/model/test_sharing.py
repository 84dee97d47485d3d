"""Ranks on the CPU, which listen on the loopback address alone."""

import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import torch.distributed as dist
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fgdg.backbones import create_backbone
from fgdg.cli import main
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.feature_cache import FeatureCache
from fgdg.images.task import Task
from fgdg.images.views import Views
from fgdg.launchers import Launch
from fgdg.model import helpers, sharing
from fgdg.model.links import Link, is_run_by_rank_0, meet_others, meet_rank_0, packed
from fgdg.model.model import Model

COMMANDS = """
import json, os, sys
from fgdg.cli import main
for port, words in json.loads(sys.argv[1]):
    os.environ["MASTER_PORT"] = port
    main(words)
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def model():
    return Model(Task(["a", "b"], image_size=32), create_backbone("convnet"), "ERM").eval()


@pytest.fixture
def files(moths):
    return sorted(moths.glob("*/*/*/*"))[:40]


@pytest.fixture
def turns(monkeypatch):
    """Rank 0 is so slow that the others are always asked for two shares. Notes who did how many images."""
    seen = SimpleNamespace(own=0, others=0, before_second=lambda: None)
    feed, ask, embed = sharing._Shares._feed, sharing._ask, sharing.Work.embed
    free = threading.Event()
    free.set()

    def engaging(self, ranks, engage=sharing._Shares._engage):
        free.clear()
        seen.asked = 0
        engage(self, ranks)

    def feeding(*arguments):
        feed(*arguments)
        free.set()

    def asking(link, message):
        seen.asked += 1
        if seen.asked == 3:
            seen.before_second()
            free.set()
        answer = ask(link, message)
        seen.others += len(answer.embedded.readable) if answer else 0
        return answer

    def embedding(self, images, seeds):
        if threading.current_thread() is threading.main_thread():
            assert free.wait(300)
            seen.own += len(images)
        return embed(self, images, seeds)

    monkeypatch.setattr(sharing._Shares, "_engage", engaging)
    monkeypatch.setattr(sharing._Shares, "_feed", feeding)
    monkeypatch.setattr(sharing, "_ask", asking)
    monkeypatch.setattr(sharing.Work, "embed", embedding)
    return seen


@pytest.fixture
def in_a_thread(monkeypatch, warned):
    """Gives the function that starts a rank 1 in this process."""
    store = dist.HashStore()
    monkeypatch.setattr(helpers, "logging", SimpleNamespace(getLogger=logging.Logger, CRITICAL=logging.CRITICAL))
    monkeypatch.setattr(helpers, "launched", [])
    thread = threading.Thread(target=lambda: helpers.serve(Link(store, 1, False, True), 1), daemon=True)
    links = []

    def start():
        thread.start()
        links.append(Link(store, 1, True, True))
        helpers.launched.extend(links)

    yield start
    with suppress(RuntimeError):
        links[0].send(packed(None))
    thread.join(60)
    assert not thread.is_alive()


@given(st.integers(0, 500), st.integers(1, 9), st.integers(1, 5))
def test_shares_are_the_batches_of_one_process(count, batch_size, ranks):
    shares = list(sharing.cut(list(range(count)), batch_size, ranks))
    assert [place for share in shares for place in share] == list(range(count))
    assert all(share[0] % batch_size == 0 for share in shares)


def test_two_ranks_give_the_features_of_one(model, files, tmp_path, turns, in_a_thread, warned):
    (tmp_path / "broken.png").write_text("no image")
    Image.new("RGB", (32, 32)).save(tmp_path / "black.png")
    files = [tmp_path / "broken.png", tmp_path / "black.png", *files]
    options = {"seed": 3, "looks": (1.0, 0.5)}
    alone = model.embed(files, 2, Views(32, crop_area=0.5), store=False, **options)
    in_a_thread()
    shared = model.embed(files, 2, Views(32, crop_area=0.5), **options)
    assert torch.equal(shared.features, alone.features)
    assert (shared.problems, shared.readable.tolist()) == (alone.problems, alone.readable.tolist())
    assert turns.own > 0 and turns.others > 0 and turns.own + turns.others == len(files)
    assert "has failed" not in warned()

    # All that is readable is now in the cache, with what was doubtful about it.
    said = warned().count("black.png")
    assert torch.equal(model.embed(files, 2, Views(32, crop_area=0.5), **options).features, alone.features)
    assert turns.own + turns.others == len(files) + 1
    assert warned().count("black.png") == said + 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["error", "no files", "other precision"])
def test_rank_0_does_what_another_fails_at(model, files, turns, in_a_thread, warned, monkeypatch, fault):
    alone = model.embed(files, 2, store=False)
    move_to = sharing.Work.move_to

    def on_a_bad_machine(self, place):
        embed = self.embed
        if fault == "other precision":
            self.precision = "bf16"
        elif fault == "no files":
            self.embed = lambda images, seeds: embed([path.with_name("gone.png") for path in images], seeds)
        else:
            self.model.backbone = None
            return
        move_to(self, place)

    monkeypatch.setattr(sharing.Work, "move_to", on_a_bad_machine)
    in_a_thread()
    assert torch.equal(model.embed(files, 2).features, alone.features)
    assert turns.own == len(files)
    assert "rank 1 has failed" in warned()
    assert helpers.launched == []


def test_a_rank_ends_when_rank_0_is_lost(monkeypatch):
    monkeypatch.setattr(helpers, "logging", SimpleNamespace(getLogger=logging.Logger, CRITICAL=logging.CRITICAL))
    store = dist.HashStore()
    thread = threading.Thread(target=lambda: helpers.serve(Link(store, 1, False, True), 1), daemon=True)
    thread.start()
    Link(store, 1, True, True)
    thread.join(60)
    assert not thread.is_alive()


def test_a_rank_with_another_command_is_left_to_it():
    store = dist.HashStore()
    first, second, third = (Launch(rank, 3, "127.0.0.1", 0) for rank in range(3))
    with ThreadPoolExecutor(2) as pool:
        other = pool.submit(meet_rank_0, store, second, "predict b")
        same = pool.submit(meet_rank_0, store, third, "predict a")
        assert [link.rank for link in meet_others(store, first, "predict a")] == [2]
    assert other.result() is None and same.result() is not None
    assert not is_run_by_rank_0(store, "predict b")


@pytest.mark.parametrize("case", ["short", "in memory", "own code"])
def test_no_rank_is_started_in_vain(model, files, monkeypatch, case):
    class Own(torch.nn.Identity):
        pass

    monkeypatch.setattr(helpers, "children", lambda count: pytest.fail("a rank was started"))
    monkeypatch.setattr(sharing, "WORTH_STARTING", 600 if case == "short" else 0)
    model.devices = [torch.device("cpu")] * 2
    if case == "own code":
        model.backbone.own = Own()
    images = [torch.rand(3, 32, 32) for _ in files] if case == "in memory" else files
    assert len(model.embed(images, 2).features) == len(files)


@pytest.mark.slow
def test_a_long_pass_starts_a_rank_and_outlives_it(model, files, turns, warned, monkeypatch):
    alone = model.embed(files, 2, store=False)
    started = []
    link = helpers.Child.link
    monkeypatch.setattr(helpers.Child, "link", lambda self: started.append(self) or link(self))
    monkeypatch.setattr(sharing, "WORTH_STARTING", 0)
    turns.before_second = lambda: started[0].end()
    model.devices = [torch.device("cpu")] * 2
    torch.testing.assert_close(model.embed(files, 2).features, alone.features)
    assert turns.others > 0 and turns.own + turns.others == len(files)
    assert "rank 1 has failed" in warned()


@pytest.mark.slow
def test_under_srun_rank_0_alone_writes_and_prints(moths, turns, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit = ["fit", str(moths), "--model.backbone=convnet", "--model.pretrained=false", "--model.precision=float32"]
    fit += ["--data.image_size=32", "--data.batch_size=4", "--trainer.accelerator=cpu", "--figures.enabled=false"]
    site = ["runs/folder/version_0/best.ckpt", str(moths), "--batch_size=4", "--device=cpu"]
    commands = [fit, ["predict", *site], ["assess", *site]]

    def run(words):
        shutil.rmtree(FeatureCache().folder, ignore_errors=True)
        main(words)

    for words in commands:
        run(words)
    Path("alone").mkdir()
    for output in ("runs", "predictions.csv", "assessment"):
        shutil.move(output, "alone")

    commands.append(["predict", "absent.ckpt", str(moths)])
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in commands]
    ports = [str(listener.getsockname()[1]) for listener in listeners]
    for listener in listeners:
        listener.close()
    step = {"JOB_ID": 7, "STEP_ID": 0, "NTASKS": 2, "STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1, "PROCID": 0}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    own = {"SLURM_PROCID": "1", "XDG_CACHE_HOME": str(tmp_path / "unused"), "PYTHONPATH": os.pathsep.join(sys.path)}
    program = [sys.executable, "-c", COMMANDS, json.dumps(list(zip(ports, commands, strict=True)))]
    other = subprocess.Popen(program, env=os.environ | own, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        for port, words in zip(ports, commands[:-1], strict=False):
            monkeypatch.setenv("MASTER_PORT", port)
            turns.others = 0
            run(words)
            assert turns.others > 0, capsys.readouterr().err
        monkeypatch.setenv("MASTER_PORT", ports[-1])
        with pytest.raises(SystemExit):
            main(commands[-1])
        assert (other.communicate(timeout=60)[0], other.returncode) == (b"", 0)
    finally:
        other.kill()

    assert not list(Path("unused").rglob("*.sqlite"))
    assert [folder.name for folder in Path("runs/folder").glob("version_*")] == ["version_0"]
    torch.testing.assert_close(*(Checkpoint.read(Path(root, site[0])).weights for root in (".", "alone")))
    for name in ("predictions.csv", "assessment/to_label.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(name), pd.read_csv(f"alone/{name}"), atol=1e-4)
