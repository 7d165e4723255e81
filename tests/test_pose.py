import os
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.config import VaeConfig
from mvdzoo.data.public import load_public
from mvdzoo.decoders.flow import ClusterFlow
from mvdzoo.encoders.layout import POSE_DIM, layout_grid, pose_code
from mvdzoo.generation import targets
from mvdzoo.report import plots
from mvdzoo.training import fit, load_recipe
from mvdzoo.training.recipe import Schedule
from mvdzoo.training.stages.latents import fit_slopes


def places_of(side):
    line = (torch.arange(side) + 0.5) / side - 0.5
    return torch.cartesian_prod(line, line)


@given(st.integers(0, 99), st.integers(2, 14), st.sampled_from([5, 384]))
def test_a_pose_code_is_a_unit_row_of_its_own_tokens(seed, side, channels):
    torch.manual_seed(seed)
    tokens, places = torch.randn(3, side * side, channels), places_of(side)
    codes = pose_code(layout_grid(tokens, places))
    assert codes.shape == (3, POSE_DIM)
    torch.testing.assert_close(codes.norm(dim=1), torch.ones(3))
    torch.testing.assert_close(pose_code(layout_grid(tokens[1:2], places)), codes[1:2])


def test_a_pose_code_follows_where_the_parts_are_and_not_what_all_tokens_share():
    torch.manual_seed(0)
    parts, places = torch.randn(12, 12, 384), places_of(12)
    first, second = 3 * torch.randn(2, 384)
    tokens = torch.stack([parts + first, parts + second, parts.flip(1) + first]).flatten(1, 2)
    code, other_object, turned = pose_code(layout_grid(tokens, places))
    assert code @ other_object > 0.9
    assert code @ turned < 0.2


@given(st.integers(0, 99), st.floats(0, 30))
def test_light_tails_change_only_far_codes_and_lose_nothing(seed, length):
    torch.manual_seed(seed)
    flow, cluster = ClusterFlow(9, 1, light_tails=True), torch.zeros(1, dtype=torch.long)
    latent = F.normalize(torch.randn(1, 9)) * length
    code = flow.codes(latent, cluster)
    assert code.norm() < 7
    assert length > 3.99 or torch.equal(code, latent)
    torch.testing.assert_close(flow.inverse(code, cluster), latent, atol=1e-4, rtol=1e-4)


def test_a_cluster_has_its_own_slopes_and_none_from_one_photo():
    torch.manual_seed(0)
    clusters = torch.arange(3).repeat_interleave(torch.tensor([900, 300, 1]))
    poses, slopes = torch.randn(len(clusters), 1), torch.zeros(3, 1, 1)
    latents = poses * torch.tensor([2.0, -2, 9])[clusters, None] + 5 * clusters[:, None]
    fit_slopes(slopes, poses, latents, clusters)
    assert slopes.flatten().tolist() == pytest.approx([2, -2, 0], abs=0.02)


@pytest.mark.public_data
def test_no_pairing_of_unseen_poses_lets_the_specific_codes_lead():
    model = MultiViewDisentangler.from_pretrained("coil-20")
    codes = model.encode(load_public("coil-20", "test", os.environ["MVDZOO_DATA"]))
    longest = max(float(code.norm(dim=1).max()) for code in codes.specific.values())
    assert 2**0.5 * longest < codes.consistent.norm(dim=1).min()


def shapes(count, seed):
    """Red squares, then green discs, on the left or on the right; and which are on the right."""
    generator = torch.Generator().manual_seed(seed)
    right, is_disc = torch.arange(count) % 2 == 1, torch.arange(count) >= count // 2
    centres = 0.08 * torch.randn(count, 2, generator=generator)
    centres[:, 1] += 0.4 * right - 0.2
    offsets = places_of(56) - centres[:, None]
    radii = offsets.norm(dim=2).where(is_disc[:, None], offsets.abs().amax(2))
    colours = F.one_hot(is_disc.long(), 3).float()[..., None]
    return ((radii < 0.17)[:, None] * colours).view(-1, 3, 56, 56), right, is_disc


@pytest.fixture(scope="module")
def fitted():
    short = Schedule(60, 999, 32, 5e-3)
    recipe = replace(
        load_recipe("photos-small"),
        size=56,
        vae=VaeConfig(14, 4, hidden=(64,), prior=4, light_tails=True),
        specific=replace(short, steps=400),
        flow=short,
        completion=replace(short, steps=2),
        pretrained_loss=False,
    )
    return fit({"photo": shapes(64, 0)[0]}, 2, recipe=recipe, progress=False, device="cpu")


@pytest.mark.backbone
def test_a_fitted_models_code_finds_a_pose_and_draws_it_in_another_cluster(fitted):
    pictures, right, is_disc = shapes(32, 1)
    encoding = fitted.encode(pictures)
    codes, ids = F.normalize(encoding.specific["photo"]), encoding.probs.argmax(1)
    assert torch.equal(ids == ids[-1], is_disc)
    nearest = (codes @ codes.T).masked_fill(is_disc[:, None] == is_disc, -2).argmax(1)
    assert (right[nearest] == right).sum() >= 28

    without_rest = encoding.specific["photo"] * (torch.arange(4 + POSE_DIM) >= 4)
    for specific in (encoding.specific["photo"], without_rest):
        drawn = fitted.generate(1 - ids, specific={"photo": specific})["photo"]
        left_ink, right_ink = (half.sum((1, 2, 3)) for half in drawn.chunk(2, 3))
        assert ((right_ink > left_ink) == right).sum() >= 26
        assert torch.equal(drawn.sum((2, 3)).argmax(1) == 1, ~is_disc)


@pytest.mark.backbone
@torch.no_grad()
def test_a_fitted_models_code_keeps_the_whole_latent_in_every_route(fitted, tmp_path, monkeypatch):
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    pictures = shapes(4, 1)[0]
    fitted.save_pretrained(tmp_path)
    model = MultiViewDisentangler.from_pretrained(tmp_path)
    codes, ids = model.encode_specific(pictures), model.cluster(pictures)
    latents = model.decoders.vae("photo").posterior(targets(model, pictures, "photo"), ids)[0]
    drawn = fitted.generate(ids, specific=codes)["photo"]
    torch.testing.assert_close(drawn, model.decoders.draw("photo", latents, ids), atol=1e-3, rtol=0)
    assert F.cosine_similarity(model(pictures)["specific_photo"], codes["photo"]).min() > 0.999
    assert plots.traversals(model, dims=2).height < plots.traversals(model).height
