"""What holds for every method in the registry, so a new one is tested without an edit here."""

import pytest
import torch
from lightning.pytorch import Callback

import fgdg
from tests.methods.support import METHODS, SaveEpochs, batch_of, batches_for, build, fit


class Trained(Callback):
    """The names of the weights that ever had a gradient when their optimiser stepped."""

    def __init__(self):
        self.names = set()

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        self.names |= {name for name, weight in pl_module.named_parameters() if weight.grad is not None}


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_trains_with_the_plug_in_resumes_exactly_and_predicts(name, tmp_path):
    """With accumulation, clipping and a schedule. Resuming fails for any state that is not saved."""

    def run(seed, *callbacks, **options):
        model = build(METHODS[name], seed, lr=1e-3, schedule="cosine", plugin={})
        before = torch.get_rng_state()
        options |= {"max_epochs": 2, "accumulate_grad_batches": 2, "gradient_clip_val": 10}
        trainer = fit(model, batches_for(model, 3), *callbacks, **options)
        assert torch.equal(torch.get_rng_state(), before)
        assert (trainer.global_step, model.progress) == (4, 1)
        return model, trainer.callback_metrics

    trained = Trained()
    model, logged = run(0, SaveEpochs(tmp_path), trained)
    assert {key.partition(".")[0] for key in trained.names} >= {"metric"}
    assert logged["loss/dml_epoch"] > 0 and logged["dml/positive_pairs_epoch"] > 0
    if not hasattr(model, "updates"):  # DDP refuses a weight that gets no gradient in one backward pass.
        assert trained.names == {key for key, weight in model.named_parameters() if weight.requires_grad}
    assert not torch.equal(model.head.weight, build(METHODS[name]).head.weight)

    resumed, _ = run(1, ckpt_path=tmp_path / "0.ckpt")
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)

    images = batch_of().images
    probabilities = fgdg.load_model(tmp_path / "1.ckpt").probabilities(images)
    assert probabilities.shape == (9, 5)
    torch.testing.assert_close(probabilities, model.probabilities(images), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_steps_in_bfloat16_with_batch_norm_and_activation_checkpointing(name):
    backbone = {} if METHODS[name].own_needs.tokens else {"backbone": "test_resnet"}
    model = build(METHODS[name], activation_checkpointing=True, **backbone)
    first = [weight.clone() for weight in model.parameters()]
    logged = fit(model, batches_for(model, 2, ranks=2), precision="bf16-mixed").callback_metrics
    terms = {key: value for key, value in logged.items() if key.startswith("loss/") and key.endswith("_step")}
    assert terms.pop("loss/total_step").isfinite() and terms
    assert all(value.isfinite().all() for value in model.state_dict().values())
    assert not all(map(torch.equal, first, model.parameters()))
