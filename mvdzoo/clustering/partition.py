"""A first partition of the items, chosen without labels."""

import math
from typing import cast

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import balanced_k_means, k_means
from mvdzoo.clustering.logistic import logistic_head
from mvdzoo.clustering.neighbours import nearest_neighbours, normalised_cut, smooth
from mvdzoo.clustering.trees import silhouette

_SCORED_ITEMS = 3000  # a silhouette's time grows with their square
_CORE_SHARE = 0.15  # of a cluster: few enough to hold no strays
_CORE_PENALTY = 0.1  # cores are separable, so only a penalty decides where the border lies


def partition(
    points: Tensor,
    n_clusters: int,
    neighbours: int,
    smoothing: int,
    balanced: bool = False,
    start: Tensor | None = None,
) -> Tensor:
    """A cluster id per item.

    Candidates come from k-means after more or less smoothing over neighbours. A `start` from a
    base model stands unless it is clearly beaten.
    """
    graph = neighbour_graph(points, n_clusters, neighbours)
    smoothed = _smoothed(points, graph, smoothing)
    if balanced and start is None:
        return balanced_k_means(smoothed, n_clusters)
    longer = _smoothed(smoothed, graph, 7 * smoothing)

    def cut(clusters: Tensor) -> float:
        return normalised_cut(clusters, graph, n_clusters)

    candidates = [k_means(space, n_clusters) for space in (smoothed, longer, points)]
    best = min(candidates, key=cut)
    if start is None:
        return best
    # A graph in many pieces has bad partitions that cut nothing, so shape must agree too.
    rounder = _silhouette(points, best) > _silhouette(points, start) + 0.02
    beaten = cut(best) < cut(start) / 2 and rounder
    return renumbered_like(best, start, n_clusters) if beaten else start


def regrown(points: Tensor, clusters: Tensor, neighbours: int, smoothing: int) -> Tensor:
    """The clusters, grown again from their most central items by a linear classifier.

    k-means gives whatever lies far from every centre, such as patterned tops, to the most
    diffuse cluster, such as sandals. The classifier never learns from such items.
    """
    ids, members = clusters.cpu().unique(return_inverse=True)
    if len(ids) < 2:
        return clusters
    graph, rows = neighbour_graph(points, len(ids), neighbours).cpu(), points.cpu()
    smoothed = _smoothed(rows, graph, smoothing)
    centres = F.normalize(F.one_hot(members).T.float() @ smoothed)
    nearness = (smoothed @ centres.T).gather(1, members[:, None])[:, 0]
    core = nearness >= cluster_quantile(nearness, members, 1 - _CORE_SHARE)
    head = logistic_head(rows[core], members[core], len(ids), _CORE_PENALTY)
    probs = F.linear(rows, *head).softmax(1)
    return cast(Tensor, ids[smooth(probs, graph, smoothing).argmax(1)].to(clusters))


def cluster_quantile(values: Tensor, clusters: Tensor, share: float) -> Tensor:
    """For each item, this quantile of the values in its cluster."""
    by_cluster = values[:, None].where(F.one_hot(clusters) > 0, torch.nan)
    # On the CPU, because the quantile passes through float64.
    return by_cluster.cpu().nanquantile(share, 0).to(values)[clusters]


def neighbour_graph(points: Tensor, n_clusters: int, most: int) -> Tensor:
    # With few items, many neighbours would reach out of a small cluster.
    count = min(most, max(4, len(points) // (16 * n_clusters)))
    return nearest_neighbours(F.normalize(points), count)


def renumbered_like(clusters: Tensor, reference: Tensor, n_clusters: int) -> Tensor:
    """The same partition, with the ids that agree best with `reference`."""
    overlap = torch.bincount(clusters * n_clusters + reference, minlength=n_clusters**2)
    _, ids = linear_sum_assignment(overlap.view(n_clusters, -1).cpu().numpy(), maximize=True)
    return torch.from_numpy(ids).to(clusters)[clusters]


def _smoothed(points: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    values = smooth(points, neighbours, steps)
    return F.normalize(values - values.mean(0))


def _silhouette(points: Tensor, clusters: Tensor) -> float:
    stride = math.ceil(len(points) / _SCORED_ITEMS)
    points, clusters = points[::stride].cpu(), clusters[::stride].cpu()
    return silhouette(torch.cdist(points, points), clusters)
