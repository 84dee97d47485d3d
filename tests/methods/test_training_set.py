import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from fgdg.data import Folder
from fgdg.errors import FgdgError
from fgdg.methods import MDGH, MMLD
from fgdg.methods.base.training_set import TrainingSet
from tests.methods.support import batch_of, build, fit, trainer_with


@pytest.mark.slow
def test_it_holds_a_data_module_s_training_images_and_no_others(moths):
    data = Folder(root=moths, targets=["woodcut"], image_size=16, batch_size=4, num_workers=0, jitter=0.4)
    model = build(MDGH, task=data.task)
    trainer_with(max_steps=1, limit_val_batches=0).fit(model, datamodule=data)
    images, rows = TrainingSet(model), data.rows[data.rows["split"] == "train"]
    plain = torch.cat([batch.images for batch in data.loader(rows)])
    assert [data.task.classes[label] for label in images.fine] == rows["label"].tolist()
    assert [data.task.sources[number] for number in images.domain] == rows["domain"].tolist()
    assert torch.equal(images.describe(lambda batch: batch.flatten(1)), plain.flatten(1))

    batch = next(iter(data.train_dataloader()))
    places = images.places(batch)
    assert torch.equal(images.ids[places], batch.ids) and torch.equal(images.images(places), plain[places])
    assert not torch.equal(images.images(places, augmented=True), images.images(places, augmented=True))
    assert len(model.table) == len(rows) and not hasattr(model, "training_set")


def test_its_augmented_views_get_what_was_left_to_the_device(moths):
    data = Folder(root=moths, image_size=16, batch_size=4, num_workers=0, jitter=0.4, augment_on_device=True)
    data = data.replaced(crop_area=1.0, flip=False)
    model, views = build(MDGH, task=data.task), []
    model.after_step = lambda _: views.extend(
        model.training_set.images(torch.arange(4), each) for each in (False, True)
    )
    trainer_with(max_steps=1, limit_val_batches=0).fit(model, datamodule=data)
    assert (views[0] - views[1]).abs().mean() > 0.03


def test_a_run_that_is_resumed_with_fewer_images_makes_a_new_table(tmp_path):
    fit(build(MMLD), [batch_of()]).save_checkpoint(tmp_path / "last.ckpt", weights_only=False)
    fit(model := build(MMLD), [batch_of([0] * 7)], ckpt_path=tmp_path / "last.ckpt", max_epochs=2)
    assert len(model.table) == 7


def test_a_loader_that_does_not_number_its_images_is_refused():
    images, fine, *_ = batch_of()
    with pytest.raises(FgdgError, match="does not say which is which"):
        trainer_with().fit(build(MMLD), DataLoader(TensorDataset(images, fine), 3))


def test_an_image_that_is_lost_during_a_run_keeps_its_place(place_images, tmp_path):
    place_images(tmp_path, [f"{name}/{number}.png" for name in "ab" for number in range(4)])
    data = Folder(tmp_path, image_size=16, batch_size=4, num_workers=0, selection="last", unreadable="skip")
    model = build(MMLD, task=data.task)
    trainer_with(max_steps=1).fit(model, datamodule=data)
    images = TrainingSet(model)
    before = images.describe(lambda batch: batch.flatten(1))
    (tmp_path / data.rows["path"].iloc[2]).unlink()
    after = images.describe(lambda batch: batch.flatten(1))
    assert (after == before).all(1).tolist() == [place != 2 for place in range(8)]
