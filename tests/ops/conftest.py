import sys

import pytest

from fgdg.ops import causal_conv
from fgdg.ops.scan import dispatch


@pytest.fixture
def fresh_choice(monkeypatch):
    """Forget which kernels were loaded, tried and announced, before the test and after it."""

    def forget():
        for cached in (dispatch._choose, causal_conv._kernel_works):
            cached.cache_clear()
        dispatch._said.clear()
        sys.modules.pop("fgdg.ops.scan.mamba_backend", None)

    monkeypatch.delenv("FGDG_SCAN", raising=False)
    forget()
    yield
    forget()
