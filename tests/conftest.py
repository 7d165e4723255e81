import os
import shutil

import pytest
import torch
from hypothesis import HealthCheck, settings

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_sample

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

AVAILABLE = {
    "cuda": torch.cuda.is_available(),
    "public_data": "MVDZOO_DATA" in os.environ,
    "backbone": "MVDZOO_TEST_BACKBONES" in os.environ,
    "browser": bool(shutil.which("chromium")),
}


def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        if not AVAILABLE.get(marker.name, True):
            pytest.skip(f"needs {marker.name}")


@pytest.fixture(scope="session")
def model():
    return MultiViewDisentangler.from_pretrained("edge-mnist")


@pytest.fixture(scope="session")
def digits():
    return load_sample("edge-mnist")


@pytest.fixture(scope="session")
def images(digits):
    return digits.views["image"]


@pytest.fixture(scope="session")
def edges(digits):
    return digits.views["edge"]


@pytest.fixture(scope="session")
def labels(digits):
    return torch.tensor([int(label) for label in digits.labels])


@pytest.fixture
def data_root():
    return os.environ["MVDZOO_DATA"]
