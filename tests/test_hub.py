"""The real huggingface_hub client against a loopback Hub. It reads its settings at import, so
each use is a process of its own."""

import threading

import pytest
from helpers import python
from hub_server import Hub

from mvdzoo import list_models
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER

PRELUDE = """
import pytest
from mvdzoo import MultiViewDisentangler
load = MultiViewDisentangler.from_pretrained
"""


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(hub, tmp_path):
    def run(script, **environment):
        settings = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_TOKEN": "test-token"}
        settings |= {"HF_HUB_DISABLE_XET": 1, "HF_HUB_OFFLINE": 0}
        return python("-c", PRELUDE + script, **settings | environment).stdout.split()

    return run


def zoo_files(name):
    return {
        f: (WEIGHTS_FOLDER / name / f).read_bytes() for f in ("config.json", "model.safetensors")
    }


def test_download_revision_cache_and_offline_use(hub, client):
    first = hub.commit("ann/model", zoo_files("edge-mnist"))
    hub.commit("ann/model", zoo_files("coil-20"))
    both = (
        f"print(load('ann/model').n_clusters, load('ann/model', revision='{first}').n_clusters)\n"
    )
    failures = """
with pytest.raises(FileNotFoundError, match="ann/absent"): load("ann/absent")
with pytest.raises(FileNotFoundError, match="v9"): load("ann/model", revision="v9")
"""
    assert client(both + both + failures) == ["20", "10"] * 2
    assert hub.downloads.count("model.safetensors") == 2
    hub.commits.clear()
    assert client(both + failures, HF_HUB_OFFLINE=1) == ["20", "10"]


def test_push_is_private_and_replaces_nothing_unasked(hub, client):
    hub.commit("ann/curated", {"README.md": b"curated"})
    assert client("""
load("edge-mnist").push_to_hub("ann/new")
with pytest.raises(FileExistsError): load("coil-20").push_to_hub("ann/new")
print(load("ann/new").n_clusters)
load("coil-20").push_to_hub("ann/new", overwrite=True)
print(load("ann/new").n_clusters)
load("coil-20").push_to_hub("ann/curated")
""") == ["10", "20"]
    assert hub.private["ann/new"]
    assert set(hub.files("ann/new")) == {"README.md", "config.json", "model.safetensors"}
    assert hub.files("ann/curated") == zoo_files("coil-20") | {"README.md": b"curated"}


def test_the_published_zoo_must_match_its_pins(hub, client):
    client("from mvdzoo.cli import app; app(['publish', '--namespace', 'team'])")
    assert set(hub.commits) == {f"team/{name}" for name in list_models()}
    assert {"README.md", "samples.webp"} <= set(hub.files("team/coil-20"))
    hub.commit("team/edge-fmnist", zoo_files("edge-mnist"))
    script = """
print(load("coil-20").n_clusters)
with pytest.raises(ValueError, match="SHA-256"): load("edge-fmnist")
"""
    assert client(script, MVDZOO_HUB_NAMESPACE="team") == ["20"]
    assert "model.safetensors" in hub.downloads
