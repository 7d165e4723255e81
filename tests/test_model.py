import numpy as np
import pytest
import torch
from helpers import accuracy, pil, python
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.preprocess import edge_view
from mvdzoo.evaluation.disentanglement import psnr
from mvdzoo.search import search

CLOSE = {"atol": 2e-3, "rtol": 1e-3}
CONTAINERS = {
    "NHW": lambda x: x[:, 0].numpy(),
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
    assert all(v.isfinite().all() for v in model.generate([1, 2, 3], specific=specific).values())
    assert_close(model.complete(x)["image"][[0, 2]], images[[0, 2]] / 255)
    assert_close(model.complete(x)["edge"], edges[:3] / 255)
    unseen = model.encode_specific({"image": [None], "edge": [edges[0]]})
    assert unseen["image"].isnan().all()


@pytest.mark.parametrize("empty", [[], np.zeros((0, 28, 28), np.uint8), {"edge": []}])
def test_an_empty_batch_gives_empty_results(model, empty):
    assert model.cluster(empty).shape == (0,)
    assert model.cluster_probs(empty).shape == (0, 10)
    assert model.encode_specific(empty)["edge"].shape == (0, model.config.vae.dim)
    assert all(len(view) == 0 for view in model.complete(empty).values())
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
    _, found = search(model, {"edge": edges[:200]}, {"image": images}, top=3)
    assert accuracy(found[:, 0], torch.arange(200)) > 0.9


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


@pytest.mark.parametrize("ids", [[10], [-1], [1.5], ["7"], [[1]], [True]])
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
