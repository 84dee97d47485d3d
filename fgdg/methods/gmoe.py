"""The generalizable mixture of experts: Li, Shen, Yang, Wang, Ren, Che, Zhang and Liu, ICLR 2023."""

import math
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torchvision.ops import StochasticDepth

from fgdg.data import Batch, Needs
from fgdg.errors import require
from fgdg.methods.base import Method, Step
from fgdg.methods.base.layer_outputs import outputs_of_layers, refuse_compiling
from fgdg.methods.base.needs import check_backbone
from fgdg.ops.ranks import sum_over_ranks

_CAPACITY = 1.5
"""In training, an expert takes at most this many times an even share of the tokens."""


class GMoE(Method):
    """In a transformer's last two even blocks, each token goes to one of several copies of the MLP (Li et al., 2023).

    Args:
        gmoe_experts: The copies in each of those blocks.
        gmoe_weight: Weight of the term that keeps them equally busy.
        gmoe_drop_path: The chance that an image skips a branch of the last block in training. It rises from 0 in the
            first. It applies to timm's blocks.
    """

    own_needs = Needs(tokens=True)

    def __init__(
        self, gmoe_experts: int = 6, gmoe_weight: float = 0.01, gmoe_drop_path: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(gmoe_experts="[2, inf)", gmoe_weight="[0, inf)", gmoe_drop_path="[0, 1)")
        check_backbone("GMoE", self.own_needs, self.backbone, True)
        refuse_compiling("GMoE", self.hparams["compile"])
        require(not self.hparams["freeze_backbone"], "model.freeze_backbone", "true", "false, since GMoE changes it")
        tune = self.hparams["tune"]
        require(
            tune in ("all", "lora"), "model.tune", tune, "all or lora, since GMoE's experts lie in earlier blocks too"
        )
        self.weight = gmoe_weight
        blocks: list[Any] = list(self.backbone.transformer_blocks())
        for depth, block in enumerate(blocks):
            for name in {"drop_path1", "drop_path2"} & block._modules.keys():
                setattr(block, name, StochasticDepth(gmoe_drop_path * depth / max(1, len(blocks) - 1), "row"))
        for block in blocks[::2][-2:]:
            if not isinstance(block.mlp, Mixture):
                block.mlp = Mixture(block.mlp, self.backbone.widths[-1], gmoe_experts)

    def step(self, batch: Batch) -> Step:
        """The cross-entropy, and each mixture's imbalance."""
        with outputs_of_layers(layer for layer in self.modules() if isinstance(layer, Router)) as routings:
            pooled = self.backbone(batch.images)
        terms = {
            "cls": cross_entropy(self.head(pooled), batch.fine),
            "balance": self.weight * torch.stack([imbalance(routing) for routing in routings]).sum(),
        }
        return Step(terms, pooled, batch.fine, batch.ids)


class Routing(NamedTuple):
    """How well each of N tokens suits each of E experts."""

    scores: Tensor
    """(N, E)"""
    noisy: Tensor
    """(N, E), which decide. In training they have noise of deviation 1/E."""


def imbalance(routing: Routing) -> Tensor:
    """½ [CV²(importance) + CV²(load)] over the global batch. The load is a smooth count of each expert's tokens."""
    shares, experts = routing.scores.softmax(1), routing.scores.shape[1]
    load = torch.special.ndtr(experts * (shares - routing.noisy.amax(1, keepdim=True)))
    totals = sum_over_ranks(torch.stack([shares.sum(0), load.sum(0)]))
    return (totals.var(1) / (totals.mean(1).square() + 1e-10)).mean()


class Router(nn.Module):
    """Scores tokens (N, C) by their cosine with a vector for each expert, times a learnt factor from 2 up to 100."""

    def __init__(self, width: int, experts: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, 256)
        self.keys = nn.Parameter(0.01 * torch.randn(experts, 256))
        self.log_factor = nn.Parameter(torch.tensor(math.log(2)))

    def forward(self, tokens: Tensor) -> Routing:
        """In float32."""
        cosines = (normalize(self.projection(tokens)) @ normalize(self.keys).T).float()
        scores = cosines * self.log_factor.clamp_max(math.log(100)).exp()
        return Routing(scores, scores + torch.randn_like(scores) / len(self.keys) if self.training else scores)


class Mixture(nn.Module):
    """Stands in for a block's MLP. A token gets its best expert's output, times that expert's probability."""

    def __init__(self, mlp: nn.Module, width: int, experts: int) -> None:
        super().__init__()
        self.router = Router(width, experts)
        self.experts = nn.ModuleList(deepcopy(mlp) for _ in range(experts))

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, L, C) → (B, L, C). Outside training no token is turned away, so an image's answer is its own."""
        rows = tokens.flatten(0, 1)
        probability, choice = self.router(rows).noisy.softmax(1).max(1)
        taken = choice[:, None] == torch.arange(len(self.experts), device=rows.device)
        if self.training:  # The surest tokens come first, and the rest pass the block by.
            order = probability.argsort(descending=True, stable=True)
            place = taken[order].cumsum(0)[order.argsort()]
            taken = taken & (place <= math.ceil(_CAPACITY * len(rows) / len(self.experts)))
        output = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            own = taken[:, number].nonzero()[:, 0]
            output = output.index_copy(0, own, (probability[own, None] * expert(rows[own])).to(rows.dtype))
        return output.reshape(tokens.shape)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """The weights of a plain MLP, as from another method's checkpoint, go to every expert."""
        for name in self.experts[0].state_dict():
            if (plain := state_dict.pop(prefix + name, None)) is not None:
                state_dict |= {f"{prefix}experts.{number}.{name}": plain for number in range(len(self.experts))}
                state_dict |= self.router.state_dict(prefix=f"{prefix}router.")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
