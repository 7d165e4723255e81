"""Merge trees, and the silhouette by which their cuts are judged."""

from typing import Any

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor


def merge_tree(distances: Tensor, method: str) -> Any:
    """SciPy's, from a square matrix: a product is much quicker than its own distances."""
    return linkage(squareform(distances.numpy(), checks=False), method)


def cut(tree: Any, n_clusters: int) -> Tensor:
    """Ids from 0. There are fewer clusters where merges tie."""
    return torch.from_numpy(fcluster(tree, n_clusters, "maxclust")).long() - 1


def cosine_distances(unit: Tensor) -> Tensor:
    """Their square roots are in proportion to Euclidean distances."""
    return (1 - unit @ unit.T).clamp_min_(0).fill_diagonal_(0)


def silhouette(distances: Tensor, clusters: Tensor) -> float:
    """scikit-learn's, without its checks, since it is asked for many times. 0 for one cluster."""
    _, clusters, sizes = clusters.unique(return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    sums = distances.new_zeros(len(sizes), len(clusters)).index_add_(0, clusters, distances)
    own = sums.gather(0, clusters[None])[0] / (sizes[clusters] - 1).clamp_min(1)
    other = (sums / sizes[:, None]).scatter_(0, clusters[None], torch.inf).amin(0)
    scores = (other - own) / own.maximum(other).clamp_min(1e-6)
    return float((scores * (sizes[clusters] > 1)).mean())
