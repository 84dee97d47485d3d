import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from fgdg.cli import main
from fgdg.errors import FgdgError
from fgdg.formats.ledger import Ledger
from fgdg.formats.results import Results
from fgdg.reports.report import report
from fgdg.sweeps import launching, preflight
from fgdg.sweeps.jobs import lay_out
from fgdg.sweeps.sweep import sweep
from fgdg.sweeps.sweep_file import read_overrides, read_sweep

# Stands in for `fgdg fit`: it notes where and when it ran, and fails or waits if its folder's name says so.
CHILD = """
import json, os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
began = time.time()
if "bad" in folder.parts:
    sys.exit("starting\\nerror: no good\\n  do better")
if "full" in folder.parts:
    sys.exit("error: could not write last.ckpt: No space left on device")
if "silent" in folder.parts:
    sys.exit(0)
folder.mkdir(parents=True, exist_ok=True)
(folder / "pid").write_text(str(os.getpid()))
time.sleep(60 if "slow" in folder.parts else 0.3)
(folder / "version_0").mkdir()
(folder / "version_0/results.json").write_text(json.dumps({
    "format": 1, "method": "ERM", "backbone": "b", "seed": 0, "sources": ["a"], "selection": "last",
    "val": {"n": 1, "top1": 1}, "targets": {},
    "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"), "span": [began, time.time()], "args": sys.argv[2:],
}))
"""
OWN_METHOD = """
from pathlib import Path

from torch.nn.functional import cross_entropy

from fgdg import FgdgError
from fgdg.methods import Method, Step


class SweptSmoothing(Method):
    def __init__(self, smoothing: float = 0.1, **kwargs):
        super().__init__(**kwargs)
        self.smoothing = smoothing

    def step(self, batch):
        if self.current_epoch and Path("stop").exists():
            raise FgdgError("stopped")
        pooled = self.backbone(batch.images)
        loss = cross_entropy(self.head(pooled), batch.fine, label_smoothing=self.smoothing)
        return Step({"cls": loss}, pooled, batch.fine, batch.ids)
"""


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
        return str(tmp_path / "mine.yaml")

    return write


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Cheap children. It gives the results that they have left, by run folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(preflight, "check_jobs", lambda jobs, with_data: None)
    monkeypatch.setattr(
        launching, "command", lambda job, out: [sys.executable, "-S", "-c", CHILD, str(out / job.folder)]
    )
    root = tmp_path / "runs/mine"
    return lambda: {
        file.parent.parent.relative_to(root).as_posix(): json.loads(file.read_text())
        for file in root.rglob("results.json")
    }


def jobs_of(file, overrides=None):
    return lay_out(read_sweep(file), read_overrides(overrides or {}), preflight.roles)


@pytest.mark.slow
def test_a_stopped_sweep_of_one_s_own_method_ends_like_an_unbroken_one(moths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("swept_method.py").write_text(OWN_METHOD)
    flags = {"config": "folder.yaml", "model": {"backbone": "convnet", "smoothing": 0.2}, "figures.enabled": False}
    flags |= {"data": {"root": moths, "image_size": 32, "batch_size": 8, "num_workers": 0}}
    flags |= {"trainer": {"max_epochs": 2, "limit_train_batches": 2, "accelerator": "cpu"}}
    content = {"flags": flags, "methods": ["swept_method.SweptSmoothing"], "tasks": ["woodcut"]}

    # Both begin as a scheduler would begin them, from the printed commands.
    (whole,), (broken,) = (sweep(content, output=name, launch=False).commands for name in ("whole", "broken"))
    main(shlex.split(whole)[3:])
    Path("stop").touch()
    with pytest.raises(SystemExit):
        main(shlex.split(broken)[3:])
    Path("stop").unlink()
    assert "0 finished, 1 to resume" in str(sweep(content, output="broken", dry_run=True))

    result = sweep(content, output="broken", ledger="ledger.jsonl")
    ((name, run),) = result.runs.items()
    assert (name, result.commands) == ("swept_method.SweptSmoothing, woodcut, seed 0", [])
    assert "epoch 1/2" not in (run.folder.parent / "log.txt").read_text()
    ends = [torch.load(next(Path(root).rglob("last.ckpt")))["state_dict"] for root in ("broken", "whole")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)

    (entry,) = Ledger.read("ledger.jsonl").entries
    assert Results(entry.results).correct["woodcut"].mask().mean() == run["targets"]["woodcut"]["top1"]
    assert entry.results["hardware"]
    assert str(moths.parent) not in Path("ledger.jsonl").read_text()
    frames = [report(runs).frame.drop(columns="table") for runs in (result, "whole", "ledger.jsonl")]
    assert frames[0].equals(frames[1])
    assert frames[0].equals(frames[2])


def test_the_runs_are_every_combination_and_later_flags_win(written, tmp_path):
    (tmp_path / "beside.yaml").write_text("{}")
    file = written("""
        format: 1
        flags: {config: folder.yaml, model.lr: 5, data.jitter: 0.1, trainer.max_epochs: 9}
        methods:
          plain: &plain {model.warmup: 0.1, --model: ERM}
          fixed: {<<: *plain, model.init_args.lr: 7}
          own: {config: [beside.yaml], grid: {model.stages: [[1], [1, 2]]}}
        tasks:
          no: {data.targets: ["007", 2019, a b], data.jitter: 0.2}
          yes: {}
        seeds: [3, 08]
        grid: {model.lr: [1e-4, 0.010]}
    """)
    jobs = jobs_of(file, {"trainer.max_epochs": 2})
    assert len(jobs) == len({job.folder for job in jobs}) == (2 + 1 + 4) * 2 * 2
    assert jobs[0].arguments()[2:] == [
        "--model=ERM",
        "--model.lr=1e-4",
        "--data.jitter=0.2",
        "--trainer.max_epochs=2",
        '--data.targets=[007, 2019, "a b"]',
        "--model.warmup=0.1",
        "--seed_everything=3",
    ]
    assert (jobs[2].name, jobs[2].flags["model.lr"]) == ("fixed, no, seed 3", "7")
    assert jobs[-1].name == "own, yes, model.lr=0.010, model.stages=[1, 2], seed 8"
    assert jobs[-1].configs[1] == tmp_path / "beside.yaml"
    assert len(jobs_of(file, {"model.lr": 1})) == (1 + 1 + 2) * 2 * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_name_gets_a_safe_folder_of_its_own(written, encoding):
    names = ["a|b", "a&b", "a/b", "..", "C → P", "→", "$(x)", "-x"]
    jobs = jobs_of(written(f"methods: {json.dumps(names, ensure_ascii=False)}", encoding))
    assert [job.method for job in jobs] == names
    folders = {job.folder.removesuffix("/default/seed_0") for job in jobs}
    assert len(folders) == len(names)
    assert all(name.replace("-", "").isalnum() and name.isascii() and name[0] != "-" for name in folders)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "names no method"),
        ("- ERM", "the file cannot be"),
        ("format: 2\nnew: 1", "upgrade fgdg"),
        ("method: [ERM]", "no key method"),
        ("methods: [ERM", "line 1"),
        ("methods:\n  A: {}\n  A: {}", "line 3"),
        ("methods:\n  ERM:\n", "has no flags"),
        ("methods: [ERM, erm]", "share a folder"),
        ("methods: [ERM]\nseeds: [0, 0]", "each once"),
        ("methods: [ERM]\nseeds: 0-2", "whole number"),
        ("methods: [ERM]\ngrid: {model.lr: []}", "one value or more"),
        ("methods: [ERM]\ngrid: {seed_everything: [1]}", "under `seeds`"),
        ("methods: [ERM]\nflags: {config: absent.yaml}", "no config called absent.yaml"),
        ("methods: [ERM]\npublished: {X: {ERM: [1, 2, 3]}}", "a percentage or null"),
        ("methods: [ERM]\nselect_by: best", "choose from: source_val"),
        ("methods: " + "[" * 1000, "limit of 32 levels"),
        (
            "a: &a [1, 1]\n"
            + "".join(f"{'a' * n}: &{'a' * n} [{f'*{chr(97) * (n - 1)}, ' * 9}]\n" for n in range(2, 9)),
            "limit",
        ),
        ("methods: [ERM, Nope]\nflags: {config: demo.yaml}", "unknown model Nope"),
        ("methods: [ERM]\nflags: {config: demo.yaml, model.rl: 1}", "rl"),
        ("methods: [ERM]\nflags: {config: folder.yaml, data.root: absent}", "does not exist"),
        ("methods: [ERM]\ntasks: [oil]\nflags: {config: folder.yaml, data.root: MOTHS}", "unknown domain oil"),
    ],
)
def test_a_mistake_is_found_before_anything_is_written(written, refused, moths, text, expected):
    assert expected in refused("sweep", written(text.replace("MOTHS", str(moths))))
    assert not Path("runs").exists()


def test_a_dry_run_counts_and_writes_nothing(written, stand_in, capsys, refused):
    file = written("methods: [A, B, C]\ntasks: [x, y]\nseeds: [0, 1]")
    for only, count in (("[]", 12), ("A", 4), ("[A, B, y]", 4)):
        main(["sweep", file, "--dry_run", "true", "--only", only])
        assert capsys.readouterr().out.endswith(f"0 finished, 0 to resume, {count} to start\n")
    assert not Path("runs").exists()
    assert "choose from: A, B, C, x, y" in refused("sweep", file, "--only", "D")


def test_flags_on_the_command_line_stay_as_typed(written, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(preflight, "check_jobs", lambda jobs, with_data: None)
    flags = {"--data.root": "007", "--data.targets": '["08", a]', "--model.x.y": "1e-4", "--data.manifest": "a b'$c: d"}
    flags |= {"--model.lr_drops": "[0.5]", "--trainer.gradient_clip_val": "null"}
    typed = [word for pair in flags.items() for word in pair]
    main(["sweep", written("methods: [A]"), "--output", str(tmp_path), "--print_commands", "true", *typed])
    assert {f"{flag}={value}" for flag, value in flags.items()} <= set(shlex.split(capsys.readouterr().out))


def test_a_task_s_own_flag_cannot_be_overruled(written, refused):
    assert "--only" in refused("sweep", written("methods: [A]\ntasks: [x, y]"), "--data.targets", "z")


def test_a_failure_does_not_stop_the_rest(written, stand_in, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["sweep", written("methods: [bad, silent, good]")])
    assert list(stand_in()) == ["good/default/seed_0"]
    said = capsys.readouterr().err
    assert "bad, default, seed 0 failed: no good\n  do better" in said
    assert "2 of 3 runs failed" in said


def test_runs_are_spread_over_the_devices(written, stand_in, monkeypatch, refused):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    file = written("methods: [A]\nseeds: [0, 1, 2, 3]")
    for devices, expected in (("0,4", "among the 4"), ("gpu", "numbers of GPUs"), ("0,1,2", "multiple of the 2")):
        assert expected in refused("sweep", file, "--devices", devices, "--trainer.devices", 2)
    main(["sweep", file, "--devices", "0,1,2,3", "--trainer.devices", "2"])
    runs = stand_in().values()
    assert {run["gpus"] for run in runs} == {"4,5", "6,7"}
    for gpus in ("4,5", "6,7"):
        times = [moment for span in sorted(run["span"] for run in runs if run["gpus"] == gpus) for moment in span]
        assert times == sorted(times)
    assert all(run["args"] == ["--trainer.accelerator=gpu"] for run in runs)


def test_a_run_with_other_settings_is_not_taken_as_finished(written, stand_in, refused, tmp_path):
    (tmp_path / "recipe.yaml").write_text("model: {init_args: {lr: 1}}")
    file = written("methods: [A]\nflags: {config: recipe.yaml}")
    main(["sweep", file])
    done = stand_in()
    main(["sweep", file, "--data.num_workers", "3"])
    assert "--trainer.max_epochs is 2, and was not set" in refused("sweep", file, "--trainer.max_epochs", 2)
    main(["sweep", written("methods: [B]")])
    (tmp_path / "recipe.yaml").write_text("model: {init_args: {lr: 2}}")
    assert "--model.lr is 2, and was 1" in refused("sweep", written("methods: [A]\nflags: {config: recipe.yaml}"))
    assert stand_in().items() > done.items()


def test_the_add_ons_that_went_with_the_backbone_count_as_off(written, stand_in, refused):
    file = written("methods: [A]\nflags: {config: folder.yaml, model.backbone: convnet}")
    main(["sweep", file])
    done = stand_in()
    assert "is 0.25, and was 0.0" in refused("sweep", file, "--model.head_first", "0.25")
    main(["sweep", file, "--model.head_first", "0"])
    assert stand_in() == done


@pytest.mark.slow
def test_a_sweep_from_before_a_recipe_gained_a_setting_goes_on_once_told_its_old_value(tmp_path):
    options = {"output": tmp_path, "only": ["FACT", "sketch"], "seeds": [0], "launch": False}
    sweep("fact_dml_table2", **options)
    plan = json.loads((tmp_path / "sweep.json").read_text())
    begun = "FACT/sketch/seed_0"
    del plan["settings"][begun]["data.batches"]
    (tmp_path / begun / "version_0").mkdir(parents=True)
    (tmp_path / begun / "version_0/last.ckpt").touch()
    (tmp_path / "sweep.json").write_text(json.dumps(plan))
    with pytest.raises(FgdgError, match=r"data\['batches'\] is partners, and was mixed"):
        sweep("fact_dml_table2", **options)
    assert sweep("fact_dml_table2", overrides={"data.batches": "mixed"}, **options).to_resume == 1


def test_a_rate_in_another_spelling_is_the_same_setting(written, stand_in, refused):
    file = written("methods: [A]\nflags: {model.lr: 7.0e-4, trainer.limit_train_batches: 1}")
    main(["sweep", file])
    done = stand_in()
    main(["sweep", file, "--model.lr", "0.0007"])
    assert stand_in() == done
    assert "is 1.0, and was 1" in refused("sweep", file, "--trainer.limit_train_batches", "1.0")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no locks")
def test_a_run_that_outlived_its_sweep_is_not_started_twice(written, stand_in, capsys):
    file = written("methods: [A]")
    job, output = jobs_of(file)[0], Path("runs/mine")
    with launching._open_log(output / job.folder) as stream:
        assert launching._lock(stream)
        orphan = launching._start(job, output, launching.Slot([], {}), stream)
    assert launching.run_jobs([job], output, [launching.Slot([], {})], print) == []
    assert orphan.wait() == 0
    assert (output / job.folder / "pid").read_text() == str(orphan.pid)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_stopping_the_sweep_stops_its_runs(written, stand_in, refused):
    pid = Path("runs/mine/slow/default/seed_0/pid")

    def stop():
        while not (pid.exists() and pid.read_text()):
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()
    assert "was stopped" in refused("sweep", written("methods: [slow, next]"))
    assert not Path("runs/mine/next").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


def test_python_s_values_reach_the_runs_and_nothing_is_printed(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(preflight, "check_jobs", lambda jobs, with_data: None)
    content = {"methods": {"mine": {"model": Path}}, "tasks": ["03"], "grid": {"model.lr": np.array([1e-5, 0.5])}}
    overrides = {"data": {"root": Path("a b"), "flip": False}, "model.betas": (0.5, 0.9), "model.plugin": None}
    result = sweep(content, output=tmp_path, overrides=overrides | {"model.dml": {}}, seeds=range(2), launch=False)
    assert (result.total, result.to_start, result.folder, capsys.readouterr().out) == (4, 4, tmp_path, "")
    expected = ["model.lr=1e-05", 'data.targets=["03"]', "data.root=a b", "data.flip=false", "model.betas=[0.5, 0.9]"]
    expected += ["model.plugin=null", "model.dml={}", f"model={Path.__module__}.Path"]
    assert {f"--{word}" for word in expected} <= set(shlex.split(result.commands[0]))
    with pytest.raises(FgdgError, match="define the class in a file"):
        sweep(content, overrides={"model.backbone": torch.nn.Identity()})
    with pytest.raises(FgdgError, match="`jobs` cannot be 0"):
        sweep(content, jobs=0)


@pytest.mark.slow
def test_domains_that_look_like_numbers_stay_names(written, place_images, tmp_path, capsys):
    domains = ["010", "03", "1.10", "12E3", "1_000", "no"]
    place_images(
        tmp_path / "photos", [f"{domain}/{label}/{n}.png" for domain in domains for label in "ab" for n in (0, 1)]
    )
    tasks = "tasks: {03: {data.targets: [03, 1.10], data.sources: [010, 12E3, 1_000]}, no: {data.targets: no}}"
    file = written(f"flags: {{config: folder.yaml, data.root: {tmp_path / 'photos'}}}\nmethods: [ERM]\n{tasks}")
    first, second = map(preflight.roles, jobs_of(file))
    assert (first, second[1]) == ((["010", "12E3", "1_000"], ["03", "1.10"]), ["no"])
    for only in ("03", "[03]", "no"):
        main(["sweep", file, "--dry_run", "true", "--only", only])
        assert capsys.readouterr().out.startswith("1 run in")


@pytest.mark.skipif(not shutil.which("bash"), reason="it needs a POSIX shell")
def test_each_printed_line_is_one_task_of_a_job_array(written, stand_in, capsys):
    awkward = "a b'$(c)\nd"
    main(["sweep", written("methods: [A, B]\nseeds: [0, 1]"), "--print_commands", "true"])
    Path("jobs.txt").write_text(capsys.readouterr().out)
    assert len(Path("jobs.txt").read_text().splitlines()) == 4
    for task in ("1", "4"):
        script = 'sed -n "${SLURM_ARRAY_TASK_ID}p" jobs.txt | bash'
        subprocess.run(["bash", "-c", script], env={**os.environ, "SLURM_ARRAY_TASK_ID": task}, check=True)
    assert sorted(stand_in()) == ["A/default/seed_0", "B/default/seed_1"]
    (line,) = sweep({"methods": ["C"]}, output=awkward, launch=False).commands
    assert "\n" not in line
    subprocess.run(["bash"], input=line, text=True, check=True)
    assert Results.of_fit(Path(awkward, "C/default/seed_0"))


def test_no_run_starts_once_the_disk_is_full(written, stand_in, refused, monkeypatch):
    message = refused("sweep", written("methods: [A, full, B, C]"))
    assert "is full, so 3 of 4 runs are undone" in message
    assert sorted(path.name for path in Path("runs/mine").iterdir()) == ["A", "full", "sweep.json"]
    usage = shutil.disk_usage(".")._replace(free=4096)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "is full" in refused("sweep", written("methods: [A, B]"))
    assert not Path("runs/mine/B").exists()


def test_a_ledger_takes_each_finished_run_and_saves_training_it_again(stand_in):
    content = {"methods": ["A", "bad"], "flags": {"data.root": "/one/machine/pacs", "model.lr": 1}}
    with pytest.raises(FgdgError, match="1 of 2 runs failed"):
        sweep(content, output="first", ledger="ledger.jsonl")
    assert [entry.run.name for entry in Ledger.read("ledger.jsonl").entries] == ["A, default, seed 0"]
    assert "machine" not in Path("ledger.jsonl").read_text()

    content["methods"] = ["A", "B"]
    with ThreadPoolExecutor() as pool:  # Only the main thread may handle signals.
        moved = {"data.root": "/another/pacs"}
        result = pool.submit(sweep, content, output="second", ledger="ledger.jsonl", overrides=moved).result()
    assert [run.folder is None for run in result.runs.values()] == [True, False]
    assert not Path("second/A").exists()
    assert report(result, scores="source_val").frame["Avg n"].tolist() == [1, 1]
    for other in ({"model.lr": 2}, {"data.root": "/one/machine/vlcs"}):
        assert sweep(content, output="third", ledger="ledger.jsonl", overrides=other, dry_run=True).finished == 0

    sweep(content, output="first", only="A", ledger="later.jsonl")
    sweep(content, output="first", only="A", ledger="later.jsonl")
    assert len(Ledger.read("later.jsonl").entries) == 1


def test_a_ledger_gives_each_data_set_the_tables_of_its_sweep(stand_in):
    content = {"methods": ["A"], "select_by": ["source_val", "oracle"], "spread": "standard_error"}
    for output, (root, rate) in enumerate([("pacs", 1), ("vlcs", 1), ("vlcs", 2)]):
        sweep(content, output=str(output), ledger="ledger.jsonl", overrides={"data.root": root, "model.lr": rate})
    tables = report("ledger.jsonl", scores="source_val").tables
    assert [(table.runs.title, table.rule, table.spread, len(table.runs.notes)) for table in tables] == [
        (f"sweep on {root}", rule, "standard_error", older)
        for root, older in (("pacs", 0), ("vlcs", 1))
        for rule in content["select_by"]
    ]
    with pytest.raises(FgdgError, match=r"ends in \.jsonl"):
        sweep(content, ledger="ledger.json")


@pytest.mark.parametrize("line", ["<<<<<<< HEAD", '{"format":1,"sweep":"a","run":{},"settings":{},"results":{}}'])
def test_a_ledger_with_a_broken_line_is_left_as_it_is(stand_in, line):
    Path("ledger.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(FgdgError, match="line 2 of ledger"):
        sweep({"methods": ["A"]}, ledger="ledger.jsonl")
    assert Path("ledger.jsonl").read_text() == f"\n{line}\n"
