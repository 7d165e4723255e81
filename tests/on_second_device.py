"""Every public method, and `fit`, on the simulated device. test_devices.py runs this file."""

from dataclasses import is_dataclass, replace

import numpy as np
import pytest
import torch
from helpers import SHORT, TINY, pil
from scipy import sparse
from second_device import DEVICE, Factories
from torch.testing import assert_close

from mvdzoo import Gallery, MultiViewDisentangler, Text, report
from mvdzoo.config import VaeConfig
from mvdzoo.data import read_dataset
from mvdzoo.encoders.parts import Parts
from mvdzoo.evaluation import evaluate
from mvdzoo.search import search
from mvdzoo.training import fit
from mvdzoo.views.pixels import resize

load = MultiViewDisentangler.from_pretrained
# A new public method must join one of these lists, and be tested below.
ON_ITEMS = [
    "assign",
    "cluster",
    "cluster_probs",
    "complete",
    "encode",
    "encode_consistent",
    "encode_specific",
    "familiarity",
    "mismatch",
]
OTHERS = ["checkpoint_files", "from_pretrained", "generate", "push_to_hub", "save_pretrained"]
OTHERS += ["describe", "loadings"]


@pytest.fixture(autouse=True)
def factories():
    with Factories(), torch.autograd.set_multithreading_enabled(False):
        yield


@pytest.fixture
def moved():
    return load("edge-mnist", device=DEVICE)


def assert_same_on_device(found, expected):
    if isinstance(expected, torch.Tensor):
        assert found.device == DEVICE
        assert_close(found.cpu(), expected, atol=0.05, rtol=0.05, equal_nan=True)
    elif is_dataclass(expected):
        assert_same_on_device(vars(found), vars(expected))
    elif hasattr(expected, "_asdict"):
        assert_same_on_device(found._asdict(), expected._asdict())
    elif isinstance(expected, Parts):
        assert found.parts == expected.parts
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same_on_device(found[key], expected[key])
    else:
        assert found == expected


def test_the_device_refuses_what_real_ones_do():
    there = torch.ones(1, 1, 200, 200, device=DEVICE)
    for mistake, message in [
        (lambda: there + torch.ones(200), "two devices"),
        (lambda: torch.ones(3)[torch.tensor([0], device=DEVICE)], "two devices"),
        (there.double, "float64"),
        (there.numpy, "numpy"),
        (lambda: torch.rand(2, device=DEVICE, generator=torch.Generator()), "generator"),
        (
            lambda: torch.nn.functional.interpolate(there, 2, None, "bilinear", antialias=True),
            "100",
        ),
    ]:
        with pytest.raises((RuntimeError, TypeError), match=message):
            mistake()


def test_no_public_method_is_left_out():
    members = vars(MultiViewDisentangler)
    public = {n for n in members if n[0] != "_" and callable(getattr(MultiViewDisentangler, n))}
    assert public == {*ON_ITEMS, *OTHERS}


@pytest.mark.parametrize("method", ON_ITEMS)
def test_methods_agree_with_the_cpu(model, moved, images, edges, method):
    gaps = {"image": [None, *images[1:6]], "edge": edges[:6].numpy() / 255}  # float64
    assert_same_on_device(getattr(moved, method)(gaps), getattr(model, method)(gaps))


def test_input_of_any_kind_and_place(model, moved, images):
    photos = [pil(255 - picture).resize((90, 70)).convert("RGB") for picture in images[:3]]
    large = torch.nn.functional.interpolate(images[:1], 280)
    for x in (photos, large, large / 255, 255 - images[:3], images[:0]):
        expected = model.encode_consistent(x)
        assert_same_on_device(moved.encode_consistent(x), expected)
        if isinstance(x, torch.Tensor):
            assert_same_on_device(moved.encode_consistent(x.to(DEVICE)), expected)
            assert_close(model.encode_consistent(x.to(DEVICE)), expected, atol=0.05, rtol=0.05)
    mixed = [images[0].to(DEVICE), images[1], pil(images[2])]
    assert_same_on_device(moved.cluster(mixed), model.cluster(images[:3]))


def test_resizing_by_a_large_factor():
    pictures = torch.rand(1, 1, 300, 3000)
    assert_same_on_device(resize(pictures.to(DEVICE), 28), resize(pictures, 28))


def test_generating_grouping_and_forward(model, moved, images):
    assert_same_on_device(moved.generate([7, 3], seed=0), model.generate([7, 3], seed=0))
    ids, styles = moved.cluster(images[:3]), model.encode_specific(images[:3])
    assert_same_on_device(
        moved.generate(ids, specific=styles), model.generate(ids, specific=styles)
    )
    assert moved.generate([1])["image"].device == DEVICE
    assert moved.cluster(images[:60], n_clusters=3).device == DEVICE
    x = {"image": images[:3] / 255}
    assert_same_on_device(moved({"image": x["image"].to(DEVICE)}), model(x))


def test_searching_and_saving(model, moved, images, edges, tmp_path):
    pairs = {"image": images[:9], "edge": edges[:9]}
    gallery = Gallery(moved)
    gallery.add(pairs)
    gallery.remove(["0"])
    gallery.save(tmp_path / "gallery")
    for device in (DEVICE, "cpu"):
        similarities, ids = Gallery.load(tmp_path / "gallery", device=device).search(images[1:3], 1)
        assert (similarities.device, ids) == (torch.device(device), [["1"], ["2"]])
    assert search(moved, images[1:3], pairs, 1)[1].tolist() == [[1], [2]]
    moved.save_pretrained(tmp_path / "model")
    assert load(tmp_path / "model").checkpoint_files() == model.checkpoint_files()


def test_scores_and_pictures(model, moved, digits, tmp_path):
    data = digits.subset(range(30))
    assert evaluate(moved, data, train=data)["head"] == evaluate(model, data, quick=True)["head"]
    report.write_report(moved, data, tmp_path / "report.html")
    for draw in (report.plot_map, report.reconstructions, report.style_swaps):
        draw(moved, data)
    assert report.samples(moved).size == report.samples(model).size


def assert_all_agree(there, here, data, tmp_path):
    """Every method that the model has, a gallery and the report."""
    for method in ON_ITEMS:
        if here.decoders or method not in ("complete", "encode_specific"):
            assert_same_on_device(getattr(there, method)(data), getattr(here, method)(data))
    if here.decoders:
        assert_same_on_device(there.generate([0, 1], seed=0), here.generate([0, 1], seed=0))
    gallery = Gallery(there)
    gallery.add(data)
    assert gallery.search(data, 2)[0].device == DEVICE
    report.write_report(there, data, tmp_path / "again.html")


@pytest.mark.parametrize(
    "case", ["slimmed", "handwriting", "estimate", "base", "styled", "vectors", "mixed", "hints"]
)
def test_fit(images, edges, tmp_path, case):
    data = {"image": [None, *images[1:24]], "edge": edges[:24]}
    options = {"n_clusters": 2, "recipe": TINY, "effort": 0.1}
    genes = np.random.default_rng(0).normal(size=(24, 6)) + 4 * (np.arange(24) % 2)[:, None]
    if case == "slimmed":
        options |= {"recipe": replace(TINY, slim_width=4, slimming=SHORT)}
    elif case == "handwriting":
        data, stages = images[:24], ("partition", "head", "projection", "handwriting")
        options |= {"recipe": replace(TINY, stages=stages, judging=SHORT, learning=SHORT)}
    elif case == "estimate":
        data = torch.rand(24, 1, 40, 40)  # which the encoder pools unevenly
        options |= {"recipe": replace(TINY, size=40), "decoders": False}
        options |= {"n_clusters": None, "balanced": True}
    elif case == "base":
        options |= {"base": "edge-mnist", "n_clusters": None, "effort": 0.001}
    elif case == "hints":
        options |= {"hints": ["a", "b", *[None] * 22], "decoders": False}
    elif case == "styled":
        data = {"front": torch.rand(24, 3, 16, 16), "back": [None, *torch.rand(23, 3, 16, 16)]}
        vae = VaeConfig(size=16, kind="styled", dim=4, widths=(16, 8), hidden=(16,), prior=2)
        options |= {"recipe": replace(TINY, size=16, vae=vae), "effort": 0.003}
    else:
        other = np.vstack([np.full((1, 3), np.nan), genes[1:, :3] ** 2])
        data = {"genes": genes, "other": other if case == "vectors" else data["image"]}
        options = {"n_clusters": 2}
    trained = fit(data, device=DEVICE, out=tmp_path, progress=False, report=False, **options)
    assert_all_agree(trained, load(tmp_path), data, tmp_path)
    if case == "vectors":
        there = {view: torch.tensor(rows).float().to(DEVICE) for view, rows in data.items()}
        assert_same_on_device(trained.encode(there), load(tmp_path).encode(there))
        assert trained.cluster({"genes": sparse.csr_matrix(genes)}).device == DEVICE
        evaluate(trained, read_dataset(data, labels=np.arange(24) % 2))
        assert trained.loadings(data)["genes"].shape[0] == 6
        assert trained.describe(data, trained.cluster(data))[0].markers["genes"]
    hints = ["a", "b", *[None] * 22]
    assert trained.cluster(data, hints=hints)[:2].tolist() == [0, 1]


@pytest.mark.backbone
def test_photo_models(tmp_path, monkeypatch):
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    photos = torch.rand(2, 10, 3, 4, 4).repeat_interleave(16, 3).repeat_interleave(16, 4)
    data = {"front": photos[0], "back": [None, *photos[1, 1:]]}
    there, here = load("photos-small", device=DEVICE), load("photos-small")
    few = {view: pictures[:4] for view, pictures in data.items()}
    assert_same_on_device(there.encode(few), here.encode(few))
    assert there.cluster(few).device == DEVICE
    options = {"backbone": "photos-small", "draw_size": 16, "effort": 0.001, "progress": False}
    options |= {"size": 56, "train_backbone": True}
    trained = fit(data, 2, device=DEVICE, out=tmp_path, **options)
    assert_same_on_device(trained.encode(data), load(tmp_path).encode(data))


@pytest.mark.backbone
def test_a_timm_backbone():
    data = {"view0": torch.rand(2, 3, 50, 50)}
    there, here = load("eth-80", device=DEVICE), load("eth-80")
    assert_same_on_device(there.encode(data), here.encode(data))


@pytest.mark.backbone
def test_text_and_names(monkeypatch):
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    there, colours = load("photos", device=DEVICE), ["red", "green", "blue"]
    data = {"photo": torch.eye(3)[..., None, None].repeat(1, 1, 32, 32), "title": Text(colours)}
    gallery = Gallery(there)
    gallery.add(data)
    assert gallery.search(Text("green"), 1)[1] == [["1"]]
    assert there.mismatch(data)["title"].device == DEVICE
    assert there.cluster(data, 2).device == DEVICE
    named = there.cluster(data, names=colours)
    assert (named.device, named.tolist()) == (DEVICE, [0, 1, 2])
    assert len(there.describe(data, named)) == 3
