"""The photo models' transformers: their integer route, and weights that a user changes."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_sample_images
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import nn
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.checkpoints import hub
from mvdzoo.devices import has_fast_int8
from mvdzoo.encoders import int8
from mvdzoo.encoders.frozen import Unread, pinned_file, values_of
from mvdzoo.encoders.towers import DINO_BASE, DINO_SMALL, SIGLIP, Tower
from mvdzoo.views.pixels import resize

load = MultiViewDisentangler.from_pretrained
needs_int8 = pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="not an x86 CPU")
MATRIX = "encoder.towers.0.network.blocks.5.mlp.fc2.weight"


@pytest.fixture(scope="module")
def photos():
    """Corners of the sample photos, upside down, so not what the calibration saw."""
    whole = torch.stack([torch.tensor(x) for x in load_sample_images().images]).permute(0, 3, 1, 2)
    return resize(whole[..., 100:, 200:].flip(2), 224) / 255


@pytest.fixture
def small():
    return load("photos-small")


@needs_int8
@pytest.mark.minimum
@settings(max_examples=15)
@given(st.integers(0, 2**16), st.booleans())
def test_an_integer_product_is_close_and_each_row_is_its_own(seed, after_gelu):
    torch.manual_seed(seed)
    weight, bias, sizes = torch.randn(48, 64), torch.randn(48), 10 ** (2 * torch.rand(9, 1))
    x = (F.gelu if after_gelu else torch.clone)(torch.randn(9, 64) * sizes)
    calibration = int8.Calibration(torch.zeros(64), 0.5 + torch.rand(64), after_gelu)
    packed, plain = (int8.Product(weight, calibration, packed) for packed in (True, False))
    found, exact = packed(x.clone(), bias), F.linear(x, weight, bias)
    assert ((found - exact).norm(dim=1) / exact.norm(dim=1)).max() < 0.06
    assert torch.equal(plain(x[3:4].clone(), bias), found[3:4])


@pytest.mark.backbone
@pytest.mark.parametrize("backbone", [SIGLIP, DINO_BASE, DINO_SMALL], ids=lambda b: b.name)
@torch.no_grad()
def test_a_tower_is_timms_network(backbone):
    tower, pictures = Tower(backbone, 64), torch.rand(1, 3, 64, 64)
    with torch.device("meta"):
        theirs = timm.create_model(backbone.name, num_classes=0, img_size=tower.side)
    path = pinned_file(backbone.repo, backbone.file, backbone.revision, backbone.sha256)
    state = {name: x.data for name, x in Unread.all_in(path, backbone.prefix).items()}
    theirs.load_state_dict(checkpoint_filter_fn(state, theirs), assign=True)
    assert (backbone.mean, backbone.std) == tuple(theirs.pretrained_cfg[k] for k in ("mean", "std"))
    pictures, (mean, std) = resize(pictures, tower.side), tower.statistics
    if tower.mask is None:
        expected = theirs((pictures - mean) / std)
    else:
        first = theirs.num_prefix_tokens
        tokens = theirs._pos_embed(theirs.patch_embed((pictures - mean) / std))
        tokens = tokens[:, [0, *range(first), *(first + tower.kept)]]
        for block in theirs.blocks:
            tokens = block(tokens, attn_mask=tower.mask)
        expected = theirs.norm(tokens[:, 0])
    torch.testing.assert_close(tower(pictures)[0], expected, atol=1e-3, rtol=1e-3)


@needs_int8
@pytest.mark.backbone
@pytest.mark.parametrize("name", ["photos", "photos-small"])
def test_integers_are_the_default_and_agree_with_float32(name, photos, monkeypatch):
    model = load(name)
    quick = model.encode_consistent(photos[:1])
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    assert 0.995 < F.cosine_similarity(quick, model.encode_consistent(photos[:1])) < 0.99999


@pytest.mark.backbone
def test_threads_share_a_model_and_the_batch_does_not_matter(small, photos):
    jobs = [photos[:1], photos, photos[1:], photos.flip(0)]
    with ThreadPoolExecutor(4) as pool:
        first, both, second, turned = pool.map(small.encode_consistent, jobs)
    torch.testing.assert_close(torch.cat([first, second]), both, atol=1e-5, rtol=0)
    torch.testing.assert_close(turned.flip(0), both, atol=1e-5, rtol=0)


@needs_int8
@pytest.mark.backbone
def test_ordinary_use_leaves_the_matrices_on_disk(small, photos, tmp_path):
    gallery = Gallery(small.to("cpu").requires_grad_(False).train())
    gallery.add(photos)
    gallery.search(photos[:1])
    gallery.save(tmp_path / "some.gallery")
    small.save_pretrained(tmp_path / "copy")
    assert isinstance(small.get_parameter(MATRIX), Unread)
    assert (tmp_path / "copy" / "model.safetensors").stat().st_size < 1 << 20


def fused_step(model, weight):
    weight.grad = torch.ones_like(weight).mul_(torch.randn(weight.shape))
    torch.optim.AdamW([weight], 0.1, fused=True).step()


def through_numpy(model, weight):
    weight.detach().numpy()[:] *= -1


def new_data(model, weight):
    weight.data = -values_of(weight)


EDITS = {
    "fused optimiser": fused_step,
    "data": lambda model, weight: weight.data.neg_(),
    "numpy": through_numpy,
    "new data": new_data,
    "state": lambda model, w: model.load_state_dict({MATRIX: -values_of(w)}, strict=False),
}


@pytest.mark.backbone
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_each_edit_reaches_codes_fingerprint_gallery_and_folder(small, photos, edit, tmp_path):
    photo, gallery = photos[:1], Gallery(small)
    gallery.add(photo)
    for _ in range(2):  # the first edit is of an unread tensor, and the second is not
        before, fingerprint = small.encode_consistent(photo), small.fingerprint()
        edit(small, small.get_parameter(MATRIX))
        after = small.encode_consistent(photo)
        assert F.cosine_similarity(after, before) < 0.98
        assert small.fingerprint() != fingerprint
        if len(gallery):
            with pytest.raises(ValueError, match="other weights"):
                gallery.search(photo)
            assert [name for name in small.saved_state() if "towers" in name] == [MATRIX]
            small.save_pretrained(tmp_path)
            torch.testing.assert_close(load(tmp_path).encode_consistent(photo), after)
            gallery = Gallery(small)


@pytest.mark.backbone
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_the_same_model_and_then_its_own(small, photos, clone):
    codes, twin = small.encode_consistent(photos[:1]), clone(small)
    assert twin.fingerprint() == small.fingerprint()
    torch.testing.assert_close(twin.encode_consistent(photos[:1]), codes)
    twin.get_parameter(MATRIX).data.neg_()
    assert F.cosine_similarity(twin.encode_consistent(photos[:1]), codes) < 0.98
    torch.testing.assert_close(small.encode_consistent(photos[:1]), codes)


@pytest.mark.backbone
def test_an_adapter_or_a_hook_is_not_passed_over(small, photos):
    before, blocks = small.encode_consistent(photos[:1]), small.encoder.towers[0].network.blocks
    with blocks[5].mlp.fc2.register_forward_hook(lambda layer, x, y: -y):
        assert F.cosine_similarity(small.encode_consistent(photos[:1]), before) < 0.98
    blocks[5].mlp.fc2 = nn.Sequential(blocks[5].mlp.fc2, nn.Threshold(torch.inf, 0))
    assert F.cosine_similarity(small.encode_consistent(photos[:1]), before) < 0.99


@pytest.mark.backbone
def test_another_type_keeps_the_hubs_weights_out_of_the_folder(small, photos):
    before = small.encode_consistent(photos[:1])
    assert not any("towers" in name for name in small.double().saved_state())
    assert F.cosine_similarity(small.encode_consistent(photos[:1]), before) > 0.995
    assert not any("towers" in name for name in small.bfloat16().saved_state())


@pytest.mark.backbone
def test_a_block_compiles_whole_while_its_weights_are_unread(small):
    block, tokens = small.encoder.towers[0].network.blocks[0], torch.rand(1, 5, 384)
    compiled = torch.compile(block, fullgraph=True, backend="eager")(tokens)
    torch.testing.assert_close(compiled, block(tokens))


def test_a_hub_file_is_checked_once_and_again_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    path, checks = tmp_path / "models--owner--name" / "snapshots" / "commit" / "file", []
    path.parent.mkdir(parents=True)
    path.write_bytes(b"weights")
    monkeypatch.setattr(hub, "download_file", lambda *given: checks.append(given[3]) or path)
    for sha256 in ("a", "a", "b", "a"):
        assert pinned_file("owner/name", "file", "commit", sha256) == path
    path.write_bytes(b"cut")
    pinned_file("owner/name", "file", "commit", "a")
    assert checks == ["a", "b", "a"]
