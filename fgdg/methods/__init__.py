"""Training methods, each a LightningModule that states its difference from ERM."""

import pkgutil
from importlib import import_module

from fgdg.methods.alternating_dann import AlternatingDANN
from fgdg.methods.arm import ARM
from fgdg.methods.atsrl import ATSRL
from fgdg.methods.base import Method, MultiStepMethod, Part, Phase, Step, Update
from fgdg.methods.ccsa import CCSA
from fgdg.methods.cdann import CDANN
from fgdg.methods.cfsg import CFSG
from fgdg.methods.coral import CORAL
from fgdg.methods.cross_grad import CrossGrad
from fgdg.methods.csd import CSD
from fgdg.methods.dann import DANN
from fgdg.methods.ddaig import DDAIG
from fgdg.methods.dg_via_er import DGviaER
from fgdg.methods.eisnet import EISNet
from fgdg.methods.epi_fcr import EpiFCR
from fgdg.methods.eqrm import EQRM
from fgdg.methods.erm import ERM
from fgdg.methods.fact import FACT
from fgdg.methods.fact_dml import FACTDML
from fgdg.methods.fish import Fish
from fgdg.methods.fishr import Fishr
from fgdg.methods.fsdg import FSDG
from fgdg.methods.gmoe import GMoE
from fgdg.methods.group_dro import GroupDRO
from fgdg.methods.hssh import HSSH
from fgdg.methods.info_drop import InfoDrop
from fgdg.methods.irm import IRM
from fgdg.methods.jigen import JiGen
from fgdg.methods.l2a_ot import L2AOT
from fgdg.methods.linear_probe import LinearProbe
from fgdg.methods.masf import MASF
from fgdg.methods.mdgh import MDGH
from fgdg.methods.meta_reg import MetaReg
from fgdg.methods.miro import MIRO
from fgdg.methods.mixstyle import MixStyle
from fgdg.methods.mixup import Mixup
from fgdg.methods.mldg import MLDG
from fgdg.methods.mmd import MMD
from fgdg.methods.mmd_aae import MMDAAE
from fgdg.methods.mmld import MMLD
from fgdg.methods.pan import PAN
from fgdg.methods.ridg import RIDG
from fgdg.methods.rsc import RSC
from fgdg.methods.sagm import SAGM
from fgdg.methods.sagnet import SagNet
from fgdg.methods.sdvit import SDViT
from fgdg.methods.self_reg import SelfReg
from fgdg.methods.vrex import VREx

# Importing a method registers it, so a new method is one file.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
