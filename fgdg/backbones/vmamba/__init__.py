"""VMamba (Liu et al., NeurIPS 2024), channels last, in every released variant."""

from fgdg.backbones.vmamba.loading import create_vmamba, load_vmamba
from fgdg.backbones.vmamba.model import VMamba
from fgdg.backbones.vmamba.variants import VARIANTS

__all__ = ["VARIANTS", "VMamba", "create_vmamba", "load_vmamba"]
