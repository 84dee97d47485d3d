"""A domain keeps the name of its folder on every way from the keyboard to a table, whatever YAML makes of it."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import fgdg
from fgdg.cli import main
from fgdg.cli.training import read
from fgdg.formats.yaml_text import read_value, read_yaml, write_yaml
from fgdg.sweeps.jobs import lay_out
from fgdg.sweeps.preflight import roles
from fgdg.sweeps.sweep_file import Layer, read_sweep
from fgdg.training.parser import Parser
from fgdg.training.recipes import merge

NAMES = ["+1", ".5e3", "0x1F", "010", "03", "1.10", "12E3", "1_000", "2024-01-01", "No", "null", "🦉"]
LISTED = f"[{', '.join(NAMES)}]"
BARE = st.from_regex(r"[0-9a-z][0-9eExo_.+:-]{0,3}[0-9a-z]|no|On|true|null|\.inf|[0-9]", fullmatch=True)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(BARE, min_size=1, max_size=3), st.lists(st.text(st.characters(categories="LNPSZ")), max_size=3))
@example(NAMES, ["[a]", "b: c", " d"])
def test_bare_or_quoted_names_survive_a_flag_a_config_and_a_dump(bare, quoted):
    parser = Parser()
    parser.add_argument("--data.targets", type=list[str | int] | str | None)
    listed = f"[{', '.join([*bare, *(json.dumps(name, ensure_ascii=False) for name in quoted)])}]"
    for layer in ({"data.targets": read_value("data.targets", listed)}, read_yaml(f"data:\n targets: {listed}\n")):
        config = parser.check(merge([layer]))
        assert config.data.targets == bare + quoted
    assert read_yaml(write_yaml(config.as_dict())) == {"data": {"targets": bare + quoted}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "c.yaml").write_text(f"data:\r\n  class_path: Folder\r\n  init_args: {{targets: {LISTED}}}", encoding)
    assert read("check", ["--config", str(tmp_path / "c.yaml")]).arguments_of("data")["targets"] == NAMES


def test_a_config_with_a_section_twice_is_refused(tmp_path, refused):
    (tmp_path / "c.yaml").write_text("trainer: {max_epochs: 1}\ntrainer: {devices: 1}\n")
    assert "line 2: trainer is given twice" in refused("fit", "--config", "demo.yaml", "--config", "c.yaml")


@pytest.mark.slow
def test_names_survive_a_run_its_config_its_checkpoint_and_a_sweep(tmp_path, place_images, quick, fgdg_run):
    targets = [name for name in NAMES if name[0] != "."]
    root = place_images(
        tmp_path / "d", [f"{d}/{c}/{n}.png" for d in ["8", "off", *targets] for c in "xy" for n in "12"]
    )
    flags = ["--data.root", root, "--data.sources", "[off, 8]", "--data.targets", f"[{', '.join(targets)}]"]
    run = fgdg_run("fit", "--config", "folder.yaml", *quick, "--model", "ERM", "--model.backbone", "convnet", *flags)
    assert (run.results["sources"], sorted(run.results["targets"])) == (["8", "off"], sorted(targets))
    assert fgdg.load_model(run.best).task.sources == ["8", "off"]
    saved = read("check", ["--config", str(run.folder / "config.yaml")])
    assert sorted(saved.arguments_of("data")["targets"]) == sorted(targets)
    assert sorted(fgdg_run("test", "--ckpt_path", run.best).results["targets"]) == sorted(targets)
    assert list(fgdg_run("test", "--ckpt_path", run.best, "--data.targets", "010").results["targets"]) == ["010"]

    (tmp_path / "s.yaml").write_text(
        "methods: [ERM]\ntasks: {a: {data.targets: [010, 12E3]}, 1.10: {data.targets: no}}"
    )
    jobs = lay_out(read_sweep(tmp_path / "s.yaml"), Layer(), roles)
    found = {job.task: read("check", ["--data=Folder", *job.arguments()]).arguments_of("data") for job in jobs}
    assert {task: data["targets"] for task, data in found.items()} == {"a": ["010", "12E3"], "1.10": ["no"]}


def test_explain_takes_names_as_typed(monkeypatch):
    asked = {}
    monkeypatch.setattr("fgdg.training.explain.explain", lambda *ckpts, data, **more: asked.update(data) or [])
    main(["explain", "best.ckpt", "--data.targets", LISTED])
    assert asked == {"targets": NAMES}
