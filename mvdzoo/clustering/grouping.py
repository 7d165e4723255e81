"""Grouping a set of items among themselves, from their consistent codes."""

import logging
import operator

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.count import estimate_count
from mvdzoo.clustering.k_means import k_means
from mvdzoo.clustering.neighbours import most_similar
from mvdzoo.clustering.spectral import neighbour_links, spectral_embedding
from mvdzoo.clustering.trees import cosine_distances, cut, merge_tree, silhouette
from mvdzoo.config import MAX_CLUSTERS
from mvdzoo.fields import require_int

logger = logging.getLogger("mvdzoo")
_SAMPLE = 2500  # the merge trees' time grows with its square
_VOTERS = 5  # enough to outvote one odd neighbour, and few enough for a small cluster
_FEWEST_NEIGHBOURS = 5  # with fewer, a cluster's graph falls into pieces
_ROUNDER = 0.15  # of silhouette: by less, a tree's cut is rounder without being more right
_IDENTICAL = 1e-4  # distance of unit vectors that differ by rounding alone


def group(points: Tensor, n_clusters: int | None = None) -> Tensor:
    """A cluster id per row, the largest cluster first. The same points give the same groups.

    Rows are compared by their cosine, so a code's parts are already weighed.
    """
    if n_clusters is not None:
        require_clusters_fit(len(points), n_clusters)
    unit = F.normalize(points.float().cpu())
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if n_clusters is None:
            n_clusters = estimate_count(unit)
            logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
        clusters = sampled_partition(unit, n_clusters)
    warn_of_empty_clusters(clusters, n_clusters)
    ranks = clusters.bincount().argsort(descending=True, stable=True).argsort()
    return ranks[clusters].to(points.device)


def warn_of_empty_clusters(clusters: Tensor, n_clusters: int) -> None:
    if (found := len(clusters.unique())) < n_clusters:
        logger.warning("The items fill only %d of %d clusters.", found, n_clusters)


def sampled_partition(unit: Tensor, n_clusters: int) -> Tensor:
    """Of any number of unit vectors. Identical ones count as one, so they stay together."""
    copy_of: Tensor
    originals, copy_of = _first_copies(unit).unique(return_inverse=True)
    if n_clusters == 1 or len(originals) <= n_clusters:
        return copy_of % n_clusters
    return _by_sample(unit if len(originals) == len(unit) else unit[originals], n_clusters)[copy_of]


def _first_copies(unit: Tensor) -> Tensor:
    """For each row, one that stands for all that equal it. Sorting puts those side by side."""
    order = (unit @ torch.arange(1, unit.shape[1] + 1).sin()).argsort(stable=True)
    steps = in_chunks(
        lambda a, b: (unit[a] - unit[b]).norm(dim=1), unit.shape[1], order, order.roll(1)
    )
    starts = torch.arange(len(unit)).where(steps > _IDENTICAL, 0).cummax(0).values
    return order[starts][order.argsort()]


def _by_sample(points: Tensor, n_clusters: int) -> Tensor:
    """A sample is clustered, and each other item joins its nearest ones in it."""
    if len(points) <= _SAMPLE:
        return _partition(points, n_clusters)
    if n_clusters > _SAMPLE // (2 * _VOTERS):  # the sample would miss whole clusters
        return k_means(points, n_clusters, restarts=1)
    chosen = torch.randperm(len(points))[:_SAMPLE]
    known = _partition(points[chosen], n_clusters)
    votes = known[most_similar(points, points[chosen], _VOTERS)]
    winners = (votes[:, :, None] == votes[:, None]).sum(2).argmax(1, keepdim=True)
    return votes.gather(1, winners)[:, 0].index_copy(0, chosen, known)


def _partition(points: Tensor, n_clusters: int) -> Tensor:
    """Spectral clustering tends to halve a very large cluster. Then a tree's cut is far rounder."""
    count = max(_FEWEST_NEIGHBOURS, len(points) // n_clusters)  # a cluster's worth of links
    links = neighbour_links(F.normalize(points - points.mean(0)), count)
    embedded = cosine_distances(spectral_embedding(links, n_clusters))
    spectral = cut(merge_tree(embedded.sqrt(), "ward"), n_clusters)
    # Ward's tree suits clusters of like sizes, and the average linkage keeps small ones apart.
    distances = cosine_distances(points)
    cuts = [cut(merge_tree(distances.sqrt(), method), n_clusters) for method in ("ward", "average")]
    scores = [silhouette(distances, clusters) for clusters in cuts]
    is_rounder = max(scores) > silhouette(distances, spectral) + _ROUNDER
    return cuts[scores.index(max(scores))] if is_rounder else spectral


def require_clusters_fit(n_items: int, n_clusters: int) -> None:
    require_int("n_clusters", operator.index(n_clusters), 1, MAX_CLUSTERS)
    if n_items < n_clusters:
        raise ValueError(f"{n_items} items cannot fill {n_clusters} clusters. Ask for fewer.")
