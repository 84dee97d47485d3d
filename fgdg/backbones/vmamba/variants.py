"""The released ImageNet-1k classifiers, and a small one for quick runs."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Architecture:
    """All that decides the shapes of a VMamba's weights, apart from its head."""

    depths: tuple[int, ...]
    """Blocks in each stage."""
    width: int
    """Channels of stage 0. Each later stage doubles them."""
    ssm_ratio: float
    """Channels that are scanned, for each channel of the stage."""
    states: int = 1
    gated: bool = False
    vanilla: bool = False
    """The first release: a patch stem, patch merging and no MLP. Otherwise "v2": 3x3 convolutions and an MLP."""

    @property
    def widths(self) -> tuple[int, ...]:
        """Channels of each stage."""
        return tuple(self.width * 2**index for index in range(len(self.depths)))


class Variant(NamedTuple):
    """An architecture, the stochastic depth it was trained with, and its official weights."""

    architecture: Architecture
    drop_path: float
    url: str | None


def _vanilla(depth: int, width: int) -> Architecture:
    return Architecture((2, 2, depth, 2), width, ssm_ratio=2, states=16, gated=True, vanilla=True)


def _v2(depth: int, width: int, ssm_ratio: int, gated: bool = False) -> Architecture:
    return Architecture((2, 2, depth, 2), width, ssm_ratio, gated=gated)


# The release tags begin with "#", which has to stay escaped.
_RELEASES = "https://github.com/MzeroMiko/VMamba/releases/download/%23"
_V0, _V2, _FEBRUARY = f"{_RELEASES}v0cls", f"{_RELEASES}v2cls", f"{_RELEASES}20240220"

VARIANTS = {
    "vmamba_vanilla_tiny": Variant(_vanilla(9, 96), 0.2, f"{_V0}/vssmtiny_dp01_ckpt_epoch_292.pth"),
    "vmamba_vanilla_small": Variant(_vanilla(27, 96), 0.3, f"{_V0}/vssmsmall_dp03_ckpt_epoch_238.pth"),
    "vmamba_vanilla_base": Variant(_vanilla(27, 128), 0.6, f"{_V0}/vssmbase_dp06_ckpt_epoch_241.pth"),
    "vmamba_tiny_0220": Variant(_v2(4, 96, 2, gated=True), 0.2, f"{_FEBRUARY}/vssmtiny_dp02_ckpt_epoch_258.pth"),
    "vmamba_tiny_s2l5": Variant(_v2(5, 96, 2), 0.2, f"{_V2}/vssm_tiny_0230_ckpt_epoch_262.pth"),
    "vmamba_tiny_s1l8": Variant(_v2(8, 96, 1), 0.2, f"{_V2}/vssm1_tiny_0230s_ckpt_epoch_264.pth"),
    "vmamba_small_s2l15": Variant(_v2(15, 96, 2), 0.3, f"{_V2}/vssm_small_0229_ckpt_epoch_222.pth"),
    "vmamba_small_s1l20": Variant(_v2(20, 96, 1), 0.3, f"{_V2}/vssm1_small_0229s_ckpt_epoch_240.pth"),
    "vmamba_base_s2l15": Variant(_v2(15, 128, 2), 0.6, f"{_V2}/vssm_base_0229_ckpt_epoch_237.pth"),
    "vmamba_base_s1l20": Variant(_v2(20, 128, 1), 0.5, f"{_V2}/vssm1_base_0229s_ckpt_epoch_225.pth"),
    "vmamba_mini": Variant(Architecture((1, 1, 2, 1), 32, ssm_ratio=1), 0.0, None),
}
