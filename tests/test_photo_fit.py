"""Fitting on photos: the choices alone on made-up features, then `fit` itself."""

import json
import re
import runpy
from dataclasses import replace
from functools import partial

import pytest
import safetensors.torch
import torch
from helpers import ROOT, python
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.encoders import cells
from mvdzoo.encoders.parts import Part, Parts
from mvdzoo.encoders.pretrained import PhotoEncoder
from mvdzoo.training import fit
from mvdzoo.training.damping import damping_weight
from mvdzoo.training.matching import Fold, Map, Sample, choose
from mvdzoo.training.recipe import Schedule, load_recipe
from mvdzoo.training.store import PictureStore

DIM, ITEMS, WIDTH = 96, 40, 64
PARTS = Parts(Part("look", 80), Part("colour", 16))
UNTRAINED = Map(torch.ones(DIM), torch.zeros(DIM), torch.zeros(24, DIM))
QUIET = {"decoders": False, "progress": False, "report": False}


def sample_of(rows, grids=None):
    """Of rows [items, views, DIM], and cells [items, views, COUNT, WIDTH] or else noise."""
    items, views, _ = rows.shape
    grids = torch.randn(items, views, cells.COUNT, WIDTH) if grids is None else grids
    places = torch.ones(items, views).nonzero().T.contiguous()
    return Sample(rows.flatten(0, 1), grids.flatten(0, 1)[:, None], torch.empty(0), *places)


def poses(seed, varying):
    """Four pictures of each item, which differ mostly in the `varying` dimensions."""
    torch.manual_seed(seed)
    noise = torch.randn(ITEMS, 4, DIM)
    noise[..., varying] *= 16
    return sample_of(torch.randn(ITEMS, 1, DIM) + 0.5 * noise)


def aligned(seed):
    """Two views far apart, which share nothing but a few channels of their cells."""
    torch.manual_seed(seed)
    grids = torch.randn(ITEMS, 2, cells.COUNT, WIDTH)
    grids[..., :8] = 0.3 * grids[..., :8] + torch.randn(ITEMS, 1, cells.COUNT, 8)
    apart = torch.tensor([[-2.0], [2.0]])
    return sample_of(torch.randn(ITEMS, 2, DIM) + apart, grids + apart[..., None])


def learnt(sample, start=UNTRAINED):
    choice, _ = choose(sample, start, PARTS)
    return Fold(sample, start, PARTS, None, choice.factors).fitted(choice)


def recall(fitted, sample):
    layout = [] if fitted.channels is None else [cells.layout_of(sample.cells, fitted.channels)]
    codes, asked = fitted.codes(torch.cat([sample.rows, *layout], 1)), sample.views > 0
    found = (codes[asked] @ codes[~asked].T).argmax(1)
    return (found == sample.owners[asked]).float().mean()


def test_damping_helps_new_items_and_a_second_fit_keeps_the_first():
    first, second = [0, 1, 2], [3, 4, 5]
    untrained, once = recall(UNTRAINED, poses(1, first)), learnt(poses(0, first))
    assert recall(once, poses(1, first)) > untrained + 0.2
    assert once.channels is None
    twice = learnt(poses(2, second), once)
    assert recall(twice, poses(1, first)) > recall(once, poses(1, first)) - 0.05
    assert recall(twice, poses(3, second)) > untrained + 0.2


def test_views_that_share_only_a_layout_meet_there():
    assert recall(UNTRAINED, aligned(1)) < 0.2
    fitted = learnt(aligned(0))
    assert recall(fitted, aligned(1)) > 0.95


def test_pairs_that_share_nothing_are_not_reported_as_found():
    torch.manual_seed(0)
    fits = [choose(sample_of(torch.randn(2 * ITEMS, 2, DIM)), UNTRAINED, PARTS) for _ in range(8)]
    assert sum(bool(choice.factors) for choice, _ in fits) <= 2  # two standard errors let some pass
    assert sum(found.recall for _, found in fits) / len(fits) < 10  # chance is 5


def test_identical_pictures_give_a_finite_map():
    same = sample_of(torch.ones(ITEMS, 2, DIM), torch.ones(ITEMS, 2, cells.COUNT, WIDTH))
    assert learnt(same).weight.isfinite().all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_the_damping_whitens_the_old_and_the_new_variation(seed, old, new):
    torch.manual_seed(seed)
    first, second = torch.randn(old, 12), torch.randn(new, 12)
    weight = damping_weight(damping_weight(torch.zeros(8, 12), first), second)
    passed = torch.eye(12) - weight.T @ weight
    covariance = torch.eye(12) + first.T @ first + second.T @ second
    torch.testing.assert_close(passed @ covariance @ passed, torch.eye(12), atol=2e-3, rtol=0)


def shapes(count, seed=0):
    """Grey outlines first, then the same blobs filled with unrelated colours."""
    torch.manual_seed(seed)
    blobs = (F.interpolate(torch.randn(count, 1, 4, 4), 70, mode="bicubic") > 0).float()
    outlines = 1 - (F.max_pool2d(blobs, 3, 1, 1) - blobs)
    return {"sketch": outlines, "photo": 1 - blobs * (0.3 + 0.7 * torch.rand(count, 3, 1, 1))}


def small_recipe(steps=2):
    recipe = load_recipe("photos-small")
    return replace(recipe, size=70, tuning=Schedule(steps, 1000, 4, 1e-3, weight_decay=0.0))


@pytest.mark.backbone
def test_sketches_learn_to_find_their_photos_under_any_name(tmp_path, caplog):
    options = QUIET | {"progress": True, "train_backbone": False}
    model = fit(shapes(40), 2, recipe=small_recipe(), out=tmp_path, **options)
    found = json.loads((tmp_path / "training.json").read_text())["held_out"]
    assert found["after"] > found["before"] + 20
    assert found["weights"]["layout"] > 0
    assert f"{found['before']} before the fit, and {found['after']} after" in caplog.text

    loaded, new = MultiViewDisentangler.from_pretrained(tmp_path), shapes(10, seed=1)
    sketches, photos = (loaded.encode_consistent({view: x}) for view, x in new.items())
    assert ((sketches @ photos.T).argmax(1) == torch.arange(10)).sum() >= 7
    for unnamed in (new["photo"][:3], {"query": new["photo"][:3]}):
        torch.testing.assert_close(model.encode_consistent(unnamed), photos[:3], atol=0.02, rtol=0)

    later = fit(shapes(8, seed=2), base=loaded, **QUIET)
    assert torch.equal(later.encoder.layout, model.encoder.layout)
    assert torch.equal(later.projection.scale, model.projection.scale)


@pytest.mark.backbone
def test_a_trained_backbone_saves_only_its_norms_and_resumes(tmp_path, monkeypatch):
    photos = shapes(12)["photo"]
    views = {"a": photos, "b": photos.clone()}  # so the held-out pairs cannot get worse by much
    options = QUIET | {"recipe": small_recipe(), "train_backbone": True}
    monkeypatch.setattr("mvdzoo.training.matching._TIE_BREAK", 0)
    whole = fit(views, 2, **options)
    with monkeypatch.context() as patch:
        patch.setattr("mvdzoo.training.stages.head.train_head", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fit(views, 2, out=tmp_path, **options)
        patch.undo()
        patch.setattr(PhotoEncoder, "with_cells", None)  # no picture is encoded again
        resumed = fit(views, 2, out=tmp_path, **options)
    assert resumed.fingerprint() == whole.fingerprint()
    saved = [
        name
        for name in safetensors.torch.load_file(tmp_path / "model.safetensors")
        if "towers" in name
    ]
    assert saved
    assert all("norm" in name for name in saved)
    assert MultiViewDisentangler.from_pretrained(tmp_path).fingerprint() == whole.fingerprint()


@pytest.mark.backbone
def test_a_backbone_is_put_back_if_held_out_pairs_lose_and_left_if_time_is_short(tmp_path):
    recipe = replace(small_recipe(), tuning=Schedule(3, 1000, 4, 3.0))  # a ruinous rate
    for outcome, minutes in (("tried", None), ("frozen", 1e-4)):
        options = {"max_minutes": minutes, "out": tmp_path / outcome, "train_backbone": True}
        model = fit(shapes(24), 2, recipe=recipe, **options, **QUIET)
        record = json.loads((tmp_path / outcome / "training.json").read_text())
        assert record["held_out"]["backbone"] == outcome
        assert not any("towers" in name for name in model.saved_state())


@pytest.mark.backbone
def test_two_processes_each_encode_half_and_end_with_one_model(tmp_path):
    torch.save(shapes(12), tmp_path / "views.pt")
    script = tmp_path / "train.py"
    script.write_text(f"""
import os, torch
from mvdzoo.encoders.pretrained import PhotoEncoder
from mvdzoo.training import fit
see, counts = PhotoEncoder.with_cells, []
PhotoEncoder.with_cells = lambda encoder, x: counts.append(len(x)) or see(encoder, x)
options = dict(backbone="photos-small", size=70, train_backbone=True, effort=0.1, device="cpu")
model = fit(torch.load("views.pt"), 2, out="run", **options, **{QUIET})
torch.save((sum(counts), model.fingerprint()), os.environ["RANK"])
""")
    launch = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
    python(*launch, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script, cwd=tmp_path)
    saved = MultiViewDisentangler.from_pretrained(tmp_path / "run").fingerprint()
    # Half of the 24 pictures, before and after the backbone is trained.
    assert torch.load(tmp_path / "0") == torch.load(tmp_path / "1") == (24, saved)


def saved_as_files(pictures, folder):
    folder.mkdir(parents=True)
    paths = [folder / f"{index}.png" for index in range(len(pictures))]
    for path, picture in zip(paths, (pictures * 255).byte().expand(-1, 3, -1, -1), strict=True):
        Image.fromarray(picture.permute(1, 2, 0).numpy()).save(path)
    return paths


@pytest.mark.backbone
def test_the_sketch_example_finds_a_new_photo(tmp_path, capsys):
    for view, pictures in shapes(24).items():
        saved_as_files(pictures, tmp_path / "pairs" / view)
    sketches, _ = (saved_as_files(x, tmp_path / view) for view, x in shapes(8, seed=1).items())
    main = runpy.run_path(str(ROOT / "examples/sketch_search.py"))["main"]
    main.__globals__["fit"] = partial(fit, size=70, train_backbone=False)
    main(tmp_path / "pairs", tmp_path / "photo", sketches, "photos-small")
    assert len(re.findall(r"(\d)\.png: \1", capsys.readouterr().out)) >= 6


def test_the_own_loop_example_gains_and_loads_by_torch_hub(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/own_loop.py"))
    before, after = map(int, re.findall(r": (\d+) of", capsys.readouterr().out))
    assert after > before + 30


@pytest.mark.backbone
def test_without_decoders_each_file_is_decoded_once_and_none_is_spooled(tmp_path, monkeypatch):
    paths = saved_as_files(shapes(20)["photo"], tmp_path / "photos")
    read, counts = PictureStore._read, []
    monkeypatch.setattr(PictureStore, "spool", None)
    monkeypatch.setattr(PictureStore, "_read", lambda s, x: counts.append(len(x)) or read(s, x))
    views = {"front": paths[:11], "back": [*paths[11:], None, None]}
    fit(views, 2, recipe=small_recipe(), out=tmp_path / "run", **QUIET | {"train_backbone": False})
    assert sum(counts) == 20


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
