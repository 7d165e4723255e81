"""Fitting on photos: the damping alone on made-up features, then `fit` itself."""

import pytest
import torch
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.encoders.damping import Damping
from mvdzoo.encoders.parts import Part, Parts
from mvdzoo.training import fit
from mvdzoo.training.damping import fit_damping

DIM, ITEMS = 96, 40
OWNERS = torch.arange(ITEMS).repeat(4)


def pictures(seed, varying, strength=12.0):
    """Four pictures of each item, which differ mostly in the `varying` dimensions."""
    generator = torch.Generator().manual_seed(seed)
    rows = torch.randn(ITEMS, DIM, generator=generator)[OWNERS]
    noise = torch.randn(len(rows), DIM, generator=generator)
    noise[:, varying] *= strength
    return rows + 0.5 * noise


@torch.no_grad()
def recall(projection, rows):
    codes = F.normalize(projection.transform(rows))
    return ((codes[ITEMS:] @ codes[:ITEMS].T).argmax(1) == OWNERS[ITEMS:]).float().mean()


def test_damping_helps_new_items_and_a_second_fit_keeps_the_first():
    projection, first, second = Damping(Parts(Part("look", DIM)), 16), [0, 1, 2], [3, 4, 5]
    untrained = recall(projection, pictures(1, first))
    assert fit_damping(projection, pictures(0, first), OWNERS)
    fitted = recall(projection, pictures(1, first))
    assert fitted > untrained + 0.2
    assert fit_damping(projection, pictures(2, second), OWNERS)
    assert recall(projection, pictures(1, first)) > fitted - 0.05
    assert recall(projection, pictures(3, second)) > untrained + 0.2


def test_damping_that_would_hurt_new_items_is_dropped():
    """Here items differ only in the directions in which one item's pictures differ too."""
    torch.manual_seed(0)
    rows = 0.3 * torch.randn(len(OWNERS), 1500)
    rows[:, :4] += 3 * torch.randn(ITEMS, 4)[OWNERS] + torch.randn(len(OWNERS), 4)
    projection = Damping(Parts(Part("look", 1500)), 16)
    projection.bias.data[0] = 1e-6  # as if a base had chosen the centre
    assert fit_damping(projection, rows, OWNERS) is None
    assert not projection.weight.any()


@pytest.mark.backbone
def test_fit_starts_from_a_photo_model_and_continues_from_its_result(tmp_path):
    torch.manual_seed(0)
    front = F.interpolate(torch.rand(10, 3, 4, 4), 64)
    views = {"front": front, "back": front.flip(3)}
    options = {"decoders": False, "progress": False, "report": False}
    model = fit(views, 2, base="photos-small", size=70, out=tmp_path, **options)
    assert (model.config.encoder.kind, model.config.size, model.n_clusters) == (
        "photos-small",
        70,
        2,
    )
    assert "dinov2" in (tmp_path / "README.md").read_text()
    loaded = MultiViewDisentangler.from_pretrained(tmp_path)
    assert loaded.encoder.non_photos.any()
    torch.testing.assert_close(loaded.encode_consistent(views), model.encode_consistent(views))

    gallery = Gallery(model)
    gallery.add(views)
    gallery.save(tmp_path / "old.gallery")
    later = fit({view: x[:5] for view, x in views.items()}, base=model, **options)
    assert torch.equal(
        later.projection.weight, model.projection.weight
    )  # too few items to add to it
    with pytest.raises(ValueError, match="weights"):
        Gallery.load(tmp_path / "old.gallery", later)
    with pytest.raises(ValueError, match="Leave out size"):
        fit(views, base=model, size=98, **options)


@pytest.mark.parametrize(
    ("name", "side"),
    [("vit_base_patch32_224", 128), ("vit_small_patch14_dinov2", 112), ("resnet18", 112)],
)
def test_a_backbone_sees_the_whole_picture(name, side):
    from mvdzoo.encoders.backbones import whole_patches

    assert whole_patches(name, 112) == side
