"""Refitting a linear head to a site, on its few labels and on guesses for its other images."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot, pad

from fgdg.evaluation.discriminant import class_means, covariance, shrunk_factor, whitened
from fgdg.evaluation.neighbours import nearest_others
from fgdg.evaluation.outputs import Head

_NEIGHBOURS = 5
_SPREAD = 0.7
_SPREADING_STEPS = 6
_SHIFT_STEPS = 3
_ROUNDS = 2
_WEIGHT = 5
"""A label, and a class's mean in the sources, each count as this many guesses."""
_SHRINKAGE = 2
_HALFWAY_LABELS = 30
"""This many labels halve what is kept of the sources and of the old head."""
_CAUTION = 2
"""How quickly class shares that are unlike the sources' make the fit hold back."""
_FEWEST_TO_SCALE = 20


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
    """A head for a site's images (N, D), and the share in it that is new. `fine` (N) is negative without a label.

    The sources are moved onto the site, the head guesses the labels, and the guesses spread among similar images (Zhou
    et al., NeurIPS 2003). A ridge regression on the sources and the site then corrects the head, and guesses again.
    The result is mixed with the old head, the more so the weaker that was, the fewer the labels, and the less the
    site's class shares are like the sources'.
    """
    calibrated = Head(head.weight / temperature, head.bias / temperature)
    site = _Site(calibrated, sources, features, fine)
    shift, likeness = site.shift()
    fitted = site.refit(site.first_guesses(shift), shift, likeness)
    for _ in range(_ROUNDS - 1):
        fitted = site.refit(site.spread(fitted(features)), shift, likeness)

    kept = (1 - likeness * sources.skill) * site.lack_of_labels
    rows = site.mixed(fitted, site.old_head, kept)
    logits = _head(rows)(features)
    familiar = site.old[logits.argmax(1)]
    if familiar.sum() >= _FEWEST_TO_SCALE:
        # Agreeing with its own guesses gives a head no right to be surer. Labels do, up to what it had on its sources.
        confidence = float(calibrated(features[familiar]).softmax(1).amax(1).mean())
        confidence += max(0.0, sources.skill - confidence) * (1 - site.lack_of_labels)
        rows *= _scale_for(logits[familiar], confidence)
    return _head(temperature * rows), 1 - kept


class _Site:
    """The steps of `site_head`."""

    def __init__(self, head: Head, sources: Sources, features: Tensor, fine: Tensor) -> None:
        classes = len(sources.counts)
        self.features = features
        self.skill = sources.skill
        self.labelled = fine >= 0
        self.truth = one_hot(fine[self.labelled], classes).float()
        self.lack_of_labels = _HALFWAY_LABELS / (_HALFWAY_LABELS + len(self.truth))
        self.site_share = 1 - (1 - sources.skill) * self.lack_of_labels
        self.means, sampled = class_means(sources.features, sources.fine, classes)
        self.within = covariance(sources.features - self.means[sources.fine])
        self.in_sources = sampled > 0
        self.modelled = self.in_sources | self.truth.any(0)
        """The classes of which there is an image."""
        self.old = self.in_sources & (torch.arange(classes) < len(head.bias))
        """Those of the sources that the head has."""
        self.source_shares = sources.counts * self.old / sources.counts[self.old].sum()
        rows = _rows(head)
        self.old_head = _head(pad(rows - rows[self.old[: len(rows)]].mean(0), (0, 0, 0, classes - len(rows))))
        """Its logits for those have the mean 0, and it has rows of 0 for the classes that it lacks."""
        # Without whitening, an image's neighbours are those that share its background.
        centred = features - features.mean(0)
        points = whitened(centred, shrunk_factor(self.within + covariance(centred), _SHRINKAGE).float())
        self.neighbours = nearest_others(points, min(_NEIGHBOURS, len(features) - 1))

    def shift(self) -> tuple[Tensor, float]:
        """How far (D) the site's look moves the features, and from 0 to 1 how like the sources' its class shares are.

        The difference between the two means is all a shift only if the shares are alike, and the shares can only be
        guessed given the shift. The search starts half-way, since all of it would make even one class look like many.
        """
        of_old_class = torch.ones(len(self.features)).index_put_((self.labelled,), self.truth[:, self.old].sum(1))
        differences = self.features - self.source_shares @ self.means
        likeness = 0.5
        for _ in range(_SHIFT_STEPS):
            difference = of_old_class @ differences / (of_old_class.sum() + _WEIGHT)
            guesses = self.old_guesses(likeness * difference)
            of_old_class = guesses[:, self.old].sum(1)
            likeness = _likeness(guesses.argmax(1), self.source_shares) ** (_CAUTION / self.skill)
        return likeness * difference, likeness

    def old_guesses(self, shift: Tensor) -> Tensor:
        """(N, classes): what the old head makes of the site, if its look has moved the features by `shift` (D)."""
        return self.spread(self.old_head(self.features - shift).masked_fill(~self.old, -torch.inf))

    def first_guesses(self, shift: Tensor) -> Tensor:
        """Those, once the labels alone have given the old head a row for each new class."""
        if self.modelled.equal(self.old):
            return self.old_guesses(shift)
        labels = torch.zeros(len(self.features), len(self.means)).index_put_((self.labelled,), self.truth)
        moved = Head(self.old_head.weight, self.old_head.bias - self.old_head.weight @ shift)
        return self.spread(_head(self.mixed(self.refit(labels, shift, 1), moved, 1))(self.features))

    def spread(self, logits: Tensor) -> Tensor:
        """(N, classes): the labels, and for the other images probabilities that their neighbours have had a say in."""
        guesses = logits.masked_fill(~self.modelled, -torch.inf).softmax(1)
        guesses[self.labelled] = _WEIGHT * self.truth
        spread = guesses
        for _ in range(_SPREADING_STEPS):
            spread = guesses.lerp(embedding_bag(self.neighbours, spread, mode="mean"), _SPREAD)
        spread[self.labelled] = self.truth
        return spread / spread.sum(1, keepdim=True)

    def refit(self, guesses: Tensor, shift: Tensor, likeness: float) -> Head:
        """A head for the guesses (N, classes) and the shifted sources, whose logits vary as much as the old head's."""
        weights = guesses * torch.where(self.labelled, _WEIGHT, 1)[:, None]
        counts = weights.sum(0)
        shares = torch.where(self.in_sources, self.site_share * counts / (counts + _WEIGHT), 1)
        means = (self.means + shift).lerp(weights.T @ self.features / counts.clamp(min=1e-9)[:, None], shares[:, None])
        residuals = (self.features - guesses @ means)[guesses.any(1)]
        within = self.within.lerp(covariance(residuals), shares[self.modelled].mean())

        centre = means[self.modelled].mean(0)
        offsets = means[self.modelled] - centre
        weight = torch.zeros_like(means)
        weight[self.modelled] = _ridge(offsets, within, self.old_head.weight[self.modelled])
        # Measured on the class means, since the site may hold few of the classes.
        typical = means[self.old] - means[self.old].mean(0)
        new, old = (typical @ rows[self.old].T for rows in (weight, self.old_head.weight))
        weight *= old.norm() / (new - new.mean(1, keepdim=True)).norm().clamp(min=1e-12) if len(old) > 1 else 1
        # What was not taken for a shift is a difference in class shares.
        common = (guesses.sum(0) + 1).log()
        return Head(weight, (1 - likeness) * (common - common[self.old].max()) * self.old - weight @ centre)

    def mixed(self, fitted: Head, old: Head, kept: float) -> Tensor:
        """The rows (classes, D + 1) of a head that is `kept` parts the old one. A class without an image is all old."""
        rows = _rows(fitted)
        change = _rows(old) + rows[self.old].mean(0) - rows
        # A new class changes as do the classes that the old head takes it for, and so keeps its lead over them.
        new = self.modelled & ~self.old
        examples = (self.truth.T @ self.features[self.labelled] + self.means * self.in_sources[:, None])[new]
        examples /= (self.truth.sum(0) + self.in_sources)[new, None]
        change[new] = old(examples)[:, self.old].softmax(1) @ change[self.old]
        return rows + torch.where(self.modelled, kept, 1)[:, None] * change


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


def _rows(head: Head) -> Tensor:
    """(classes, D + 1), with the bias last."""
    return torch.cat([head.weight, head.bias[:, None]], 1)


def _head(rows: Tensor) -> Head:
    return Head(rows[:, :-1], rows[:, -1])


def _likeness(predicted: Tensor, shares: Tensor) -> float:
    """exp(−KL) from the predicted class shares to `shares`: 1 if they are equal, 1/4 with a quarter of the classes.

    Classes without a share are left out.
    """
    predicted = predicted[shares[predicted] > 0]
    if not len(predicted):
        return 0.0
    found = torch.bincount(predicted, minlength=len(shares)) / len(predicted)
    return min(1.0, float((torch.xlogy(found, shares) - torch.xlogy(found, found)).sum().exp()))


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
