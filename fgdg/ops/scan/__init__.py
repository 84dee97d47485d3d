"""Mamba's selective scan, along any table of orders, on a back end chosen by device."""

from fgdg.ops.scan.dispatch import check_backend, selective_scan, use_backend
from fgdg.ops.scan.inputs import ScanInputs, cross_orders
