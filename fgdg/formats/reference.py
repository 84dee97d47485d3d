"""The section `reference` of a checkpoint: a sample of the source images, as the model sees them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fgdg.formats.files import FORMATS, check_format

_MOST_HELD_OUT, _LEAST_HELD_OUT, _MOST_LOGITS = 2000, 400, 2**21


@dataclass(frozen=True, eq=False)
class Reference:
    """What new images are compared with. It holds no pixels and no file names.

    Args:
        features: (M, D). The first H are a random sample of held-out images, and the rest even out the classes.
        fine: (M), their classes.
        groups: (M). Images of one group, such as a burst, do not count as each other's neighbours.
        logits: (H, classes), before the temperature, from a head that was not trained on those images.
        counts: (classes), how many source images each class has in all.
        taught: How many of the last rows are a site's labelled images. Those labelled unknown are not among them.
        unknown: (U, D), the images that were labelled unknown.
        aside: (D + 1), the weights and the bias of a logit for what those show. It competes with the classes' logits.
        head: (source classes, D + 1), the weights and biases that an adapted model had at first.
        appearance: (A, measures), the brightness, colour and sharpness of a random sample of the source images.
    """

    features: Tensor
    fine: Tensor
    groups: Tensor
    logits: Tensor
    counts: Tensor
    taught: int = 0
    unknown: Tensor | None = None
    aside: Tensor | None = None
    head: Tensor | None = None
    appearance: Tensor | None = None

    @classmethod
    def sample(cls, features: Tensor, fine: Any, held_out: Any, logits: Tensor, groups: Any = None) -> Self:
        """A bounded sample of N source images.

        Args:
            features: (N, D)
            fine: (N), their classes.
            held_out: (H), the numbers of the rows that have logits.
            logits: (H, classes)
            groups: (N), any values. An empty text stands for a group of one.
        """
        fine, held_out = torch.as_tensor(fine).long(), torch.as_tensor(held_out).long()
        classes = logits.shape[1]
        scored = _shuffled(len(held_out))[: cls.most_held_out(classes)]
        rest = torch.ones(len(fine), dtype=torch.bool).index_fill_(0, held_out[scored], False).nonzero()[:, 0]
        kept = torch.cat([held_out[scored], rest[cls.balanced(fine[rest])]])[: cls.most_images(classes)]
        names = np.full(len(kept), "") if groups is None else np.asarray(groups).astype(str)[kept.numpy()]
        numbers = np.where(names == "", -1 - np.arange(len(kept)), np.unique(names, return_inverse=True)[1])
        counts = torch.bincount(fine, minlength=classes)
        return cls(_rounded(features[kept]), fine[kept], torch.from_numpy(numbers), _rounded(logits[scored]), counts)

    @staticmethod
    def most_images(classes: int) -> int:
        """The bound on M."""
        return min(20_000, max(4000, 5 * classes))

    @staticmethod
    def most_held_out(classes: int) -> int:
        """The bound on H."""
        return min(_MOST_HELD_OUT, max(_LEAST_HELD_OUT, _MOST_LOGITS // classes))

    @staticmethod
    def balanced(fine: Tensor) -> Tensor:
        """The row numbers in a fixed random order in which the classes take turns."""
        shuffled = _shuffled(len(fine))
        ordered, order = fine[shuffled].sort(stable=True)
        turns = torch.empty_like(order)
        turns[order] = torch.arange(len(fine)) - torch.searchsorted(ordered, ordered)
        return shuffled[turns.argsort(stable=True)]

    def lessons(self, unknown: int) -> tuple[Tensor, Tensor]:
        """The features and the classes of what `adapt` was taught. Those labelled unknown get the number `unknown`."""
        first = len(self.fine) - self.taught
        aside = self.features[:0] if self.unknown is None else self.unknown
        fine = torch.cat([self.fine[first:], torch.full((len(aside),), unknown)])
        return torch.cat([self.features[first:], aside]), fine

    def untaught(self) -> Self:
        """Without those."""
        end = len(self.fine) - self.taught
        counts = self.counts - torch.bincount(self.fine[end:], minlength=len(self.counts))
        sources = type(self)(self.features[:end], self.fine[:end], self.groups[:end], self.logits, counts)
        return replace(sources, appearance=self.appearance)

    def with_lessons(self, features: Tensor, fine: Tensor, classes: int) -> Self:
        """With labelled images of a site, which may have further classes. A negative class stands for unknown."""
        known = fine >= 0
        taught = int(known.sum())
        added = classes - len(self.counts)
        lowest = float(self.logits.min()) if len(self.logits) else 0.0
        return type(self)(
            features=torch.cat([self.features, _rounded(features[known])]),
            fine=torch.cat([self.fine, fine[known]]),
            groups=torch.cat([self.groups, self.groups.max() + 1 + torch.arange(taught)]),
            logits=pad(self.logits, (0, added), value=lowest),
            counts=pad(self.counts, (0, added)) + torch.bincount(fine[known], minlength=classes),
            taught=taught,
            unknown=_rounded(features[~known]),
            appearance=self.appearance,
        )

    def as_dict(self) -> dict[str, Any]:
        """What the checkpoint stores."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        halved = {name: _halved(values[name]) for name in ("features", "logits")}
        return {"format": FORMATS["reference"], **values, **halved}

    @classmethod
    def from_dict(cls, stored: dict[str, Any] | None) -> Self | None:
        """The reverse of `as_dict`. Checkpoints of release 0.1 have no such section."""
        if stored is None:
            return None
        check_format("reference", stored["format"], "the checkpoint")
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        return cls(**values | {name: values[name].float() for name in ("features", "logits")})


def _shuffled(count: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def _halved(values: Tensor) -> Tensor:
    half = values.half()
    return half if half.isfinite().all() else values


def _rounded(values: Tensor) -> Tensor:
    """To the stored precision, so that a model answers alike before it is saved and after it is loaded."""
    return _halved(values.detach().cpu().float()).float()
