import os
import re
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
# The quickest tests that reach every library.
AT_MINIMUM = re.compile(
    r"test_(checkpoints|cli|datasets|gallery|migration|model|pictures|vector_reading)\.py"
    r"|test_(push_is|the_readmes_digits|a_saved_copy|the_estimator_(?!passes)|onnx_export|plots_are)"
    r"|test_(a_model_that_cannot_draw|timm_backbones.False)"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if AT_MINIMUM.search(item.nodeid):
            item.add_marker("minimum")


def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        if not AVAILABLE.get(marker.name, True):
            pytest.skip(f"needs {marker.name}")


@pytest.fixture(scope="module")
def model():
    return MultiViewDisentangler.from_pretrained("edge-mnist")


@pytest.fixture(autouse=True)
def source_kept(request, monkeypatch):
    """Saving makes a folder the model's source, which must not reach the next test."""
    if "model" in request.fixturenames:
        monkeypatch.setattr(request.getfixturevalue("model"), "source", "edge-mnist")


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
