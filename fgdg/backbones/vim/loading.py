"""The released Vim classifiers, and building a backbone from one."""

from pathlib import Path
from typing import NamedTuple

import torch

from fgdg.backbones.vim.model import PATCH, Vim, grid_side, resampled
from fgdg.backbones.weights import downloaded, read_state_dict, require_fit
from fgdg.errors import FgdgError, require, setting


class Variant(NamedTuple):
    """An architecture, the stochastic depth it was trained with, and its official weights."""

    width: int
    stride: int
    drop_path: float
    url: str

    @property
    def grid(self) -> tuple[int, int]:
        """The patches of the 224-pixel images that it was trained on."""
        return (grid_side(224, self.stride),) * 2

    @property
    def table(self) -> torch.Size:
        """The shape of its position table, which no two variants share."""
        return torch.Size((1, self.grid[0] ** 2 + 1, self.width))


_TINY = "https://huggingface.co/hustvl/Vim-tiny-midclstok/resolve/main/vim_t_midclstok"
_SMALL = "https://huggingface.co/hustvl/Vim-small-midclstok/resolve/main/vim_s_midclstok"

VIM_VARIANTS = {
    "vim_tiny": Variant(192, 16, 0.0, f"{_TINY}_76p1acc.pth"),
    "vim_small": Variant(384, 16, 0.05, f"{_SMALL}_80p5acc.pth"),
    "vim_tiny_stride8": Variant(192, 8, 0.0, f"{_TINY}_ft_78p3acc.pth"),
    "vim_small_stride8": Variant(384, 8, 0.0, f"{_SMALL}_ft_81p6acc.pth"),
}


def create_vim(name: str, pretrained: bool | str, image_size: int) -> Vim:
    """Build one of `VIM_VARIANTS`.

    Args:
        name: The variant.
        pretrained: True for the official weights, downloaded once; a file of them; or False for random weights.
        image_size: The side of the images it will see.

    Raises:
        FgdgError: The weights cannot be had, or differ from the variant outside the head.
    """
    variant = VIM_VARIANTS[name]
    require(image_size >= PATCH, "data.image_size", image_size, f"at least {PATCH}, the side of Vim's patches")
    model = Vim(variant.width, variant.stride, variant.drop_path, image_size)
    if not isinstance(pretrained, bool):
        _load(model, name, pretrained)
    elif pretrained:
        with downloaded(variant.url) as file:
            _load(model, name, file)
    return model


def _load(model: Vim, name: str, file: str | Path) -> None:
    # Vim's training script picks its best epoch by the trained weights, not by their moving average.
    state = {key: value for key, value in read_state_dict(file, averaged=False).items() if not key.startswith("head.")}
    remedy = f"pass {setting('model.pretrained', 'FILE')} with the official weights of {name}"
    for other, variant in VIM_VARIANTS.items():
        if other != name and "norm_f.weight" in state and state.get("pos_embed", torch.ones(0)).shape == variant.table:
            raise FgdgError(f"{file} holds {other}, not {name}", f"set {setting('model.backbone', other)}, or {remedy}")
    variant = VIM_VARIANTS[name]
    shapes = {key: value.shape for key, value in model.named_parameters()} | {"pos_embed": variant.table}
    require_fit(state, shapes, file, remedy)
    state["pos_embed"] = resampled(state["pos_embed"].float(), variant.grid, model.grid)
    model.load_state_dict(dict(model.named_buffers()) | state)
