from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mvdzoo.evaluation import clustering_scores, evaluate
from mvdzoo.evaluation.disentanglement import psnr, stroke_measures
from mvdzoo.evaluation.probes import leak


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_accuracy_is_that_of_the_best_renaming(pairs):
    best = max(sum(names[c] == y for y, c in pairs) for names in permutations(range(4)))
    scores = clustering_scores(*zip(*pairs, strict=True))
    assert scores["acc"] == pytest.approx(100 * best / len(pairs), abs=0.006)


def test_the_mlp_probe_sees_a_leak_that_the_linear_one_cannot():
    torch.manual_seed(0)
    labels, noise = torch.arange(2000) % 2, torch.randn(2000, 6)
    leaky = noise * (1 + 4 * labels[:, None])
    scores = leak(leaky[:1000], labels[:1000], leaky[1000:], labels[1000:])
    assert scores["linear_probe"] < 62 < 90 < scores["mlp_probe"]
    assert leak(noise[:1000], labels[:1000], noise[1000:], labels[1000:])["mlp_probe"] < 56


def test_picture_measures():
    strokes = torch.zeros(3, 1, 28, 28)
    strokes[0, 0, 4:24, 13:15] = strokes[1, 0, 4:24, 11:17] = 1
    strokes[2, 0] = torch.eye(28)
    measures = stroke_measures(strokes)
    assert measures["slant"].tolist() == pytest.approx([0, 0, 1], abs=1e-4)
    assert measures["thickness"][1] > 2 * measures["thickness"][0]
    assert psnr(strokes + 0.1, strokes) == 20


def test_evaluation_needs_labels(model, images):
    with pytest.raises(ValueError, match="needs labels"):
        evaluate(model, images)
