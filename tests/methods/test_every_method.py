"""What holds for every method in the registry, so a new one is tested without an edit here."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fgdg
from fgdg.methods import Method

METHODS = sorted(name for name, method in Method.registry.items() if method.__module__.startswith("fgdg."))


@pytest.mark.parametrize("backbone", ["vmamba_mini", "test_resnet"])
@pytest.mark.parametrize("name", METHODS)
def test_trains_through_the_command_line(fgdg_run, on_moths, name, backbone):
    run = fgdg_run("fit", *on_moths, "--model", name, "--model.backbone", backbone)
    assert (run.results["method"], run.results["backbone"]) == (name, backbone)
    assert run.results["targets"]["woodcut"]["n"] == 24

    events = EventAccumulator(str(run.folder)).Reload()
    losses = {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"] if tag.startswith("loss/")}
    terms = [value for tag, value in losses.items() if tag.endswith("_epoch") and "total" not in tag]
    assert losses["loss/total_epoch"] == pytest.approx(sum(terms), rel=1e-4)

    checkpoint = torch.load(run.best, weights_only=True)
    assert checkpoint["global_step"] == 2
    model = fgdg.load_model(run.best)
    torch.testing.assert_close(model.state_dict(), checkpoint["state_dict"], rtol=0, atol=0)
    # The optimiser holds a moment for a parameter only if it had a gradient. DDP refuses the others.
    assert len(checkpoint["optimizer_states"][0]["state"]) == sum(p.requires_grad for p in model.parameters())
