import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from fgdg.errors import FgdgError
from fgdg.methods import ERM
from fgdg.methods.base.scoring import Scores
from fgdg.methods.base.swad import Valley
from tests.methods.support import SaveEpochs, States, batch_of, batches_for, build, fit, trainer_with


@pytest.mark.parametrize(
    ("losses", "window"),
    [
        ([5, 4, 3, 2], [3]),
        ([5, 1, 1.2, 1.1], [1, 2, 3]),
        ([5, 2, 3, 1, 1, 1, 1.4, 1.4], [3, 4, 5]),
        ([1, 1, 1, *[1.4] * 5, 1.3], range(9)),
        ([1, 1, 1, *[1.4] * 6, 0.5], [0, 1, 2]),
    ],
)
def test_a_loss_curve_gives_its_window(losses, window):
    valley = Valley()
    for number, loss in enumerate(losses):
        if not valley.closed:
            (mean,) = valley.add([torch.eye(10)[number]], loss)
    torch.testing.assert_close(mean, torch.eye(10)[list(window)].mean(0))


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_the_trained_weights_move_the_window_and_its_mean_is_scored(tmp_path, monkeypatch, workers):
    held_out, losses, add = batch_of(), [], Valley.add
    scripted = [3, 1, 1, 1, 9]

    def noted(valley, weights, loss):
        losses.append(loss)
        return add(valley, weights, scripted[model.current_epoch])

    monkeypatch.setattr(Valley, "add", noted)

    def run(*callbacks, **options):
        rows = TensorDataset(held_out.images, held_out.fine)
        val = DataLoader(rows, batch_size=4, num_workers=workers, persistent_workers=workers > 0)
        train = DataLoader(batches_for(model, 2, ranks=3), batch_size=None)
        trainer_with(*callbacks, max_epochs=5).fit(model, train, val, **options)

    model, seen, twin = build(ERM, average_from="swad", lr=1e-3), States(), build(ERM)
    run(seen, SaveEpochs(tmp_path))
    for step, loss in zip(range(2, 11, 2), losses, strict=True):
        twin.load_state_dict(seen.states[step])
        assert loss == pytest.approx(cross_entropy(twin(held_out.images), held_out.fine).item(), rel=1e-5)
    state = model.state_dict()
    mean = {key: torch.stack([seen.states[step][key] for step in range(3, 9)]).mean(0) for key in state}
    torch.testing.assert_close(state, mean)
    found = Scores.of(model.trainer).latest
    assert found.val["n"] == 9
    torch.testing.assert_close(found.val_outputs.logits(), model(held_out.images))

    model = build(ERM, 1, average_from="swad", lr=1e-3)
    run(ckpt_path=tmp_path / "2.ckpt")
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def test_swad_without_validation_is_refused():
    model = build(ERM, average_from="swad")
    with pytest.raises(FgdgError, match="validates nothing"):
        fit(model, batches_for(model, 1))
