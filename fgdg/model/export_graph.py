"""What an exported model computes: `predict` for one image, in operators that every ONNX runtime has."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from fgdg.evaluation.answers import STATUSES, Answerer, Thresholds
from fgdg.model.model import Model


class Answers(nn.Module):
    """An `Answerer` at some thresholds, as a layer.

    Args:
        answerer: The model's.
        thresholds: Its own, or those that a site has earned.
    """

    allowed: Tensor
    centre: Tensor
    whitening: Tensor
    directions: Tensor
    aside: Tensor | None
    members: Tensor | None

    def __init__(self, answerer: Answerer, thresholds: Thresholds) -> None:
        super().__init__()
        self.thresholds = thresholds
        self.max_error = answerer.max_error
        self.temperature = answerer.temperature
        self.excludes = not answerer.allowed.all()
        novelty = answerer.novelty
        identity = torch.eye(len(novelty.centre))
        self.register_buffer("allowed", answerer.allowed)
        self.register_buffer("centre", novelty.centre)
        self.register_buffer("whitening", torch.linalg.solve_triangular(novelty.factor, identity, upper=False))
        self.register_buffer("directions", novelty.classes if len(novelty.classes) else torch.zeros_like(identity[:1]))
        self.register_buffer("aside", answerer.reference.aside)
        self.register_buffer("members", _members(answerer.task.groups(), answerer.allowed))

    def forward(self, features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The logits and probabilities (B, classes) of the allowed classes, the novelty (B) and the status (B)."""
        cosines = linear(normalize(linear(features - self.centre, self.whitening)), self.directions)
        novelty = (1 - cosines.amax(1)).clamp(min=0)
        unknown = novelty > self.thresholds.novelty
        if self.excludes:
            unknown = unknown | (self._probabilities(logits).masked_fill(self.allowed, 0).amax(1) > 0.5)
            logits = logits.masked_fill(~self.allowed, -torch.inf)
        if self.aside is not None:
            unknown = unknown | ((features * self.aside[:-1]).sum(1) + self.aside[-1] > logits.amax(1))
        probabilities = self._probabilities(logits)
        likeliest = probabilities.amax(1)
        tests = {"likely": likeliest >= self.thresholds.likely}
        if self.members is not None:
            sums = nn.functional.pad(probabilities, (0, 1))[:, self.members].sum(2)
            tests["group"] = sums.amax(1) >= self.thresholds.group
        tests |= {"sure": likeliest >= self.thresholds.sure, "unknown": unknown}
        status = torch.full_like(novelty, STATUSES.index("unsure"), dtype=torch.long)
        for name, passed in tests.items():  # The last one that an image passes holds.
            status = status.masked_fill(passed, STATUSES.index(name))
        return logits, probabilities, novelty, status

    def _probabilities(self, logits: Tensor) -> Tensor:
        return (logits / self.temperature).softmax(1)


class Classifier(nn.Module):
    """From RGB images (B, 3, H, W) in [0, 1] to the outputs of the ONNX file.

    Args:
        model: On the CPU.
        answers: None if the model holds no held-out images, and so gives no statuses.
    """

    def __init__(self, model: Model, answers: Answers | None) -> None:
        super().__init__()
        self.model = model
        self.answers = answers
        self.has_head = model.linear_head is not None
        self.output_names = ["logits", "probabilities", *([] if answers is None else ["novelty", "status"])]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """The outputs, in the order of `output_names`."""
        return self.from_features(self.model.outputs_of(images))

    def from_features(self, features: Tensor) -> tuple[Tensor, ...]:
        """The same, from what `Model.outputs_of` gives."""
        logits = self.model.head(features) if self.has_head else features
        if self.answers is None:
            return logits, (logits / (self.model.temperature or 1)).softmax(1)
        return self.answers(features, logits)


def _members(groups: Tensor | None, allowed: Tensor) -> Tensor | None:
    """(G, M): the classes of each group that has several, filled up with the number after the last class."""
    if groups is None:
        return None
    members = [((groups == group) & allowed).nonzero()[:, 0] for group in groups.unique()]
    several = [classes for classes in members if len(classes) > 1]
    return nn.utils.rnn.pad_sequence(several, batch_first=True, padding_value=len(groups)) if several else None
