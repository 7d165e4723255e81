"""One partition from many. No space or algorithm suits all data, but they err differently."""

import math

import torch
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import k_means
from mvdzoo.clustering.spectral import neighbour_links, spectral_embedding

_NEIGHBOURS = 12
_WIDER = 4
_COUNTED_ITEMS, _MOST_COUNTED = 2000, 40


def consensus_partition(spaces: list[Tensor], n_clusters: int) -> Tensor:
    """In each space k-means, and spectral clustering of a narrow and a wide graph; then a vote."""
    per_cluster = len(spaces[0]) // n_clusters
    narrow = min(_NEIGHBOURS, max(4, per_cluster // 2), len(spaces[0]) - 1)
    wide = max(narrow, min(_WIDER * narrow, per_cluster, len(spaces[0]) - 1))
    partitions = []
    for points in spaces:
        graphs = (neighbour_links(points, count) for count in (narrow, wide))
        embeddings = (spectral_embedding(graph, n_clusters) for graph in graphs)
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
    vectors = spectral_embedding(neighbour_links(points, count), most)
    distances = torch.cdist(points, points).fill_diagonal_(0).numpy()

    def silhouette(n_clusters: int) -> float:
        clusters = k_means(F.normalize(vectors[:, -n_clusters:]), n_clusters, 2).numpy()
        return float(silhouette_score(distances, clusters, metric="precomputed"))

    return max(range(2, most + 1), key=silhouette, default=1)
