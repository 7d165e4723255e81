import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from torch.nn import functional as F
from torch.testing import assert_close

from mvdzoo.clustering import neighbours
from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.count import estimate_count
from mvdzoo.clustering.grouping import group
from mvdzoo.clustering.logistic import logistic_head
from mvdzoo.clustering.spectral import neighbour_links, spectral_embedding
from mvdzoo.clustering.trees import silhouette
from mvdzoo.evaluation import clustering_scores


def blobs(sizes, dim=32):
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    centres = torch.randn(len(sizes), dim, generator=generator)
    return centres[labels] + 0.4 * torch.randn(len(labels), dim, generator=generator), labels


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 12))
def test_tiny_and_repeated_input_gets_ids_from_zero(count, distinct, n_clusters):
    codes = blobs([1] * distinct)[0][torch.arange(count) % distinct]
    for asked in (min(n_clusters, count), None):
        found = group(codes, asked)
        assert found.unique().tolist() == list(range(int(found.max()) + 1))
        assert len(found) == count
        assert found.max() < (asked or count)


def test_clusters_of_very_unequal_sizes_come_largest_first():
    codes, labels = blobs([400, 60, 12, 6])
    assert torch.equal(group(codes, 4), labels)


def test_items_beyond_the_sample_join_their_cluster(monkeypatch):
    monkeypatch.setattr("mvdzoo.clustering.grouping._SAMPLE", 200)
    codes, labels = blobs([9000, 7000, 4000])
    assert torch.equal(group(codes, 3), labels)
    codes, labels = blobs([20] * 30)
    assert clustering_scores(labels.tolist(), group(codes, 30))["acc"] > 90


@pytest.mark.parametrize("sizes", [[50, 40], [200, 100, 50, 20, 20], [7] * 45])
def test_the_count_is_estimated(sizes, caplog):
    count = int(group(blobs(sizes)[0]).max()) + 1
    assert count == pytest.approx(len(sizes), rel=0.05)
    assert f"Estimated {count} clusters" in caplog.text


def test_many_small_clusters_are_counted_in_a_larger_sample(monkeypatch):
    monkeypatch.setattr("mvdzoo.clustering.count._SAMPLE", 120)
    torch.manual_seed(0)
    assert estimate_count(F.normalize(blobs([6] * 100)[0])) == pytest.approx(100, rel=0.05)


def test_one_cloud_is_one_cluster(caplog):
    assert not group(blobs([200])[0]).any()
    assert "no clear groups" in caplog.text


@given(st.integers(1, 6), st.integers(1, 8))
def test_identical_items_stay_together_and_empty_clusters_are_told(caplog, distinct, n_clusters):
    caplog.clear()
    found = group(blobs([1] * distinct)[0].repeat(8, 1), n_clusters).view(8, distinct)
    assert (found == found[0]).all()
    assert len(found.unique()) == min(distinct, n_clusters)
    assert ("fill only" in caplog.text) == (distinct < n_clusters)


@given(st.integers(0, 99), st.integers(0, 9), st.integers(1, 30), st.integers(1, 12))
def test_the_search_in_blocks_is_exact(monkeypatch, seed, queries, known, count):
    monkeypatch.setattr(neighbours, "_KNOWN_AT_ONCE", 7)
    torch.manual_seed(seed)
    a, b, most = torch.randn(queries, 3), torch.randn(known, 3), min(count, known)
    assert_close(neighbours.top_k(a, b, count), tuple((a @ b.T).topk(most)))
    exact = torch.cdist(a, b).square().topk(most, largest=False)
    assert_close(neighbours.nearest(a, b, count), tuple(exact), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [5, 40])  # a graph in pieces, and a connected one
def test_the_spectral_embedding_is_that_of_the_exact_eigenvectors(count):
    links = neighbour_links(blobs([30, 25, 20, 10])[0], count)
    graph = torch.from_numpy(links.toarray())
    scale = graph.sum(1).rsqrt()
    exact = F.normalize(torch.linalg.eigh(graph * scale * scale[:, None]).eigenvectors[:, -4:])
    found = spectral_embedding(links, 4)
    assert_close(found @ found.T, exact @ exact.T, atol=1e-3, rtol=0)


@given(st.integers(0, 99))
def test_the_silhouette_and_the_logistic_head_are_scikit_learns(seed):
    torch.manual_seed(seed)
    points, clusters = torch.randn(30, 4), torch.arange(30) % 3
    expected = silhouette_score(points, clusters)
    assert silhouette(torch.cdist(points, points), clusters) == pytest.approx(expected, abs=1e-3)
    probs = F.linear(points, *logistic_head(points, clusters, 3, penalty=0.5)).softmax(1)
    expected = LogisticRegression(C=2).fit(points, clusters).predict_proba(points)
    assert_close(probs, torch.from_numpy(expected).float(), atol=0.01, rtol=0)


def test_the_randomised_axes_are_the_exact_ones_also_for_sparse_rows():
    rows = blobs([20, 20, 20])[0].relu()
    variances, axes = principal_axes(rows)
    for form in (rows, rows.to_sparse()):
        found, some = principal_axes(form, 3)
        assert_close(found, variances[:3], rtol=1e-3, atol=0)
        assert_close((some * axes[:, :3]).sum(0).abs(), torch.ones(3), rtol=1e-3, atol=0)
