"""Tent: Wang and others, ICLR 2021, with LayerNorm and GroupNorm as in Niu and others, ICLR 2023."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from fgdg.backbones.norms import BatchNorm, batch_norms
from fgdg.errors import FgdgError, setting
from fgdg.images.views import Views
from fgdg.model.model import Model
from fgdg.model.passes import images_at_once, read_batches
from fgdg.progress import progress

_RATE = 1e-3


def minimise_entropy(model: Model, images: Sequence[Any], batch_size: int) -> int:
    """Take a step of Adam on each batch's mean entropy, for the norms' scales and shifts alone. Count the images used.

    The order is shuffled, since a batch of one class or one burst misleads both the entropy and BatchNorm. That
    normalises by each batch, and is left with the mean of the batches' statistics.
    """
    kinds = BatchNorm | nn.LayerNorm | nn.GroupNorm | nn.RMSNorm
    weights = [w for layer in model.backbone.modules() if isinstance(layer, kinds) for w in layer.parameters(False)]
    if not weights:
        raise FgdgError(
            f"Tent trains normalisation layers, and the backbone {model.backbone.name} has none",
            f"leave out {setting('method')}",
        )
    model.eval().requires_grad_(False)
    optimiser = torch.optim.Adam([weight.requires_grad_() for weight in weights], _RATE)
    norms = batch_norms(model.backbone)
    for norm in norms:
        norm.train()
    views = Views.for_task(model.task)
    at_once = batch_size if norms or model.depends_on_batch else images_at_once(model.device, views.size, batch_size)
    shuffled = [images[place] for place in np.random.default_rng(0).permutation(len(images))]
    used = 0
    with progress("adapting", len(images)) as advance, torch.enable_grad():
        for batch in read_batches(views, shuffled, batch_size):
            advance(len(batch.problems))
            count = len(batch.images)
            if count < 2:
                continue
            used += count
            for norm in norms:
                norm.momentum = count / used
            for part in batch.images.split(at_once):
                logs = (model(part.to(model.device)) / (model.temperature or 1)).log_softmax(1)
                (-(logs.exp() * logs).sum() / count).backward()
            optimiser.step()
            optimiser.zero_grad()
    model.eval()
    return used
