import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FGDG_TEST_DATA"):
        pytest.skip("FGDG_TEST_DATA does not name the folder of real images")
    return Path(os.environ["FGDG_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def oracle(real_data):
    return real_data.parent / "vmamba_oracle"
