"""HSSH: Bi, Yi, Zhan, Ji and Xia, AAAI 2025. `docs/hssh.md` maps its equations to this code."""

import logging
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.backbones.norms import batch_norms
from fgdg.data import Batch, Needs
from fgdg.errors import require
from fgdg.losses.hyperbolic import HyperbolicConsistency
from fgdg.methods.base import Method, Step
from fgdg.ops import style
from fgdg.ops.poincare import edge_share
from fgdg.ops.ranks import gather_all

log = logging.getLogger(__name__)

_EVERY_STAGE = (1, 2, 3, 4)


class Stream(NamedTuple):
    """One pass through the backbone."""

    maps: list[Tensor]
    """(B, C, H, W) for each hallucinated stage."""
    pooled: Tensor
    """(B, num_features)"""


class HSSH(Method):
    """Hyperbolic state space hallucination (Bi et al., AAAI 2025).

    Args:
        stages: The stages whose output is restyled, counted from 1. By default all, also where there are fewer.
        curvature: The c of the Poincaré ball.
        hmc_weight: The λ of Eq. 10.
        slopes: With `rotate` or `line`, fit a slope to each `image`, or one to the `batch`, as Eq. 2 is printed.
        new_style: `channels` fits a slope to each channel, and turns each of its points to a new one. `rotate` turns
            all of an image's points together, and `line` puts them on the new line. `spread` is not the paper's: it
            moves them along the directions in which the batch's images differ, by `reach`. `auto` is `rotate` on a
            backbone with BatchNorm, and `channels` on any other, where `rotate` hardly moves a style.
        literal_ball: Take Eq. 6-7 as printed. The distance then saturates on real features.
        restyled_batch_norm: Let the restyled stream move BatchNorm's running statistics.
        reach: With `spread`, how far each stage moves a style, in units of the spread between the batch's images.
    """

    own_needs = Needs(stages=True)

    def __init__(
        self,
        stages: tuple[int, ...] = _EVERY_STAGE,
        curvature: float = 0.1,
        hmc_weight: float = 0.5,
        slopes: Literal["image", "batch"] = "image",
        new_style: Literal["auto", "channels", "rotate", "line", "spread"] = "auto",
        literal_ball: bool = False,
        restyled_batch_norm: bool = False,
        reach: float = 0.25,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(curvature="(0, inf)", hmc_weight="[0, inf)", reach="[0, inf)")
        if new_style == "auto":
            new_style = "rotate" if batch_norms(self.backbone) or slopes == "batch" else "channels"
            self.hparams["new_style"] = new_style
        require(new_style != "channels" or slopes == "image", "model.slopes", slopes, "left out with `channels`")
        if tuple(stages) == _EVERY_STAGE:
            stages = _EVERY_STAGE[: len(self.backbone.widths) or None]
        self.stages = self.checked_stages(stages, "model.stages")
        self.hmc_weight, self.slopes, self.restyled_batch_norm = hmc_weight, slopes, restyled_batch_norm
        self.new_style, self.reach = new_style, reach
        self.move_style = style.onto_line if new_style == "line" else style.rotate
        self.consistency = HyperbolicConsistency(curvature, literal_ball)

    def step(self, batch: Batch) -> Step:
        """The terms of Eq. 10."""
        clean, restyled, stats = self.two_streams(batch.images)
        terms = {
            "cls": cross_entropy(self.head(clean.pooled), batch.fine),
            "cls_restyled": cross_entropy(self.head(restyled.pooled), batch.fine),
        }
        if self.hmc_weight:
            terms["hmc"] = self.hmc_weight * self.consistency(clean.maps, restyled.maps, self.groups(batch))
        return Step(terms, clean.pooled, batch.fine, batch.ids, stats)

    def two_streams(self, images: Tensor) -> tuple[Stream, Stream, dict[str, Tensor]]:
        """The clean and the restyled pass, which share all before the first hallucination, and figures to log."""
        restyled_maps = []
        stats: dict[str, Tensor] = {}

        def restyle(index: int, maps: Tensor) -> Tensor:
            if index + 1 in self.stages:
                maps, figures = self.hallucinate(maps)
                restyled_maps.append(maps)
                stats.update({f"stage{index + 1}/{name}": value for name, value in figures.items()})
            return maps

        maps, clean, restyled = self.backbone.fork(images, restyle, self.stages[0] - 1, self.restyled_batch_norm)
        return Stream([maps[stage - 1] for stage in self.stages], clean), Stream(restyled_maps, restyled), stats

    def hallucinate(self, maps: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Eq. 1-3: give maps (B, C, H, W) new styles, drawn from those of the global batch, and figures to log."""
        own = style.style_of(maps)
        new, figures = self.draw_styles(own, style.Style(*gather_all(*own)), self.uniform)
        figures["near_edge"] = edge_share(self.consistency.embed(own.mu[..., None, None]), self.consistency.curvature)
        return style.restyle(maps, own, new), figures

    def draw_styles(
        self, own: style.Style, batch: style.Style, uniform: Callable[..., Tensor]
    ) -> tuple[style.Style, dict[str, Tensor]]:
        """New styles for `own` (B, C), and figures to log.

        Args:
            own: The styles to change.
            batch: (N, C), whose range of slopes or whose spread says how far.
            uniform: Is given a shape, and draws from [0, 1).
        """
        if self.new_style == "spread":
            new = style.scatter(own, batch, uniform(len(own.mu), len(batch.mu)), self.reach)
            return new, {"reach": style.reach_of(own, new, batch)}
        if self.new_style == "channels":
            angles = style.channel_angles(batch)
            low, high = style.widen_angles(angles)
            new = style.turn_channels(own, batch, low.lerp(high, uniform(*own.mu.shape)) - angles)
            figures = {"degrees_min": low.rad2deg(), "degrees_max": high.rad2deg()}
            return new, figures | {"reach": style.reach_of(own, new, batch)}
        pooled_slope = style.slope(batch, pooled=True)
        seen = style.slope(batch) if self.slopes == "image" else pooled_slope
        low, high = style.widen(seen)
        drawn = low + (high - low) * uniform(len(own.mu))
        new, start = self.move_style(own, drawn), style.slope(own)
        return new, {
            "slope_pooled": pooled_slope,
            "slope_min": seen.min(),
            "slope_max": seen.max(),
            "widened_min": low,
            "widened_max": high,
            "slope_change_drawn": (drawn - start).abs().mean(),
            "slope_change_reached": (style.slope(new) - start).abs().mean(),
            "reach": style.reach_of(own, new, batch),
        }

    def groups(self, batch: Batch) -> Tensor:
        """The labels (B) whose images Eq. 8 pulls together."""
        level = self.task.coarse_level
        return batch.fine if level is None else batch.coarse[:, list(self.task.levels).index(level)]

    def on_fit_start(self) -> None:
        """Say when the fine labels stand in for coarse ones."""
        super().on_fit_start()
        if self.task.coarse_level is None and self.hmc_weight:
            log.info("the data has no coarse labels, so HSSH's consistency term uses the fine ones")
