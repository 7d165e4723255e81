"""The real huggingface_hub client against a loopback Hub. It reads its settings at import, so
each use is a process of its own."""

import json
import re
import threading

import pytest
import yaml
from helpers import python
from hub_server import Hub

from mvdzoo import list_models
from mvdzoo.checkpoints.cards import default_card, stamped
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.checkpoints.sources import locate

PRELUDE = """
import time
import pytest
time.sleep = lambda seconds: None  # the client waits between its tries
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


def test_a_damaged_cache_is_mended_and_the_commit_is_kept(hub, client):
    commit = hub.commit("ann/model", zoo_files("edge-mnist"))
    script = """
import os, pathlib
print(load("ann/model").revision)
for name in ("model.safetensors", "config.json"):
    next(pathlib.Path(os.environ["HF_HOME"]).rglob(name)).write_bytes(b"cut short")
    print(load("ann/model").n_clusters)
"""
    assert client(script) == [commit, "10", "10"]


def test_a_gallery_finds_its_model_after_a_later_push(hub, client, tmp_path):
    start = f"from mvdzoo import Gallery\npath = {str(tmp_path / 'g')!r}\n"
    commit = hub.commit("ann/model", zoo_files("edge-mnist"))
    client(start + "Gallery(load('ann/model')).save(path)")
    hub.commit("ann/model", zoo_files("coil-20"))
    assert client(start + "print(Gallery.load(path).model.revision)") == [commit]


def test_push_is_private_and_replaces_nothing_unasked(hub, client):
    hub.commit("ann/curated", {"README.md": b"curated"})
    hub.commit("ann/public", {})
    assert client("""
load("edge-mnist").push_to_hub("ann/new")
with pytest.raises(FileExistsError): load("coil-20").push_to_hub("ann/new")
print(load("ann/new").n_clusters)
load("coil-20").push_to_hub("ann/new", overwrite=True)
print(load("ann/new").n_clusters)
with pytest.raises(PermissionError, match="is public"):
    load("coil-20").push_to_hub("ann/public", overwrite=True)
load("coil-20").push_to_hub("ann/curated", private=False)
""") == ["10", "20"]
    assert hub.private["ann/new"]
    assert not hub.files("ann/public")
    assert set(hub.files("ann/new")) == {"README.md", "config.json", "model.safetensors"}
    assert b"# coil-20" in hub.files("ann/new")["README.md"]
    assert_sound_card(hub.files("ann/new"))
    assert hub.files("ann/curated")["README.md"] == b"curated"
    assert (
        hub.files("ann/curated")["model.safetensors"] == zoo_files("coil-20")["model.safetensors"]
    )


def test_refusals_rate_limits_and_dropped_connections_are_one_line(hub, client):
    uploads = {"forbidden/commit": 403, "limited/preupload": 429, "PUT": "drop", "cut/com": "drop"}
    downloads = {"busy/resolve": 429, "GET /ann/lost/resolve/.*safetensors": "drop"}
    hub.faults = uploads | downloads
    for repo in ("ann/busy", "ann/lost"):
        hub.commit(repo, zoo_files("edge-mnist"))
    client("""
from mvdzoo.checkpoints.hub import upload
def fails(action, words):
    with pytest.raises(OSError, match=words) as caught:
        action()
    assert "\\n" not in str(caught.value)
for repo, words in [("ann/forbidden", "403"), ("ann/limited", "429"), ("ann/cut", "disconnected")]:
    options = {"private": True, "overwrite": False, "token": None}
    fails(lambda: upload({"config.json": b"{}"}, repo, **options), f"{repo}.*{words}")
fails(lambda: load("coil-20").push_to_hub("ann/large"), "ann/large.*disconnected")
fails(lambda: load("ann/busy"), "429")
fails(lambda: load("ann/lost"), "model.safetensors.*disconnected")
""")
    assert not hub.files("ann/large")


def assert_sound_card(files):
    card = files["README.md"].decode()
    header = yaml.safe_load(card.split("---\n")[1])
    assert (header["library_name"], "license" in header) == ("mvdzoo", True)
    encoder = json.loads(files["config.json"])["encoder"]
    assert ("timm/" in str(header.get("base_model"))) == encoder["frozen"]
    assert set(re.findall(r"!\[.*?\]\((.*?)\)", card)) <= set(files)


@pytest.mark.parametrize("name", list_models())
def test_a_model_like_the_zoos_gets_a_sound_card(name):
    assert_sound_card(zoo_files(name) | {"README.md": default_card(locate(name).config).encode()})


def test_the_published_zoo_must_match_its_pins(hub, client):
    hub.commit("team/coil-20", {"README.md": stamped("An earlier card").encode()})
    client("from mvdzoo.cli import app; app(['publish', '--namespace', 'team', '--overwrite'])")
    for repo in hub.commits:
        assert_sound_card(hub.files(repo))
    assert set(hub.commits) == {f"team/{name}" for name in list_models()}
    assert {"README.md", "coil-20/samples.webp"} <= set(hub.files("team/coil-20"))
    hub.commit("team/edge-fmnist", zoo_files("edge-mnist"))
    script = """
print(load("coil-20").n_clusters)
print(load("edge-fmnist").cluster_names[1])  # another release's model is not taken for it
with pytest.raises(ValueError, match="SHA-256"): load("edge-fmnist", revision="main")
"""
    assert client(script, MVDZOO_HUB_NAMESPACE="team") == ["20", "trouser"]
    assert "model.safetensors" in hub.downloads
