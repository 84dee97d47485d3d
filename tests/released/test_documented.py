"""A program that follows the user docs of release 0.2 finds every name, argument, flag and config that they show."""

import json
import pkgutil
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
import torch
import yaml

import fgdg
from fgdg.backbones import create_backbone
from fgdg.cli import main
from fgdg.data import Batch, Task
from fgdg.methods import FACTDML, HSSH
from tests.released import golden
from tests.released.signatures import arguments, flags, positional

DOCUMENTED = json.loads(Path(__file__).with_name("documented.json").read_text())
TASK = Task(["a", "b"], {"coarse": ["x", "y"]}, "coarse", ["p", "q"], 32)

# What the docs show in prose, tables and examples.
OF_A_MODEL = "predict probabilities task.classes task.image_size backbone head"
OF_A_METHOD = f"""
    {OF_A_MODEL} step whole_step own_needs generator uniform by_domain episode fast_weights input_gradient phases
    on_phase_start before_step after_step head_input set_head_width pool encode context_images in_context check_ranges
    progress current_phase task.sources
"""
OF_A_BACKBONE = """
    widths num_features offers.stages offers.tokens offers.text stem stage pool trace with_first_map
    transformer_blocks pool_tokens class_vectors
"""


def lacking(thing, names):
    """Those of the dotted names that it does not have. A property may need a Trainer, so it is not called."""

    def has(name):
        *owners, last = name.split(".")
        owner = reduce(getattr, owners, thing)
        return hasattr(type(owner), last) or hasattr(owner, last)

    return [name for name in names.split() if not has(name)]


def breaks(then, function):
    """How a documented call could fail, or mean something else."""
    now = arguments(function)
    for name, default in then["arguments"].items():
        if name not in now:
            yield f"{name} is gone"
        elif default not in ("required", now[name]):
            yield f"the default of {name} was {default}"
    if "positional" in then:  # All of its arguments are documented.
        if positional(function)[: len(then["positional"])] != then["positional"]:
            yield "the order has changed"
        for name in now.keys() - then["arguments"].keys():
            if now[name] == "required":
                yield f"{name} is new and required"


def test_every_documented_name_takes_its_documented_arguments():
    faults = []
    for name, then in DOCUMENTED["names"].items():
        try:
            faults += [f"{name}: {fault}" for fault in breaks(then, pkgutil.resolve_name(name))]
        except (AttributeError, ImportError):
            faults.append(f"{name} is gone")
    assert faults == ["fgdg.methods.HSSH: the default of new_style was 'rotate'"]  # The changelog has this step.


@pytest.mark.parametrize(
    "changed", [lambda a: 0, lambda a, b=2: 0, lambda b=1, a=0: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0]
)
def test_a_break_is_noticed_and_an_added_option_is_not_one(changed):
    then = {"arguments": {"a": "required", "b": "1"}, "positional": ["a", "b"]}
    assert list(breaks(then, changed))
    assert not list(breaks(then, lambda a, b=1, c=None: 0))


def test_the_commands_have_their_flags():
    missing = {command: set(then) - flags(command) for command, then in DOCUMENTED["flags"].items()}
    assert {command: gone for command, gone in missing.items() if gone} == {}


def test_fit_takes_the_flags_of_its_parts(capsys):
    words = """
        --config demo.yaml --model FACTDML --model.dml.weight 0.25 --data.augment [blur] --figures.enabled false
        --figures.images 7 --figures.stage 2 --trainer.gradient_clip_val 3 --seed_everything 5 --print_config
    """
    with pytest.raises(SystemExit) as stop:
        main(["fit", *words.split()])
    config = yaml.safe_load(capsys.readouterr().out)
    assert not stop.value.code
    assert config["model"]["init_args"]["dml"]["weight"] == 0.25
    assert config["data"]["init_args"]["augment"] == ["blur"]
    assert (config["figures"]["images"], config["trainer"]["gradient_clip_val"], config["seed_everything"]) == (7, 3, 5)


def test_the_packaged_configs_are_there():
    configs = Path(__file__).parents[2] / "configs"
    assert [name for name in DOCUMENTED["configs"] if not (configs / name).is_file()] == []


def test_methods_backbones_and_data_have_their_members(tmp_path):
    assert lacking(HSSH(task=TASK, backbone="convnet"), OF_A_METHOD) == []
    assert lacking(FACTDML(task=TASK, backbone="convnet"), "mix") == []
    assert lacking(fgdg.methods.MultiStepMethod, "parts updates") == []
    assert lacking(create_backbone("convnet"), OF_A_BACKBONE) == []
    data = fgdg.data.Demo(count=2, root=tmp_path)
    assert lacking(data, "domains build_index existing_root index.root task train_dataloader") == []


def test_a_whole_step_gives_its_terms_and_stats():
    fine = torch.tensor([0, 0, 1, 1])
    step = HSSH(task=TASK, backbone="convnet").whole_step(
        Batch(torch.rand(4, 3, 32, 32), fine, fine[:, None], fine, torch.arange(4))
    )
    assert {"cls", "hmc", "stage1/reach"} <= set(step.terms | step.stats)


def test_the_classes_that_are_shown_without_a_path_are_among_the_methods():
    found = {}
    for module in pkgutil.walk_packages(fgdg.methods.__path__, "fgdg.methods."):
        found |= vars(import_module(module.name))
    assert {"SideNetwork", "WithSideNetworks", "WithTrainingSet", "Phase"} <= set(found)
    assert list(arguments(found["Phase"]))[:3] == ["start", "fresh_optimiser", "lr_scale"]


@pytest.mark.slow
def test_what_the_functions_return_has_its_members(tmp_path, monkeypatch):
    golden.unpack("0_2", tmp_path)
    monkeypatch.chdir(tmp_path)
    run = fgdg.load_run("runs/quick")
    assert lacking(run, "results folder checkpoint model") == []
    assert lacking(run.model, OF_A_MODEL) == []
    assert lacking(fgdg.adapt(run.model, "site"), "file before after") == []
    assert lacking(fgdg.check("photos"), "refusal") == []
    assert lacking(fgdg.report("runs"), "frame save text") == []
    assert lacking(fgdg.sweep("sweep.yaml", launch=False), "folder finished total runs commands") == []
    keys = """
        format images source_val trust accuracy unreadable signals audited max_error thresholds statuses classes
        adapted_to to_label audit
    """
    assert set(keys.split()) <= set(fgdg.assess(run.model, "site"))
    (study,) = import_module("fgdg.inference").load_studies(run.checkpoint)
    assert lacking(fgdg.analysis.confusion_matrix(study), "save figure numbers") == []
