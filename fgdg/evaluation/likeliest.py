"""The likeliest classes of each image, as the columns of a table."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from fgdg.evaluation.outputs import Outputs
from fgdg.images.task import Task


def likeliest_classes(outputs: Outputs, task: Task, temperature: float, top_k: int) -> pd.DataFrame:
    """The `top_k` likeliest classes of each image with their probabilities, and the group of the first."""
    possible = outputs.num_classes - (0 if outputs.excluded is None else int(outputs.excluded.sum()))
    count, groups = min(top_k, possible), task.groups()
    classes = torch.empty(len(outputs), count, dtype=torch.long)
    shares, of_group = torch.empty(len(outputs), count, dtype=torch.double), torch.zeros(len(outputs)).double()
    for rows, logits in outputs.blocks():
        probabilities = (logits.double() / temperature).softmax(1)
        shares[rows], classes[rows] = probabilities.topk(count)
        # A tie goes to the first class, as it does in the scores.
        tied = (probabilities == shares[rows, :1]).sum(1) > 1
        classes[rows][tied] = probabilities[tied].argsort(dim=1, descending=True, stable=True)[:, :count]
        if groups is not None:
            of_group[rows] = (probabilities * (groups == groups[classes[rows, :1]])).sum(1).clamp(max=1)
    names = np.array(task.classes, object)[classes.numpy()]
    columns: dict[str, Any] = {"label": names[:, 0], "probability": shares[:, 0].numpy()}
    columns |= {"coarse": None, "coarse_probability": None}
    if task.coarse_level is not None:
        columns["coarse"] = np.array(task.levels[task.coarse_level], object)[classes[:, 0].numpy()]
        columns["coarse_probability"] = of_group.numpy()
    for place in range(1, count):
        columns |= {f"label_{place + 1}": names[:, place], f"probability_{place + 1}": shares[:, place].numpy()}
    return pd.DataFrame(columns)
