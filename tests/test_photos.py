"""The general photo models. The heavy tests use `photos-small`, which shares all their code."""

import zipfile

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.encoders.colour import subject_colours

load = MultiViewDisentangler.from_pretrained
PRODUCTS = ("Banana", "Kiwi", "Leek", "Oatly-Oat-Milk")


@pytest.fixture(scope="module")
def small():
    return load("photos-small")


@pytest.fixture
def groceries(data_root, tmp_path):
    """Each product's catalogue picture, and three phone photos of each."""
    folder, archive = tmp_path, zipfile.ZipFile(f"{data_root}/grocery.zip")
    names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
    catalogue = [archive.extract(f"grocery/catalogue/{p}.jpg", folder) for p in PRODUCTS]
    phone = [[name for name in names if f"/test/{product}/" in name][:3] for product in PRODUCTS]
    return catalogue, [archive.extract(name, folder) for some in phone for name in some]


@given(st.tuples(*[st.floats(0, 1)] * 3))
def test_a_subjects_colours_barely_depend_on_its_backdrop(backdrop):
    pictures = torch.tensor([backdrop, (1, 1, 1), (1, 1, 1)])[..., None, None].repeat(1, 1, 64, 64)
    subjects = torch.tensor([[0.9, 0.1, 0.1], [0.9, 0.1, 0.1], [0.1, 0.2, 0.9]])
    pictures[..., 16:48, 16:48] = subjects[..., None, None]
    red, red_on_white, blue = subject_colours(pictures)
    assert red.norm() == pytest.approx(1, abs=1e-5)
    assert red @ red_on_white > 0.75 > 0.3 > red_on_white @ blue


@pytest.mark.backbone
@pytest.mark.public_data
@pytest.mark.parametrize("name", ["photos", "photos-small"])
def test_phone_photos_find_their_product_and_group_by_it(name, groceries):
    model, (catalogue, phone) = load(name), groceries
    gallery = Gallery(model)
    gallery.add(catalogue, PRODUCTS)
    assert [ids[0] for ids in gallery.search(phone[::3], top=1)[1]] == list(PRODUCTS)
    assert model.n_clusters is None
    assert "Apache-2.0" in model.card
    odd = torch.stack([torch.rand(3, 90, 90), torch.full((3, 90, 90), 0.4)])
    assert model.familiarity(odd).max() < 0.5 < model.familiarity(phone[0])
    if name == "photos-small":
        found = model.cluster(phone, n_clusters=4)
        assert found.view(4, 3).unique(dim=1).flatten().sort().values.tolist() == [0, 1, 2, 3]


@pytest.mark.backbone
@pytest.mark.public_data
def test_a_code_depends_on_neither_batch_nor_view_names(small, groceries):
    photos = groceries[0][:3]
    codes = small.encode_consistent(photos)
    alone = torch.cat([small.encode_consistent({"any name": photo}) for photo in photos])
    torch.testing.assert_close(alone, codes, atol=1e-4, rtol=0)


@pytest.mark.backbone
@pytest.mark.public_data
def test_the_pose_code_comes_from_one_picture_alone(small, groceries):
    catalogue, phone = groceries
    encoding = small.encode({"studio": catalogue[:2], "shelf": [phone[0], None]})
    studio, shelf = encoding.specific["studio"], encoding.specific["shelf"]
    assert studio.shape[1] <= 512
    assert F.cosine_similarity(studio[:1], small.encode_specific(catalogue[0])["image"]) > 0.999
    assert F.cosine_similarity(studio[0], studio[1], 0) < 0.9
    assert shelf[1].isnan().all()
    assert small.encode_specific({"a": catalogue[:1], "b": [None]})["b"].isnan().all()
    with pytest.raises(ValueError, match="no decoders"):
        small.generate([0])


@pytest.mark.backbone
def test_a_saved_copy_is_the_same_model(small, tmp_path):
    small.save_pretrained(tmp_path)
    assert load(tmp_path).fingerprint() == small.fingerprint()


def test_a_backbone_that_is_not_cached_gives_a_clear_error_offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"once with a connection.*ViT-B-16-SigLIP"):
        load("photos")
