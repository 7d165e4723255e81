import json
import shutil

import pytest
import torch
from helpers import ROOT, same_weights
from safetensors.torch import load, save

from mvdzoo import MultiViewDisentangler
from mvdzoo.files import atomic_path

load_model = MultiViewDisentangler.from_pretrained


@pytest.fixture
def folder(model, tmp_path):
    model.save_pretrained(tmp_path / "saved")
    return tmp_path / "saved"


def test_a_saved_model_reloads_exactly(folder):
    changed = load_model(folder)
    changed.clusters.head.bias.data += 1e-5  # half precision cannot hold this
    changed.save_pretrained(folder, overwrite=True)
    assert same_weights(load_model(str(folder)), changed)
    assert {p.name for p in folder.iterdir()} == {"config.json", "model.safetensors", "README.md"}


def test_a_model_is_replaced_only_when_asked_and_a_card_never(model, folder):
    (folder / "README.md").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite"):
        model.save_pretrained(folder)
    model.save_pretrained(folder, overwrite=True)
    assert (folder / "README.md").read_text() == "mine"


def test_a_generated_card_follows_the_model_until_it_is_edited(folder):
    card, other = folder / "README.md", load_model("coil-20")
    assert "# edge-mnist" in card.read_text("utf-8")
    other.card = None
    other.save_pretrained(folder, overwrite=True)
    text = card.read_text("utf-8")
    assert "20 clusters" in text
    card.write_text(edited := text.replace("license: unknown", "license: mit"), "utf-8")
    load_model("edge-mnist").save_pretrained(folder, overwrite=True)
    assert card.read_text("utf-8") == edited


def test_a_generated_card_of_format_1_is_replaced(model, tmp_path):
    shutil.copytree(ROOT / "tests/format_1/compact", tmp_path, dirs_exist_ok=True)
    assert "It sorts items" in (tmp_path / "README.md").read_text("utf-8")
    model.save_pretrained(tmp_path, overwrite=True)
    assert "# edge-mnist" in (tmp_path / "README.md").read_text("utf-8")


def test_another_programs_config_is_never_replaced(model, tmp_path):
    (tmp_path / "config.json").write_text('{"theme": "dark"}')
    with pytest.raises(FileExistsError, match="not an mvdzoo model's"):
        model.save_pretrained(tmp_path, overwrite=True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "file"
    target.write_text("old")

    def fail_half_way():
        with atomic_path(target) as scratch:
            scratch.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_half_way()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_loading_leaves_the_random_numbers_alone():
    before = torch.get_rng_state()
    load_model("edge-mnist")
    assert torch.equal(before, torch.get_rng_state())


def test_an_unknown_name_lists_the_zoo():
    with pytest.raises(ValueError, match=r"edge-mnist.*coil-20"):
        load_model("mnist")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: raw[: len(raw) // 2], "truncated"),
        (lambda raw: raw[:-1] + bytes([raw[-1] ^ 1]), "altered"),
        (
            lambda raw: save({k: v for k, v in load(raw).items() if k != "clusters.head.bias"}),
            "head.bias",
        ),
        (lambda raw: save(load(raw) | {"extra": torch.ones(1)}), "extra"),
    ],
)
def test_damaged_weights_are_refused(folder, damage, message):
    weights = folder / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_model(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "Upgrade mvdzoo"),
        ({"views": [{"kind": "picture", "name": "a", "size": 10**6}]}, "size must be"),
        ({"vae": {"size": 1024, "hidden": [4096]}}, "limit"),
        ({"encoder": {"widths": [10**6] * 4}}, "widths must be"),
        ({"encoder": {"kind": "timm", "backbone": "local-dir:x"}}, "Unknown backbone"),
        ({"views": [{"kind": "smell", "name": "a"}]}, "kind 'smell'"),
        ({"poses": "no"}, "true or false"),
        ({"views": None}, "cannot be used"),
    ],
)
def test_bad_configs_are_refused(folder, change, message):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load_model(folder)


def test_a_pickle_is_never_loaded(model, folder):
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        load_model(folder)
