from dataclasses import replace

import pytest
import torch
from helpers import pil, same_weights, save
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from typer.testing import CliRunner

from mvdzoo import MultiViewDisentangler
from mvdzoo.cli import app
from mvdzoo.config import Check, ClustersConfig, EncoderConfig, ModelConfig, VaeConfig
from mvdzoo.decoders.prior import Prior
from mvdzoo.decoders.translator import read_at
from mvdzoo.training import Recipe, fitting, load_recipe, loop, perceptual
from mvdzoo.training.losses import hinge_loss, perceptual_distance
from mvdzoo.training.muon import orthogonalised
from mvdzoo.training.recipe import Schedule
from mvdzoo.training.stages import specific, translation
from mvdzoo.training.stages.latents import fit_prior
from mvdzoo.training.view_pictures import held_out
from mvdzoo.views import PictureView

STYLED = VaeConfig(16, 6, (32, 16), (32,), "styled", prior=4)
STEP = Schedule(2, 100, 8, 7e-3, rounds=2)
UNTRAINED = Recipe(
    size=16,
    encoder=EncoderConfig(widths=(8, 8, 8, 16), dim=16),
    vae=STYLED,
    **{name: STEP for name, value in vars(Recipe()).items() if isinstance(value, Schedule)},
)
TRAINED = replace(UNTRAINED, drawing=replace(STEP, steps=120), carrying=replace(STEP, steps=120))
load = MultiViewDisentangler.from_pretrained


def fit(data, recipe=UNTRAINED, **options):
    return fitting.fit(
        data, 2, recipe=recipe, progress=False, report=False, device="cpu", **options
    )


def shirts(count, size=16, seed=0):
    """Coloured rectangles on white. The front has a black button, and the back a black collar."""
    generator = torch.Generator().manual_seed(seed)
    colours = 0.2 + 0.7 * torch.rand(count, 3, 1, 1, generator=generator)
    line = torch.linspace(-1, 1, size)
    half_widths = 0.4 + 0.4 * torch.rand(count, 1, 1, 1, generator=generator)
    body = torch.where((line.abs() < half_widths) & (line.abs() < 0.7)[:, None], colours, 1.0)
    button = (line.abs() < 0.2) & (line.abs() < 0.2)[:, None]
    return {"front": body * ~button, "back": body * ~((line > -0.7) & (line < -0.5))[:, None]}


@pytest.fixture(scope="module")
def trained():
    return fit(shirts(80), TRAINED)


@pytest.fixture(scope="module")
def untrained():
    return fit(shirts(24), replace(UNTRAINED, carrying=replace(STEP, steps=0)))


def test_completing_carries_the_colour_of_unseen_items_over(trained):
    new = shirts(16, seed=1)
    drawn = trained.complete({"front": new["front"]})["back"]
    assert F.l1_loss(drawn, new["back"]) < 0.5 * F.l1_loss(new["front"], new["back"])
    chest = (..., 10, 8)
    assert F.l1_loss(drawn[chest], new["back"][chest]) < 0.06


def test_completing_keeps_own_pictures_and_ignores_the_other_items(trained):
    front, back = shirts(3, seed=1).values()
    mixed = trained.complete({"front": [front[0], None, front[2]], "back": [None, *back[1:]]})
    torch.testing.assert_close(mixed["back"][1:], back[1:], atol=0.003, rtol=0)
    torch.testing.assert_close(mixed["back"][:1], trained.complete({"front": front[:1]})["back"])
    torch.testing.assert_close(mixed["front"][1:2], trained.complete({"back": back[1:2]})["front"])


def test_checks_and_pictures_survive_saving(trained, tmp_path):
    trained.save_pretrained(tmp_path)
    loaded = load(tmp_path)
    assert loaded.config == trained.config
    assert len({(check.job, check.view) for check in loaded.config.checks if check.passed}) == 4
    torch.testing.assert_close(loaded.generate([0, 1], seed=3), trained.generate([0, 1], seed=3))


def test_a_model_that_cannot_draw_says_so(untrained, tmp_path, caplog):
    assert untrained.config.failed("reconstruct", "front")
    untrained.generate([0])
    assert "not clearly better" in caplog.text

    untrained.save_pretrained(tmp_path / "model")
    for index, front in enumerate(shirts(2)["front"]):
        save(pil((front * 255).byte()), tmp_path / "in" / "front" / f"{index}.png")
    command = ["complete", *(str(tmp_path / name) for name in ("model", "in")), "-o"]
    refused = CliRunner().invoke(app, [*command, str(tmp_path / "out")])
    assert "--anyway" in str(refused.exception)
    assert not list(tmp_path.glob("out/*/*.png"))
    assert CliRunner().invoke(app, [*command, str(tmp_path / "out"), "--anyway"]).exit_code == 0
    assert len(list(tmp_path.glob("out/back/*.png"))) == 2


def test_a_check_must_beat_every_baseline():
    verdicts = [
        Check("complete", "back", 9, d, {"a": 1, "b": 0.5}).passed for d in (0.4, 0.49, 0.8)
    ]
    assert verdicts == [True, False, False]


def test_no_decoder_sees_a_held_out_item(monkeypatch):
    seen, held = set(), set()

    def spy(name, training, objective):
        store, items = training.store, held_out(training)
        held.update(store.slots[items].flatten().tolist())
        slots = store.slots[objective.pairs[:, 0]] if name == "carrying" else objective.slots
        seen.update(slots.flatten().tolist())

    styled, carried = specific.Styled, translation.Translation
    monkeypatch.setattr(specific, "Styled", lambda t, p: spy("vae", t, p) or styled(t, p))
    monkeypatch.setattr(
        translation, "Translation", lambda t, *a: spy("carrying", t, made := carried(t, *a)) or made
    )
    model = fit(shirts(50))
    assert (len(held), len(seen), held & seen) == (10, 90, set())
    assert {check.items for check in model.config.checks} == {5}


def test_a_stopped_run_resumes_to_the_same_decoders(tmp_path, monkeypatch):
    recipe, data = replace(UNTRAINED, drawing=replace(STEP, steps=14)), shirts(8)
    forward, calls = specific.Styled.forward, iter(range(12))

    def stopping(self, batch_size):
        next(calls)
        return forward(self, batch_size)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(specific.Styled, "forward", stopping)
        with pytest.raises(StopIteration):
            fit(data, recipe, out=tmp_path)
    assert same_weights(fit(data, recipe, out=tmp_path), fit(data, recipe))


def test_polishing_changes_what_is_drawn_and_no_code():
    data = shirts(8)
    plain, polished = (
        fit(data, replace(UNTRAINED, stages=(*UNTRAINED.stages, *last)))
        for last in ((), ("polishing",))
    )
    assert polished.fingerprint() == plain.fingerprint()
    torch.testing.assert_close(polished.encode_specific(data), plain.encode_specific(data))
    assert not torch.equal(*(model.generate([0], seed=0)["front"] for model in (plain, polished)))


def test_the_drawn_size_can_be_chosen_but_never_enlarges():
    assert fit(shirts(6, 40), draw_size=27).generate([0])["back"].shape == (1, 3, 27, 27)
    assert fit(shirts(6, 12)).generate([0])["back"].shape == (1, 3, 12, 12)
    with pytest.raises(ValueError, match="only about 16 pixels"):
        fit(shirts(6), draw_size=32)
    with pytest.raises(ValueError, match="reads pictures at 28"):
        fit(shirts(6, 40), base="edge-mnist", draw_size=32)


@pytest.mark.parametrize("name", ["small", "photos-compact", "fine-tune"])
def test_compact_recipes_download_nothing_and_suit_small_sets(name):
    recipe = load_recipe(name)
    assert not recipe.pretrained_loss
    assert recipe.vae.size <= recipe.size
    assert min(recipe.specific.steps_for(20), recipe.drawing.steps_for(20)) >= 500


@given(st.integers(8, 70), st.sampled_from([1, 3]))
def test_every_size_is_drawn_and_carried(size, channels):
    views = PictureView("a", channels, 72), PictureView("b", 1, 72)
    config = ModelConfig(
        views, False, UNTRAINED.encoder, ClustersConfig(("0",)), replace(STYLED, size=size)
    )
    model = MultiViewDisentangler(config)
    drawn = model.generate([0], specific=model.encode_specific({"b": torch.rand(1, 1, 72, 72)}))
    assert [x.shape[1:] for x in drawn.values()] == [(channels, size, size), (1, size, size)]
    assert all(((x >= 0) & (x <= 1)).all() for x in drawn.values())


def test_pairs_that_line_up_or_differ_in_colour_are_recognised(monkeypatch):
    made, real = [], translation.Translation
    monkeypatch.setattr(translation, "Translation", lambda *a: made.append(real(*a)) or made[-1])
    front = shirts(16)["front"]
    swatch = front.mean((2, 3), keepdim=True).expand_as(front)
    fit({"photo": front, "depth": 1 - front.mean(1, keepdim=True), "swatch": swatch})
    assert made[0].aligned[0].tolist() == [False, True, False]
    assert made[0].coloured[0].tolist() == [False, False, True]


def test_the_prior_samples_where_the_latents_are():
    torch.manual_seed(0)
    modes = torch.tensor([[4.0, 0], [-4, 0], [0, 9]])
    latents = modes.repeat_interleave(torch.tensor([30, 10, 5]), 0) + 0.1 * torch.randn(45, 2)
    prior = Prior(2, 4, 2)
    fit_prior(prior, latents, (latents[:, 1] > 5).long())
    samples = prior.sample(torch.randn(2000, 3), torch.arange(2).repeat_interleave(1000))
    distance, mode = torch.cdist(samples, modes).min(1)
    assert distance.max() < 0.6
    assert mode.bincount().tolist() == pytest.approx([750, 250, 1000], abs=50)

    far, zeros = torch.tensor([[30.0, 0]]), torch.zeros(40, dtype=torch.long)
    assert torch.dist(prior.within_reach(far, zeros[:1]), modes[0]) < 0.6
    assert (prior.within_reach(latents[:40], zeros) == latents[:40]).all(1).sum() >= 37


@given(st.integers(0, 99), st.integers(1, 5))
def test_perceptual_distance_and_its_gradient_match_the_plain_formula(seed, side):
    torch.manual_seed(seed)
    drawn = [torch.randn(3, width, side, side, requires_grad=True) for width in (4, 7)]
    real, weights = [torch.randn_like(maps) for maps in drawn], torch.randn(3)
    plain = sum(
        (F.normalize(a) - F.normalize(b)).square().sum(1).mean((1, 2))
        for a, b in zip(drawn, real, strict=True)
    )
    ours = perceptual_distance(drawn, real)
    gradients = (torch.autograd.grad(value @ weights, drawn) for value in (ours, plain))
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_hinge_loss_counts_only_scores_inside_the_margin():
    assert hinge_loss(torch.tensor([2.0, 0.5]), torch.tensor([-3.0, 1.0])) == 0.25 + 1


@given(st.integers(0, 99))
def test_reading_between_pixels_matches_grid_sample(seed):
    torch.manual_seed(seed)
    pictures, grid = torch.rand(2, 3, 9, 9), 3 * torch.rand(2, 9, 9, 2) - 1.5
    expected = F.grid_sample(pictures, grid, padding_mode="border", align_corners=True)
    torch.testing.assert_close(read_at(pictures, (grid.permute(0, 3, 1, 2) + 1) * 4), expected)


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_muon_evens_out_the_singular_values(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(0.1, 1, shape[1])
    assert (torch.linalg.svdvals(orthogonalised(matrix)) - 1).abs().max() < 0.4


@pytest.mark.backbone
def test_the_pretrained_maps_are_those_of_timm():
    import timm

    overlay = {"file": perceptual.weights_file()}
    resnet = timm.create_model(perceptual.NETWORK, pretrained=True, pretrained_cfg_overlay=overlay)
    pictures = shirts(2, 32)["front"]
    mean, std = (torch.tensor(resnet.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = resnet.eval().forward_intermediates((pictures - mean) / std, intermediates_only=True)
    maps = perceptual.PerceptualNetwork(True, torch.device("cpu")).maps(pictures, 4)
    torch.testing.assert_close(maps, expected[:4], atol=1e-3, rtol=1e-3)
