"""What holds for every method in the registry, so a new one is tested without an edit here."""

from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fgdg
from fgdg.data import Folder
from fgdg.methods import Method

METHODS = sorted(name for name, method in Method.registry.items() if method.__module__.startswith("fgdg."))


@pytest.mark.parametrize("plugin", [False, True], ids=["alone", "plugin"])
@pytest.mark.parametrize("backbone", ["vmamba_mini", "test_resnet"])
@pytest.mark.parametrize("name", METHODS)
def test_trains_through_the_command_line(fgdg_run, on_moths, choosing, name, backbone, plugin):
    overlay = ["--config", "dml/plugin.yaml"] if plugin else []
    run = fgdg_run("fit", *on_moths, *choosing(name, backbone), *overlay)
    assert (run.results["method"], run.results["backbone"]) == (name, backbone)
    assert run.results["targets"]["woodcut"]["n"] == 24

    events = EventAccumulator(str(run.folder)).Reload()
    logged = {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"] if tag.endswith("_epoch")}
    terms = [value for tag, value in logged.items() if tag.startswith("loss/") and "total" not in tag]
    assert logged["loss/total_epoch"] == pytest.approx(sum(terms), rel=1e-4)

    checkpoint = torch.load(run.best, weights_only=True)
    assert checkpoint["global_step"] == 2
    model = fgdg.load_model(run.best)
    torch.testing.assert_close(model.state_dict(), checkpoint["state_dict"], rtol=0, atol=0)
    # The optimiser holds a moment for a parameter only if it had a gradient. DDP refuses the others.
    assert len(checkpoint["optimizer_states"][0]["state"]) == sum(p.requires_grad for p in model.parameters())
    if plugin:
        assert logged["loss/dml_epoch"] > 0
        assert logged["dml/positive_pairs_epoch"] > 0
        assert model.metric.statistics.count.sum() >= 2 * 8


class SaveFirstEpoch(Callback):
    def __init__(self, file: Path):
        self.file = file

    def on_train_epoch_end(self, trainer, pl_module):
        if trainer.current_epoch == 0:
            trainer.save_checkpoint(self.file, weights_only=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", METHODS)
def test_a_resumed_run_ends_as_an_unbroken_one(moths, tmp_path, name):
    """Under mixed precision and accumulation, and with the plug-in. It fails for any state that is not saved."""
    file = tmp_path / "first.ckpt"

    def fit(seed, **options):
        torch.manual_seed(seed)
        data = Folder(root=moths, image_size=32, batch_size=6, num_workers=0, selection="last", verify=False)
        model = Method.registry[name](task=data.task, backbone="convnet", lr=1e-3, plugin={})
        model.pretrained = True  # For the methods that insist.
        trainer = Trainer(
            accelerator="cpu",
            precision="bf16-mixed",
            max_epochs=2,
            limit_train_batches=2,
            accumulate_grad_batches=2,
            callbacks=[SaveFirstEpoch(file)],
            **dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False),
        )
        trainer.fit(model, datamodule=data, **options)
        return model.state_dict()

    unbroken = fit(0)
    assert not torch.equal(unbroken["head.weight"], torch.load(file, weights_only=True)["state_dict"]["head.weight"])
    torch.testing.assert_close(fit(1, ckpt_path=file, weights_only=True), unbroken, rtol=0, atol=0)
