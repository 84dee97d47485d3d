import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from torchvision.transforms.v2 import functional

from fgdg.data import Datasets, device_augment
from fgdg.data.device_augment import adjust_colours, augment_batch, blur
from fgdg.images.augment import AUGMENTATIONS


def test_colours_change_as_in_torchvision():
    images, factors = torch.rand(6, 3, 9, 9), torch.rand(4, 6) + torch.tensor([[0.5], [0.5], [0.5], [-0.5]])
    images[0] = images[0, :1]
    changed = adjust_colours(images, *factors[..., None, None, None])
    for image, result, own in zip(images, changed, factors.T.tolist(), strict=True):
        for name, factor in zip(("brightness", "contrast", "saturation", "hue"), own, strict=True):
            image = getattr(functional, f"adjust_{name}")(image, factor)
        torch.testing.assert_close(result, image, atol=1e-5, rtol=0)


def test_each_image_is_blurred_as_in_torchvision():
    images, sigmas = torch.rand(2, 3, 16, 16), [0.5, 1.2]
    expected = torch.stack(
        [functional.gaussian_blur(image, 7, sigma) for image, sigma in zip(images, sigmas, strict=True)]
    )
    torch.testing.assert_close(blur(images, torch.tensor(sigmas), 3)[..., 3:-3, 3:-3], expected[..., 3:-3, 3:-3])


def test_two_ranks_augment_as_one_process_does(monkeypatch):
    images = torch.rand(8, 3, 16, 16)
    whole = augment_batch(images, 0.3, AUGMENTATIONS, 1)
    monkeypatch.setattr(device_augment.ranks, "world_size", lambda: 2)
    monkeypatch.setattr(device_augment.ranks, "rank", lambda: 1)
    torch.testing.assert_close(augment_batch(images[4:], 0.3, AUGMENTATIONS, 1), whole[4:])


def test_no_value_is_read_back_from_the_device():
    assert augment_batch(torch.empty(4, 3, 16, 16, device="meta"), 0.3, ("greyscale", "blur"), 0).is_meta


class Watcher(LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.trained, self.validated = torch.nn.Parameter(torch.zeros(1)), [], []

    def training_step(self, batch):
        self.trained.append(batch.images)
        return self.weight.sum()

    def validation_step(self, batch):
        self.validated.append(batch.images)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.filterwarnings("ignore:.*does not have many workers")
def test_only_training_batches_are_augmented_and_a_resumed_run_gets_the_same(tmp_path):
    def run(epochs, checkpoint=None):
        images = [(torch.full((3, 4 + number, 4), 0.4), number % 2) for number in range(10)]  # Copies are not split.
        settings = {"image_size": 4, "batch_size": 4, "num_workers": 0, "bursts": "off"}
        data = Datasets({"a": images}, jitter=0.3, augment_on_device=True, **settings)
        trainer, watcher = Trainer(max_epochs=epochs, barebones=True, accelerator="cpu"), Watcher()
        trainer.fit(watcher, datamodule=data, ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        return watcher

    whole = run(2)
    assert len(torch.cat(whole.trained).unique(dim=0)) == 16
    assert torch.cat(whole.validated).unique().tolist() == pytest.approx([0.4])
    run(1)
    assert torch.equal(torch.cat(run(2, tmp_path / "last.ckpt").trained), torch.cat(whole.trained[2:]))
