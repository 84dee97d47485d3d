"""Vision Mamba (Zhu et al., ICML 2024), tiny and small, with the class token in the middle of the sequence."""

from fgdg.backbones.vim.loading import VIM_VARIANTS, create_vim
from fgdg.backbones.vim.model import Vim

__all__ = ["VIM_VARIANTS", "Vim", "create_vim"]
