"""What each rank of `test_ranks.py` runs. One launch does every job, because starting Python takes longest."""

import os
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from lightning.pytorch.strategies import DDPStrategy

from tests.methods.support import METHODS, batches_for, build, fit
from tests.outside.inner_loop import InnerLoop

ADD_ONS = {"average_from": 0, "head_first": 0.3}
JOBS = {name: (method, {"plugin": {}}) for name, method in METHODS.items()}
JOBS |= {f"{name}+add-ons": (METHODS[name], ADD_ONS) for name in ("FACT", "MIRO", "Adversary")}
JOBS |= {f"{name}+lora": (METHODS[name], {"backbone": "test_vit", "tune": "lora"}) for name in ("HSSH", "FACTDML")}
JOBS |= {"HSSH+blocks": (METHODS["HSSH"], {"backbone": "test_vit", "tune": 2})}
JOBS |= {"InnerLoop": (InnerLoop, {})}


def three_steps(job, rank=0, ranks=1):
    """How the state has changed after three steps, by when the ramps are up and any teacher has moved."""
    method, arguments = JOBS[job]
    model = build(method, optimizer="sgd", lr=1e-3, **arguments)
    first = {name: value.clone() for name, value in model.named_parameters()}
    strategy = DDPStrategy(process_group_backend="gloo") if ranks > 1 else "auto"
    fit(model, batches_for(model, 3, rank, ranks), num_nodes=ranks, strategy=strategy)
    # BatchNorm's statistics are each rank's own until DDP next sends those of rank 0.
    state = {name: value for name, value in model.state_dict().items() if ".running_" not in name}
    return {name: value - first[name].detach() if name in first else value for name, value in state.items()}


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(os.environ["NODE_RANK"])
    for job in JOBS:
        # A group for each job. When one rank fails, it closes the group and so frees the other for the next job.
        store = dist.FileStore(str(folder / f"{job}.store"), 2)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=60))
        try:
            result = three_steps(job, rank, 2)
        except Exception:
            result = traceback.format_exc()
        torch.save(result, folder / f"{job}_{rank}.pt")
        dist.destroy_process_group()
