"""Refitting a linear head to a site, on its few labels and on guesses for its other images."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot, pad

from fgdg.evaluation.discriminant import class_means, covariance, shrunk_factor
from fgdg.evaluation.neighbours import nearest_others
from fgdg.evaluation.outputs import Head

_NEIGHBOURS = 10
_SPREAD = 0.7
_SPREADING_STEPS = 6
_ROUNDS = 2
_WEIGHT = 5
"""A label, and a class's mean in the sources, each count as this many guesses."""
_SHRINKAGE = 3
_SITE_SHARE = 0.8
"""How much of the fit the site gets without labels, if the model is flawless on its sources."""
_HALFWAY_LABELS = 30
"""With this many labels, the site's share has gone half of the way from there to all."""
_UNLIKE = 0.8
_ALIKE = 0.9
"""Between these two values of exp(−KL), the site's class shares pass from unlike the sources' to alike."""
_ETA = 0.5
_G0 = 0.5


class Sources(NamedTuple):
    """What is kept of the images that a head was trained on.

    Args:
        features: (M, D), a sample.
        fine: (M), its classes.
        counts: (classes), how many images each class has in all. Classes that the head lacks come last.
        skill: The head's held-out accuracy, from 0 for chance to 1.
    """

    features: Tensor
    fine: Tensor
    counts: Tensor
    skill: float


def site_head(head: Head, sources: Sources, features: Tensor, fine: Tensor, temperature: float) -> tuple[Head, float]:
    """A head for a site's images (N, D), whose classes `fine` (N) are negative if unknown, and the site's share in it.

    The sources are moved onto the site, the head guesses the labels, and the guesses spread among similar images (Zhou
    et al., NeurIPS 2003). A ridge regression on the sources and the site then corrects the head, and guesses again.
    """
    calibrated = Head(head.weight / temperature, head.bias / temperature)
    site = _Site(calibrated, sources, features, fine)
    guesses = site.first_guesses(site.shift(None)[0])
    shift = site.shift(guesses)[0]
    guesses = site.first_guesses(shift)
    for _ in range(_ROUNDS - 1):
        guesses = site.spread(site.refit(guesses)(features))
    fitted = site.refit(guesses)
    scale = temperature * _scale_for(fitted(features), float(calibrated(features).softmax(1).amax(1).mean()))
    return Head(scale * fitted.weight, scale * fitted.bias), site.share


class _Site:
    """The steps of `site_head`."""

    def __init__(self, head: Head, sources: Sources, features: Tensor, fine: Tensor) -> None:
        classes = len(sources.counts)
        self.head = head
        self.features = features
        self.labelled = fine >= 0
        self.truth = one_hot(fine[self.labelled], classes).float()
        self.neighbours = nearest_others(features, min(_NEIGHBOURS, len(features) - 1))
        self.means, sampled = class_means(sources.features, sources.fine, classes)
        self.within = covariance(sources.features - self.means[sources.fine])
        self.in_sources = sampled > 0
        self.modelled = self.in_sources | self.truth.any(0)
        """The classes of which there is an image."""
        self.in_head = torch.arange(classes) < len(head.bias)
        self.old = self.in_sources & self.in_head
        self.source_shares = sources.counts * self.old / sources.counts[self.old].sum()
        by_labels = len(self.truth) / (len(self.truth) + _HALFWAY_LABELS)
        self.skill = sources.skill + (1 - sources.skill) * by_labels
        self.share = _SITE_SHARE * sources.skill + (1 - _SITE_SHARE * sources.skill) * by_labels

    def shift(self, guesses: Tensor | None) -> tuple[Tensor, float]:
        """How far (D) the site's look moves the features, and from 0 to 1 how unlike the sources' its class shares are.

        The difference between the two means is all a shift only if the class shares are alike.
        """
        weights = torch.ones(len(self.features))
        weights[self.labelled] = self.truth[:, self.old].sum(1)
        if guesses is not None:
            weights = guesses[:, self.old].sum(1)
        difference = weights @ (self.features - self.source_shares @ self.means) / (weights.sum() + _WEIGHT)
        if guesses is None:
            return difference, 0.0
        predicted = guesses.argmax(1)
        likeness = _likeness(predicted[self.old[predicted]], self.source_shares)
        skew = min(1.0, max(0.0, (_ALIKE - likeness) / (_ALIKE - _UNLIKE)))
        return (1 - skew * (1 - likeness * _G0)) * difference, skew

    def first_guesses(self, shift: Tensor) -> Tensor:
        """(N, classes), by the old head."""
        logits = self.head(self.features - shift)
        return self.spread(pad(logits, (0, len(self.means) - logits.shape[1]), value=-torch.inf))

    def spread(self, logits: Tensor) -> Tensor:
        """(N, classes): the labels, and for the other images probabilities that their neighbours have had a say in."""
        guesses = logits.masked_fill(~self.modelled, -torch.inf).softmax(1)
        guesses[self.labelled] = _WEIGHT * self.truth
        spread = guesses
        for _ in range(_SPREADING_STEPS):
            spread = guesses.lerp(embedding_bag(self.neighbours, spread, mode="mean"), _SPREAD)
        spread[self.labelled] = self.truth
        return spread / spread.sum(1, keepdim=True)

    def refit(self, guesses: Tensor) -> Head:
        """A head for the guesses (N, classes) and the shifted sources, whose logits spread as far as the old head's."""
        shift, skew = self.shift(guesses)
        weights = guesses * torch.where(self.labelled, _WEIGHT, 1)[:, None]
        counts = weights.sum(0)
        # However many images the site has, the sources keep their share of a class.
        prior = self.in_sources * (1 / self.share - 1) * (counts + _WEIGHT)
        sums = weights.T @ self.features + prior[:, None] * (self.means + shift)
        means = sums / (counts + prior).clamp(min=1e-9)[:, None]
        within = self.within.lerp(covariance(self.features - guesses @ means), self.share)

        old = _relative(self.head, self.old)
        centre = means[self.modelled].mean(0)
        weight = _ridge(means[self.modelled] - centre, within, old.weight[self.modelled])
        centred = self.features - centre
        weight *= old(self.features - shift)[:, self.old].std() / (centred @ weight.T).std().clamp(min=1e-12)
        shares = (guesses.sum(0)[self.modelled] + 1).log()
        bias = _ETA * skew * self.skill * (shares - shares.mean()) - weight @ centre
        # A class without an image keeps its row.
        fitted = Head(old.weight.clone(), old.bias - old.weight @ shift)
        fitted.weight[self.modelled] = weight
        fitted.bias[self.modelled] = bias
        return fitted


def _ridge(means: Tensor, within: Tensor, prior: Tensor) -> Tensor:
    """The weights of `Ridge` with a prior head, from the centred class means and the covariance inside the classes."""
    gram = within + covariance(means)
    factor = shrunk_factor(gram, _SHRINKAGE).float()
    prior = prior - prior.mean(0)
    with_labels = means / len(means)
    explained = prior @ gram
    pulled = torch.cholesky_solve(prior.T, factor).T
    trust = ((pulled * with_labels).sum() / (pulled * explained).sum().clamp(min=1e-30)).clamp(min=0)
    return torch.cholesky_solve((with_labels - trust * explained).T, factor).T + trust * prior


def _relative(head: Head, among: Tensor) -> Head:
    """The head less the mean of its rows `among` (classes), and with rows of 0 for the classes that it lacks."""
    rows = torch.cat([head.weight, head.bias[:, None]], 1)
    rows = pad(rows - rows[among[: len(rows)]].mean(0), (0, 0, 0, len(among) - len(rows)))
    return Head(rows[:, :-1], rows[:, -1])


def _likeness(predicted: Tensor, shares: Tensor) -> float:
    """exp(−KL) from the predicted class shares to `shares`: 1 if they are equal, 1/4 with a quarter of the classes."""
    found = torch.bincount(predicted, minlength=len(shares)) / max(1, len(predicted))
    return float((torch.xlogy(found, shares.clamp(min=1e-6)) - torch.xlogy(found, found)).sum().exp())


def _scale_for(logits: Tensor, confidence: float) -> float:
    """The factor on the logits at which the likeliest class has that mean probability."""
    logits = logits[:: max(1, len(logits) // 1000)]
    low = 1e-2
    high = 1e3
    for _ in range(20):
        middle = (low * high) ** 0.5
        if (middle * logits).softmax(1).amax(1).mean() > confidence:
            high = middle
        else:
            low = middle
    return middle
