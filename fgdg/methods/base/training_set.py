"""All the training images at once, for methods that cluster them or match them with each other."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgdg.data import Batch
from fgdg.data.batching import Batching
from fgdg.data.dataset import Images
from fgdg.data.loaders import Loaders
from fgdg.data.samplers import Draw
from fgdg.errors import FgdgError
from fgdg.methods.base.batches import concatenate, take
from fgdg.methods.base.method import Method
from fgdg.methods.base.scoring import rows_over
from fgdg.ops import ranks

_AT_ONCE = 32


class TrainingSet:
    """The N images behind a method's training loader, the same on every rank. Each is named by its place, 0 to N − 1.

    The loader is a data module's, or gives ready `Batch`es, which are then kept in memory.
    """

    def __init__(self, model: Method) -> None:
        loader: Any = model.trainer.train_dataloader
        self._model, self._workers = model, getattr(loader, "num_workers", 0)
        self._source: Images | Tensor
        if isinstance(source := getattr(loader, "dataset", loader), Images):
            self._source, self.ids = source, torch.from_numpy(np.flatnonzero(source.trained))
            self.fine, self.domain = source.fine[self.ids], source.domain[self.ids]
        elif isinstance(next(iter(source)), Batch):
            whole = Batch(*(ranks.gather(values.to(model.device)).cpu() for values in concatenate(list(source))))
            _, first = np.unique(whole.ids.numpy(), return_index=True)
            self._source, self.fine, _, self.domain, self.ids = take(whole, torch.from_numpy(first))
        else:
            raise FgdgError(
                f"{type(model).__name__} looks training images up again, and this loader does not say which is which",
                "give fgdg.fit your data sets, as a dict from domain names to Datasets, or use a data module",
            )

    def __len__(self) -> int:
        return len(self.ids)

    def places(self, batch: Batch) -> Tensor:
        """(B), on the CPU."""
        return torch.searchsorted(self.ids, batch.ids.cpu())

    def images(self, places: Tensor, augmented: bool = False) -> Tensor:
        """Load (B, 3, H, W) onto the method's device. torch's generator, which each step seeds, decides the views."""
        if isinstance(self._source, Tensor):
            return self._source[places].to(self._model.device)
        seeds = torch.randint(2**62, places.shape).tolist() if augmented else [None] * len(places)
        loaded: Any = self._source.collate(self._source[list(map(Draw, self.ids[places].tolist(), seeds))])
        if isinstance(loaded, FgdgError):
            raise loaded
        loaded = loaded._replace(images=loaded.images.to(self._model.device))
        if augmented and (data := getattr(self._model.trainer, "datamodule", None)):  # It may augment on the device.
            loaded = data.on_after_batch_transfer(loaded, 0)
        return loaded.images

    def describe(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """(N, D) on the CPU: what `function` makes of the plain views, in evaluation mode. The ranks share the work."""
        batches: Iterable[Batch]
        if isinstance(self._source, Tensor):
            whole = Batch(self._source, self.fine, self.fine, self.domain, self.ids)
            own = torch.arange(ranks.rank(), len(self), ranks.world_size())
            batches = (take(whole, rows) for rows in own.split(_AT_ONCE))
        else:
            batches = Loaders(self._source, Batching(_AT_ONCE), workers=self._workers).evaluation(self.ids.numpy())
        values, labels = rows_over(self._model, batches, function).compute()
        described = values.mean(0).repeat(len(self), 1)  # An image that can no longer be read must keep its place.
        described[torch.searchsorted(self.ids, labels[:, 2].contiguous())] = values
        return described


class WithTrainingSet(Method, register=False):
    """A method that has `training_set` while it trains, and keeps a row for each of its images in `table`."""

    training_set: TrainingSet
    table: Tensor = torch.empty(0, dtype=torch.long)
    """(N, ...) on the CPU, saved with the weights. It is empty until the method fills it."""

    def on_train_start(self) -> None:
        """A table is of no use to a new run, or to one that is resumed without some of its images."""
        super().on_train_start()
        self.training_set = TrainingSet(self)
        if self.global_step == 0 or len(self.table) != len(self.training_set):
            self.table = WithTrainingSet.table

    def on_train_end(self) -> None:
        """A trained model does not hold on to its data."""
        super().on_train_end()
        del self.training_set

    def get_extra_state(self) -> Tensor:
        """The table. A buffer's size would have to be known before the data is."""
        return self.table

    def set_extra_state(self, state: Tensor) -> None:
        """Take a checkpoint's table."""
        self.table = state.cpu()
