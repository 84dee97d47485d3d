"""A step's time and memory with `--model.tune`, beside full fine-tuning: `python -m benchmarks.tuning`.

The memory is counted, and so is the same on any machine: the weights, the gradients, Adam's state, and the tensors that
the backward pass keeps.
"""

import argparse
import time
from statistics import median

import torch
from torch import Tensor

from benchmarks.measure import hardware
from benchmarks.suite import markdown
from fgdg.data import Batch, Task
from fgdg.methods import FACTDML, HSSH, Method

TUNES = ("all", "lora", 2)


class Stepper:
    """A method on DINOv2-small with its optimiser."""

    def __init__(self, method: type[Method], tune: str | int, size: int) -> None:
        task = Task(list("abcd"), image_size=size)
        self.model = method.for_weights(task=task, backbone="facebook/dinov2-small", tune=tune).train()
        self.trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.Adam(self.trained, 3e-5, fused=True)
        self.storages: dict[int, int] = {}

    def step(self, batch: Batch) -> float:
        """Take one, and give its seconds."""
        start = time.process_time()
        self.optimiser.zero_grad()
        sum(self.model.whole_step(batch).terms.values()).backward()
        self.optimiser.step()
        self.model.after_step(1)
        return time.process_time() - start

    def megabytes(self, batch: Batch) -> float:
        """Of a step."""
        with torch.autograd.graph.saved_tensors_hooks(self._counted, lambda kept: kept):
            self.step(batch)
        for weight in self.model.parameters():
            self._counted(weight)
        return (sum(self.storages.values()) + 3 * sum(weight.nbytes for weight in self.trained)) / 1e6

    def _counted(self, tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        self.storages[storage.data_ptr()] = storage.nbytes()
        return tensor


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=4)
    parser.add_argument("--image_size", type=int, default=224)
    parser.add_argument("--steps", type=int, default=3, help="the choices take turns, and the median counts")
    args = parser.parse_args()
    rows = torch.arange(args.batch_size)
    images = torch.rand(len(rows), 3, args.image_size, args.image_size)
    batch = Batch(images, rows // 2 % 4, rows.new_zeros(len(rows), 0), 0 * rows, rows)
    table = []
    for method in (HSSH, FACTDML):
        steppers = [Stepper(method, tune, args.image_size) for tune in TUNES]
        memory = [stepper.megabytes(batch) for stepper in steppers]
        turns = [[stepper.step(batch) for stepper in steppers] for _ in range(args.steps)]
        seconds = [median(own) for own in zip(*turns, strict=True)]
        for tune, stepper, took, held in zip(TUNES, steppers, seconds, memory, strict=True):
            trained = f"{sum(weight.numel() for weight in stepper.trained) / 1e6:.1f}"
            costs = f"{took / seconds[0]:.2f}", f"{held / memory[0]:.2f} ({held:,.0f} MB)"
            table.append([method.__name__, f"`{tune}`", trained, *costs])
    print(
        markdown(["Method", "`tune`", "Millions of weights that learn", "Time", "Memory"], table, 2),
        hardware(),
        sep="\n",
    )


if __name__ == "__main__":
    main()
