"""A new linear head for the images of one site, from few labels or none."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot, pad

from fgdg.evaluation.discriminant import class_means, covariance, discriminant
from fgdg.evaluation.neighbours import nearest_others
from fgdg.evaluation.outputs import Head

_NEIGHBOURS, _SPREAD, _SPREADING_STEPS = 10, 0.7, 10
_ROUNDS = 2
_WEIGHT = 5
"""A label, and a class's mean in the sources, each count as this many guesses."""
_SHRINKAGE = 3
_ENOUGH_LABELS = 10
_UNLIKE, _ALIKE = 0.8, 0.9
"""Between these values of exp(−KL), the site's class shares pass from unlike the sources' to alike."""


def site_head(
    head: Head, sources: tuple[Tensor, Tensor], counts: Tensor, features: Tensor, fine: Tensor, temperature: float
) -> tuple[Head, float]:
    """Fit a head to the site by self-training, and mix it with the old one.

    Self-training starts from centred features, which is right only if the site's class shares are like the sources'.
    So the new head gets half of the weight, which only changes doubtful answers. It gets up to all if that premise
    holds or labels replace it, and if the two heads disagree enough for there to be something to gain.
    """
    classes = len(counts)
    site, labelled = _SelfTraining(head, sources, counts, features, fine, temperature), int((fine >= 0).sum())
    fitted = site.fit(centring=1)
    likeness = _likeness(fitted(features).argmax(1), site.shares)
    premise = 1.0 if labelled >= _ENOUGH_LABELS else min(1.0, max(0.0, (likeness - _UNLIKE) / (_ALIKE - _UNLIKE)))
    if premise == 0:  # Much of the difference between the means is then one of class shares.
        fitted = site.fit(centring=likeness)
    old, before = len(head.bias), head(features)
    disagreement = float((fitted(features).argmax(1) != before.argmax(1)).float().mean())
    weight = 0.5 + 0.5 * premise * min(1, 3 * disagreement)

    both = pad(site.modelled[:old], (0, classes - old))  # The classes that both heads have.
    ours, theirs = _standardised(fitted, features, both), _standardised(head, features, both[:old])
    shares = torch.where(both, weight, site.modelled.float())[:, None]
    rows = shares * ours + (1 - shares) * pad(theirs, (0, 0, 0, classes - old))
    mixed = Head(rows[:, :-1], rows[:, -1])
    scale = _scale_for(mixed(features), float((before / temperature).softmax(1).amax(1).mean())) * temperature
    return Head((scale * mixed.weight).contiguous(), scale * mixed.bias), weight


class _SelfTraining:
    """Guess the labels, spread them over a graph of neighbours (Zhou et al., NeurIPS 2003), and refit class means."""

    def __init__(
        self,
        head: Head,
        sources: tuple[Tensor, Tensor],
        sizes: Tensor,
        features: Tensor,
        fine: Tensor,
        temperature: float,
    ) -> None:
        classes = len(sizes)
        self.head, self.features, self.temperature = head, features, temperature
        self.means, counts = class_means(sources[0], sources[1], classes)
        self.within = covariance(sources[0] - self.means[sources[1]])
        self.labelled, self.truth = fine >= 0, one_hot(fine[fine >= 0], classes).float()
        self.prior = _WEIGHT * (counts > 0).float()[:, None]
        self.modelled = (counts > 0) | self.truth.any(0)
        """The classes of which there is an image."""
        shares = sizes * (counts > 0)
        self.shares = shares / shares.sum()
        self.neighbours = nearest_others(features, min(_NEIGHBOURS, len(features) - 1))

    def fit(self, centring: float) -> Head:
        """`centring` is the share of the difference between the site's mean and the sources' that is a shift."""
        features, shift = self.features, centring * (self.features.mean(0) - self.shares @ self.means)
        logits = self.head(features - shift) / self.temperature
        logits = pad(logits, (0, len(self.means) - logits.shape[1]), value=-torch.inf)
        for _ in range(_ROUNDS):
            guesses = self._spread(logits.masked_fill_(~self.modelled, -torch.inf).softmax(1))
            weights = guesses * torch.where(self.labelled, _WEIGHT, 1)[:, None]
            sums, counts = (
                weights.T @ features + self.prior * (self.means + shift),
                weights.sum(0)[:, None] + self.prior,
            )
            means = torch.where(counts > 0, sums / counts, features.mean(0))
            head = discriminant(means, (self.within + covariance(features - guesses @ means)) / 2, _SHRINKAGE)
            logits = head(features)
        return head

    def _spread(self, guesses: Tensor) -> Tensor:
        guesses[self.labelled] = _WEIGHT * self.truth
        spread = guesses
        for _ in range(_SPREADING_STEPS):
            spread = guesses.lerp(embedding_bag(self.neighbours, spread, mode="mean"), _SPREAD)
        spread[self.labelled] = self.truth
        return spread / spread.sum(1, keepdim=True)


def _likeness(predicted: Tensor, shares: Tensor) -> float:
    """exp(−KL) from the predicted class shares to `shares`: 1 if they are equal, 1/4 with a quarter of the classes."""
    found = torch.bincount(predicted, minlength=len(shares)) / len(predicted)
    return float((torch.xlogy(found, shares.clamp(min=1e-6)) - torch.xlogy(found, found)).sum().exp())


def _standardised(head: Head, features: Tensor, classes: Tensor) -> Tensor:
    """Rows (classes, D + 1), the bias last, whose logits for `classes` have mean 0 on each image, and variance 1."""
    rows = torch.cat([head.weight, head.bias[:, None]], 1)
    rows = rows - rows[classes].mean(0)
    return rows / Head(rows[classes, :-1], rows[classes, -1])(features).square().mean().sqrt().clamp(min=1e-12)


def _scale_for(logits: Tensor, confidence: float) -> float:
    """The factor on the logits at which the likeliest class has that mean probability."""
    logits, low, high = logits[:: max(1, len(logits) // 1000)], 1e-2, 1e3
    for _ in range(20):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if (middle * logits).softmax(1).amax(1).mean() > confidence else (middle, high)
    return middle
