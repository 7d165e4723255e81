"""One partition from many. No space or algorithm suits all data, but they err differently."""

import math
from typing import Any

import torch
from scipy import sparse
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import k_means

_NEIGHBOURS = 12
_WIDER = 4
_DONORS = 5
_COUNTED_ITEMS, _MOST_COUNTED = 2000, 40


def consensus_partition(spaces: list[Tensor], n_clusters: int) -> Tensor:
    """In each space k-means, and spectral clustering of a narrow and a wide graph; then a vote."""
    per_cluster = len(spaces[0]) // n_clusters
    narrow = min(_NEIGHBOURS, max(4, per_cluster // 2), len(spaces[0]) - 1)
    wide = max(narrow, min(_WIDER * narrow, per_cluster, len(spaces[0]) - 1))
    partitions = []
    for points in spaces:
        distances, neighbours = (part[:, 1:] for part in nearest(points, points, wide + 1))
        graphs = _local_graph(distances[:, :narrow], neighbours[:, :narrow]), _graph(neighbours)
        embeddings = (F.normalize(_eigenvectors(graph, n_clusters)) for graph in graphs)
        partitions += [k_means(rows, n_clusters, 3) for rows in (points, *embeddings)]
    memberships = torch.cat([F.one_hot(ids, n_clusters).float() for ids in partitions], 1)
    memberships /= memberships.sum(0).clamp_min(1).sqrt()
    votes = torch.svd_lowrank(memberships, min(n_clusters + 10, *memberships.shape), 4)[0]
    return k_means(F.normalize(votes[:, :n_clusters]), n_clusters, 10)


def likely_count(points: Tensor) -> int:
    """The number of spectral clusters that has the best silhouette. Rows are in random order."""
    points = points[:_COUNTED_ITEMS]
    most = min(_MOST_COUNTED, math.isqrt(len(points)) + 2, len(points) - 1)
    count = min(_NEIGHBOURS, max(2, len(points) // 5))
    found = nearest(points, points, count + 1)
    vectors = _eigenvectors(_local_graph(*(part[:, 1:] for part in found)), most)
    distances = torch.cdist(points, points).fill_diagonal_(0).numpy()

    def silhouette(n_clusters: int) -> float:
        clusters = k_means(F.normalize(vectors[:, -n_clusters:]), n_clusters, 2).numpy()
        return float(silhouette_score(distances, clusters, metric="precomputed"))

    return max(range(2, most + 1), key=silhouette, default=1)


def nearest(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Euclidean distances to, and indices of, each query's nearest points."""
    found = [torch.cdist(block, points).topk(count, largest=False) for block in queries.split(512)]
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def filled(values: Tensor, present: Tensor, among: Tensor) -> Tensor:
    """A row for every item: its own `values`, or else the mean of its neighbours' in `among`."""
    if present.all():
        return values
    rows = values.new_empty(len(present), values.shape[1])
    neighbours = nearest(among[~present], among[present], min(_DONORS, len(values)))[1]
    rows[present], rows[~present] = values, values[neighbours].mean(1)
    return rows


def _local_graph(distances: Tensor, neighbours: Tensor) -> Any:
    """Links weighted by a Gaussian whose width follows the density at both ends."""
    reach = distances[:, distances.shape[1] // 2].clamp_min(1e-6)
    return _graph(
        neighbours, (-distances.square() / (reach[:, None] * reach[neighbours])).exp() + 1e-6
    )


def _graph(neighbours: Tensor, weights: Tensor | None = None) -> Any:
    """A symmetric sparse matrix, normalised by its degrees."""
    items, count = neighbours.shape
    weights = torch.ones(items, count) if weights is None else weights
    starts = range(0, items * count + 1, count)
    parts = weights.ravel().numpy(), neighbours.ravel().numpy(), starts
    graph = sparse.csr_array(parts, shape=(items, items))
    graph = graph + graph.T
    scale = sparse.diags_array(graph.sum(1) ** -0.5)
    return scale @ graph @ scale


def _eigenvectors(graph: Any, count: int) -> Tensor:
    """The leading ones, the largest last, by subspace iteration with a Chebyshev filter.

    ARPACK stalls on, or skips, the repeated eigenvalues of a graph that falls into pieces.
    """

    def shifted(block: Tensor) -> Tensor:  # maps the unwanted eigenvalues, -1..0.6, onto -1..1
        return (torch.from_numpy(graph @ block.numpy()) + 0.2 * block) / 0.8

    block = torch.randn(graph.shape[0], min(graph.shape[0], count + max(10, count // 2)))
    for _ in range(6):
        before, block = block, shifted(block)
        for _ in range(5):
            before, block = block, 2 * shifted(block) - before
        block = torch.linalg.qr(block)[0].contiguous()
    rotation: Tensor = torch.linalg.eigh(block.T @ shifted(block))[1]
    return block @ rotation[:, -count:]
