import warnings
from collections.abc import Sequence
from pathlib import Path

import pytest

from fgdg import FgdgError
from fgdg.cli.training import read
from fgdg.training.recipes import CONFIGS, find_config, merge


def test_a_library_function_s_keywords_are_the_command_s_flags(monkeypatch, refused):
    seen = []

    def adapt(model, images, *, top: int = 5, link: bool = False, names: Sequence[str] = (), file: str | None = None):
        seen.append((model, images, top, link, names, file))
        raise FgdgError("far enough", "stop")

    monkeypatch.setattr("fgdg.site.adapt.adapt", adapt)
    refused("adapt", "a.ckpt", "007", "--link", "null", "--top=2", "--names", "010", "--file", "[x]", "--", "-a b")
    refused("adapt", "a.ckpt", "b", "--names", "[no, 1.10]", "--link", "no")
    assert seen == [
        ("a.ckpt", ("007", "null", "-a b"), 2, True, ["010"], "[x]"),
        ("a.ckpt", ("b",), 5, False, ["no", "1.10"], None),
    ]
    assert "--top cannot be many\n  it must be a whole number" in refused("adapt", "a", "b", "--top", "many")
    assert "unknown option --to\n" in refused("adapt", "a", "b", "--to", "2")
    assert "--top has no value" in refused("adapt", "a", "b", "--top")
    assert "adapt needs PATHS" in refused("adapt", "a")


def test_another_class_keeps_the_settings_that_it_shares():
    flags = "--config cub.yaml --model.lr 0.5 --model.hmc_weight 2 --model ERM --model HSSH --data Folder"
    with warnings.catch_warnings(record=True) as warned:
        settings = read("fit", flags.split())
    model, data = settings.arguments_of("model"), settings.arguments_of("data")
    assert (model["lr"], model["betas"], model["hmc_weight"]) == (0.5, [0.9, 0.99], 0.5)
    assert (settings.class_of("data").__name__, data["root"], data["test_crop"]) == ("Folder", "data/cub", 0.875)
    assert not warned


def test_callbacks_and_loggers_are_built_from_configs_and_flags(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "trainer:\n  logger: {class_path: CSVLogger, init_args: {save_dir: a, name: kept}}\n"
        "  callbacks: [{class_path: Timer, init_args: {interval: epoch}}]"
    )
    flags = "--trainer.logger.save_dir b --trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor val/top1"
    trainer = read("fit", ["-c", "demo", "--config", str(tmp_path / "c.yaml"), *flags.split()]).trainer
    assert (trainer["logger"].save_dir, trainer["logger"].name) == ("b", "kept")
    assert [type(callback).__name__ for callback in trainer["callbacks"]] == ["Timer", "EarlyStopping"]
    assert trainer["callbacks"][1].monitor == "val/top1"


def test_layers_add_up_and_are_left_as_they_were():
    layers = [
        {"model": {"init_args": {"dml": {"weight": 1, "margin": 2}}, "class_path": "A"}, "trainer": None},
        {"model.dml.margin": 3, "data": {"split_names": {"v1.0": "train"}}},
        {"--model.init_args.lr": 4, "model": "B"},
    ]
    before = repr(layers)
    assert merge(layers) == {
        "model": "B",
        "model.dml": {"weight": 1, "margin": 3},
        "model.lr": 4,
        "data.split_names": {"v1.0": "train"},
    }
    assert repr(layers) == before


def test_a_file_in_the_working_folder_comes_before_the_packaged_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config("cub") == find_config("cub.yaml") == CONFIGS / "cub.yaml"
    Path("cub.yaml").write_text("seed_everything: 1")
    assert find_config("cub.yaml") == Path("cub.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--model.lr abc", "--model.lr cannot be abc\n  it must be a number"),
        ("--model.lr -1", "--model.lr cannot be -1.0\n  it must be above 0"),
        ("--model.optimizer lion", "it must be one of adam, adamw, sgd"),
        ("--model.stages [5]", "stages from 1 to 4"),
        ("--model ERM --model.hmc_weight 1", "unknown option --model.hmc_weight"),
        ("--model.lrr 1 --model ERM", "unknown option --model.lrr"),
        ("--model.lr null", "--model.lr cannot be null"),
        ("--model.backbone null", "--model.backbone cannot be null"),
        ("--model FACTDML --model.dml.weight x", "--model.dml.weight cannot be x\n  it must be a number"),
        ("--model Hssh", "unknown model Hssh"),
        ("--model torch.nn.Nope", "unknown model torch.nn.Nope"),
        ("--model torch.nn.Linear", "it must be a subclass of Method"),
        ("--trainer.logger Nope", "--trainer.logger cannot be Nope"),
        ("--trainer.logger CSVLogger", "required: save_dir"),
        ("--data.batchsize 3", "unknown option --data.batchsize"),
        ("--trainer.max_epochs x", "--trainer.max_epochs cannot be x\n  it must be a whole number"),
        ("--trainer.max_epoch 3", "unknown option --trainer.max_epoch"),
        ("--trainer.precision bf16-true", "use bf16-mixed"),
        ("--trainer.precision 64", "use bf16-mixed"),
        ("--trainer.accumulate_grad_batches 0", "at least 1"),
        ("--trainer.val_check_interval 100", "val_check_interval"),
        ("--trainer.limit_train_batches 0.01", "limit_train_batches"),
        ("--seed_everything -1", "--seed_everything cannot be -1"),
        ("--seed_everything false", "--seed_everything cannot be False"),
        ("--model.backbone test_resnet --data.batch_size 1", "raise --data.batch_size"),
        ("--model.plugin true", "--config dml/plugin.yaml"),
        ("--model FACTDML --model.dml null", "--model.dml cannot be null"),
        ("--trainer.strategy fsdp", "use --trainer.strategy ddp"),
    ],
)
def test_a_wrong_flag_is_named_with_what_it_takes(refused, on_moths, flags, expected):
    assert expected in refused("fit", *on_moths, *flags.split())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"model: [\n  a: b", "mine.yaml: line 2"),
        (b"", "mine.yaml holds no settings"),
        ("# caf\u00e9\nseed_everything: 1".encode("cp1252"), "saved as UTF-8"),
        (b"model:\n  init_args:\n    lrr: 1", "unknown option --model.lrr"),
        (b"config_format: 99", "upgrade fgdg"),
        ("data:\r\n  batch_size: 0\r\n".encode("utf-8-sig"), "--data.batch_size cannot be 0"),
    ],
)
def test_a_config_is_read_as_saved_or_its_fault_is_named(refused, on_moths, content, expected):
    Path("mine.yaml").write_bytes(content)
    assert expected in refused("fit", *on_moths, "--config", "mine.yaml")
