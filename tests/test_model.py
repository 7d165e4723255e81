import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import accuracy, pil, python, same_weights
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.config import EncoderConfig, ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.evaluation.disentanglement import psnr
from mvdzoo.search import search
from mvdzoo.views.picture import PictureView, edge_view

CLOSE = {"atol": 2e-3, "rtol": 1e-3}
CONTAINERS = {
    "NHW": lambda x: (x if len(x) == 3 else x[:, 0]).numpy(),  # 3×H×W is ambiguous
    "NHWC": lambda x: x.permute(0, 2, 3, 1).numpy(),
    "RGB": lambda x: x.expand(-1, 3, -1, -1),
    "float32": lambda x: x / 255,
    "float64": lambda x: x.numpy() / 255,
    "uint16": lambda x: x.numpy().astype(np.uint16) * 257,
    "big-endian": lambda x: (x.numpy().astype(np.uint16) * 257).astype(">u2"),
    "12 bits": lambda x: (x.numpy() / 255 * 4095).round().astype(np.uint16),
    "reversed strides": lambda x: x.flip(0).numpy()[::-1],
    "PIL": lambda x: [pil(picture) for picture in x],
    "list of arrays": lambda x: list(x[:, 0].numpy()),
    "list of views": lambda x: [x, edge_view(x)],
    "mapping": lambda x: {"edge": edge_view(x), "image": x},
}


def test_describes_itself(model):
    assert model.view_names == ("image", "edge")
    assert model.cluster_names == tuple("0123456789")
    assert model.n_clusters == 10


@pytest.mark.parametrize("container", CONTAINERS)
@given(rows=st.lists(st.integers(0, 999), min_size=1, max_size=6))
def test_results_do_not_depend_on_container_batch_or_order(model, images, container, rows):
    alone = torch.cat([model.encode_consistent(images[row]) for row in rows])
    assert_close(model.encode_consistent(CONTAINERS[container](images[rows])), alone, **CLOSE)


def test_large_input_is_batched_in_order(model, images):
    encoding, small = model.encode(images.repeat(7, 1, 1, 1)), model.encode(images)
    assert_close(encoding.consistent, small.consistent.repeat(7, 1), **CLOSE)
    assert_close(encoding.specific["edge"], small.specific["edge"].repeat(7, 1), **CLOSE)


def test_every_method_agrees_with_forward(model, images):
    outputs = model(images[:50] / 255)
    assert_close(model.encode_consistent(images[:50]), outputs["consistent"], **CLOSE)
    assert_close(model.cluster_probs(images[:50]), outputs["logits"].softmax(1), **CLOSE)
    assert_close(model.encode_specific(images[:50])["edge"], outputs["specific_edge"], **CLOSE)
    assert torch.equal(model.cluster(images[:50]), outputs["logits"].argmax(1))


def test_forward_is_differentiable_and_codes_can_train_a_probe(model, images):
    pictures = (images[:4] / 255).requires_grad_()
    assert torch.autograd.grad(model(pictures)["consistent"].sum(), pictures)[0].any()
    codes = model.encode_consistent(images[:4])
    probe = torch.nn.Linear(codes.shape[1], 1)
    probe(codes).sum().backward()
    assert probe.weight.grad.any()
    assert not codes.requires_grad


def test_missing_views(model, images, edges):
    x = {"image": [images[0], None, images[2]], "edge": [None, edges[1], edges[2]]}
    parts = [{"image": images[:1]}, {"edge": edges[1:2]}, images[2:3]]
    expected = torch.cat([model.encode_consistent(part) for part in parts])
    assert_close(model.encode_consistent(x), expected, **CLOSE)
    specific = model.encode_specific(x)
    assert specific["image"].isnan().all(1).tolist() == [False, True, False]
    generated = model.generate([1, 2, 3], specific=specific)
    assert [bool(view.isfinite().all()) for view in generated.values()] == [True, True]
    assert_close(model.complete(x)["image"][[0, 2]], images[[0, 2]] / 255)
    assert_close(model.complete(x)["edge"], edges[:3] / 255)
    unseen = model.encode_specific({"image": [None], "edge": [edges[0]]})
    assert unseen["image"].isnan().all()


@pytest.mark.parametrize("empty", [[], np.zeros((0, 28, 28), np.uint8), {"edge": []}])
def test_an_empty_batch_gives_empty_results(model, empty):
    assert model.cluster(empty).shape == (0,)
    assert model.cluster_probs(empty).shape == (0, 10)
    assert model.encode_specific(empty)["edge"].shape == (0, model.config.vae.dim)
    assert [len(view) for view in model.complete(empty).values()] == [0]
    assert model.generate([])["image"].shape == (0, 1, 28, 28)


def test_generates_the_asked_digit_and_repeats_with_a_seed(model):
    asked = torch.arange(10).repeat(30)
    drawn = model.generate(asked, seed=0)
    assert accuracy(model.cluster({"image": drawn["image"]}), asked) > 0.96
    assert torch.equal(drawn["image"], model.generate(asked, seed=0)["image"])
    assert not torch.equal(drawn["image"], model.generate(asked, seed=1)["image"])
    # Both views show one item.
    assert psnr(drawn["edge"], edge_view(drawn["image"])) > 15


def test_reconstructs_and_completes_the_item_itself(model, images, edges, labels):
    truth = images / 255
    redrawn = model.generate(model.cluster(images), specific=model.encode_specific(images))
    assert psnr(redrawn["image"], truth) > 18
    completed = model.complete({"edge": edges})
    class_means = torch.stack([truth[labels == digit].mean(0) for digit in range(10)])
    assert list(completed) == ["image"]
    assert psnr(completed["image"], truth) > psnr(class_means[labels], truth) + 4


def test_search_finds_an_item_from_its_other_view(model, images, edges):
    _, found = search(model, {"edge": edges}, {"image": images}, top=3)
    assert accuracy(found[:, 0], torch.arange(1000)) >= 0.97


GOOD = np.zeros((2, 28, 28), np.uint8)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"side": GOOD}, "Unknown view 'side'.*image"),
        ({"image": GOOD, "edge": GOOD[:1]}, "differ in length"),
        ({}, "No view"),
        (np.zeros((2, 784), np.uint8), "ambiguous"),
        (np.zeros((20, 784), np.uint8), "flattened"),
        (np.zeros((2, 28, 28, 28), np.uint8), "ambiguous"),
        (np.zeros((2, 3, 28, 3), np.uint8), "ambiguous"),
        ([GOOD, GOOD], "ambiguous"),
        ([GOOD[:, None]] * 3, "3 unnamed views"),
        (GOOD + 255.0, "0..1"),
        (GOOD - 0.5, "0..1"),
        (GOOD * np.nan, "NaN"),
        (GOOD.astype(np.int64), "uint8"),
        ({"image": [None], "edge": [None]}, "Item 0 has no view"),
        (7, "Cannot take int"),
    ],
)
def test_bad_input_is_explained(model, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.cluster(x)


@pytest.mark.parametrize("ids", [[10], [-1], [1.5], ["seven"], [[1]], [True]])
def test_bad_cluster_ids_are_explained(model, ids):
    with pytest.raises((ValueError, TypeError), match="0 to 9"):
        model.generate(ids)


def test_codes_must_match_the_ids(model, images):
    with pytest.raises(ValueError, match="3 cluster ids need"):
        model.generate([1, 2, 3], specific=model.encode_specific(images[:2]))


def test_an_absent_cuda_device_is_explained():
    with pytest.raises(ValueError, match=r"CUDA.*'cpu'"):
        MultiViewDisentangler.from_pretrained("edge-mnist", device="cuda:99")


def test_embedding_arrays_imports_nothing_heavy():
    script = """
import sys, torch, mvdzoo
mvdzoo.MultiViewDisentangler.from_pretrained("edge-mnist").encode(torch.zeros(2, 28, 28))
heavy = "mvdzoo.training torchvision timm sklearn scipy matplotlib huggingface_hub".split()
print([name for name in heavy if name in sys.modules])
"""
    assert python("-c", script).stdout.strip() == "[]"


def test_a_very_large_result_is_an_ordinary_tensor(model):
    code = {"image": torch.zeros(12), "edge": torch.zeros(12)}
    drawn = model.generate([3] * 11_000, specific=code)["image"]
    torch.testing.assert_close(drawn[-2:], model.generate([3, 3], specific=code)["image"])
    drawn.requires_grad_().sum().backward()
    assert drawn.grad.shape == (11_000, 1, 28, 28)


@pytest.mark.parametrize("cast", ["half", "bfloat16", "double"])
def test_other_float_types_give_the_same_float32_results(model, images, edges, cast):
    other = getattr(MultiViewDisentangler.from_pretrained("edge-mnist"), cast)()
    x, loose = {"image": [None, *images[1:20]], "edge": edges[:20]}, {"atol": 0.2, "rtol": 0}
    assert torch.equal(other.cluster(x), model.cluster(x))
    ours, theirs = (vars(each.encode(x)) | {"parts": None} for each in (other, model))
    assert_close(ours, theirs, equal_nan=True, **loose)
    assert_close(other.complete(x), model.complete(x), **loose)
    assert_close(other.generate([1, 2], seed=0), model.generate([1, 2], seed=0), **loose)
    assert torch.equal(other(images[:20] / 255)["logits"].argmax(1), model.cluster(images[:20]))


def test_threads_never_change_a_model_that_is_in_train_mode(images):
    config = ModelConfig((PictureView("image", size=16),), encoder=EncoderConfig("resnet18"))
    model = MultiViewDisentangler(config).eval()
    before, expected = copy.deepcopy(model), model.encode_consistent(images[:3])
    with ThreadPoolExecutor(4) as pool:
        for codes in pool.map(model.train().encode_consistent, [images[:3]] * 12):
            assert_close(codes, expected)
    assert all(layer.training for layer in model.modules())
    assert same_weights(model, before)


def test_a_model_without_clusters_or_decoders_is_ordinary(model, images, tmp_path):
    bare = MultiViewDisentangler(replace(model.config, clusters=None, vae=None), model.encoder)
    bare.projection = model.projection
    bare.save_pretrained(tmp_path)
    bare = MultiViewDisentangler.from_pretrained(tmp_path)
    assert (bare.n_clusters, bare.cluster_names, bare.encode(images[:2]).specific) == (None, (), {})
    assert bare.cluster(images[:60], n_clusters=4).unique().tolist() == [0, 1, 2, 3]
    for method in (bare.cluster_probs, bare.encode_specific, bare.complete, bare.generate):
        with pytest.raises(ValueError, match="`fit`"):
            method(images[:2])


def test_cluster_names_are_saved_and_can_be_generated(tmp_path):
    named = MultiViewDisentangler.from_pretrained("edge-mnist")
    named.cluster_names = list("abcdefghié")
    named.save_pretrained(tmp_path)
    named = MultiViewDisentangler.from_pretrained(tmp_path)
    assert_close(named.generate(["é", 2, "a"], seed=0), named.generate([9, 2, 0], seed=0))
    for names in (["a"], "abcdefghij", list("aabcdefghi"), range(10)):
        with pytest.raises(ValueError, match="cluster"):
            named.cluster_names = names


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3).filter(any), min_size=1))
def test_a_batchs_mean_is_over_the_views_present(present):
    present = torch.tensor(present)
    dense = torch.rand(3, len(present), 2).where(present.T[..., None], torch.nan)
    batch = Batch.from_stacked("abc", dense[present.T], present)
    assert_close(batch.mean(), dense.nanmean(0))
    assert_close(batch.spread("b"), dense[1], equal_nan=True)


def test_mismatch_finds_swapped_views(model, images, edges):
    swapped = [*edges[:300]]
    swapped[:6] = [swapped[i] for i in (1, 0, 3, 2, 5, 4)]
    swapped[9] = None
    found = model.mismatch({"image": images[:300], "edge": swapped})
    assert set(found["edge"].nan_to_num(-1).topk(6).indices.tolist()) == set(range(6))
    assert found["edge"].isnan().nonzero().flatten().tolist() == [9]
    assert found["image"][9] == 0
    assert (found["edge"][10:] < 0).float().mean() > 0.95
    assert model.mismatch({"image": images[:1], "edge": edges[:1]})["edge"].tolist() == [0]
    assert model.mismatch([])["image"].shape == (0,)
