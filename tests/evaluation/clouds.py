"""Classes as clouds of features, and a model of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from fgdg.evaluation.adaptation import adapt_head
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.audit import UNLABELLED
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.evaluation.probe import fit_probe
from fgdg.formats.reference import Reference
from fgdg.images.task import Task

CLASSES = 5
WIDTH = 32
MEANS = 4 * torch.eye(WIDTH)
"""Those after the first `CLASSES` are of things that the model lacks."""
NEW_LOOK = 3 * torch.eye(WIDTH)[0] + 2 * torch.eye(WIDTH)[-1]


def draw(counts, seed, shift=0):
    """Features and classes, with that many of each."""
    fine = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(fine), WIDTH, generator=torch.Generator().manual_seed(seed))
    return MEANS[fine] + noise + shift, fine


@dataclass
class Fitted:
    head: Head
    reference: Reference
    temperature: float

    @classmethod
    def on(cls, features, fine):
        probe = fit_probe(features, fine, int(fine.max()) + 1)
        reference = Reference.sample(features, fine, probe.held_out, probe.logits)
        return cls(Head(probe.weight, probe.bias), reference, probe.temperature)

    def outputs(self, features):
        return Outputs(pd.DataFrame(index=range(len(features))), features, self.head)

    def answerer(self, excluded=None):
        task = Task([str(number) for number in range(len(self.head.bias))])
        return Answerer(task, self.reference, self.temperature, 0.05, excluded)

    def accuracy(self, features, fine):
        return 100 * float((self.head(features).argmax(1) == fine).float().mean())

    def adapted(self, features, fine=None, taught=(), bursts=None):
        """With the labels of the rows `taught`, after a trip through the checkpoint's form."""
        labels = torch.full((len(features),), UNLABELLED)
        taught = np.asarray(taught, int)
        if fine is not None:
            labels[taught] = fine[taught]
        classes = max(len(self.head.bias), int(labels.max()) + 1)
        head, reference, _ = adapt_head(self.head, self.reference, features, labels, classes, self.temperature, bursts)
        return replace(self, head=head, reference=Reference.from_dict(reference.as_dict()))


def fitted():
    return Fitted.on(*draw([80] * CLASSES, 0))
