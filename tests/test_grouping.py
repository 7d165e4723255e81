import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mvdzoo.clustering.grouping import group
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
