"""Image encoders whose stages' maps can be read and changed on the way."""

from fgdg.backbones.base import Backbone, Features, Offers
from fgdg.backbones.create import create_backbone, has_released_weights
from fgdg.backbones.vmamba.loading import load_vmamba
