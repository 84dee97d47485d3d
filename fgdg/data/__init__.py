"""Data modules. Each is a way to build an index; splits, samplers, views and loaders are shared."""

from fgdg.data.base import DomainData
from fgdg.data.benchmarks.birds31 import Birds31
from fgdg.data.benchmarks.camelyon17 import Camelyon17
from fgdg.data.benchmarks.compcars import CompCars
from fgdg.data.benchmarks.cub import CUBPaintings
from fgdg.data.benchmarks.demo import Demo
from fgdg.data.benchmarks.digits_dg import DigitsDG
from fgdg.data.benchmarks.domain_net import DomainNet
from fgdg.data.benchmarks.fmow import FMoW
from fgdg.data.benchmarks.iwildcam import IWildCam
from fgdg.data.benchmarks.office_home import OfficeHome
from fgdg.data.benchmarks.pacs import PACS
from fgdg.data.benchmarks.plants import Plants
from fgdg.data.benchmarks.remote_sensing import RemoteSensing
from fgdg.data.benchmarks.terra_incognita import TerraIncognita
from fgdg.data.benchmarks.vlcs import VLCS
from fgdg.data.contracts import Batch, Needs
from fgdg.data.folder import Folder
from fgdg.data.in_memory import Datasets, Table
from fgdg.data.index import Index
from fgdg.data.manifest import Manifest
from fgdg.images.reading import read_image
from fgdg.images.task import Task
