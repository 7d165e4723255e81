"""Grouping a set of items among themselves, from their consistent codes."""

import logging
import operator

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.count import Trees, estimate_count
from mvdzoo.clustering.k_means import k_means
from mvdzoo.clustering.neighbours import most_similar
from mvdzoo.clustering.spectral import spectral_partition
from mvdzoo.config import MAX_CLUSTERS
from mvdzoo.fields import require_int

logger = logging.getLogger("mvdzoo")
_SAMPLE = 2500
_VOTERS = 5
_ROUNDER = 0.15
_COLOUR_SHARE = 0.17  # colour finds a product again, but in full it would sort things by colour


def group(codes: Tensor, n_clusters: int | None = None, colour_dim: int = 0) -> Tensor:
    """A cluster id per row, the largest cluster first. The same codes give the same groups.

    The last `colour_dim` numbers of a code describe colour.
    """
    if n_clusters is not None:
        require_clusters_fit(len(codes), n_clusters)
    if len(codes) < 3 or n_clusters in (1, len(codes)):
        return torch.arange(len(codes), device=codes.device) % (n_clusters or 1)
    points = grouping_points(codes, colour_dim).cpu()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if n_clusters is None:
            n_clusters = estimate_count(points)
            logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
        clusters = sampled_partition(points, n_clusters)
    return (
        clusters.bincount()
        .argsort(descending=True, stable=True)
        .argsort()[clusters]
        .to(codes.device)
    )


def grouping_points(codes: Tensor, colour_dim: int) -> Tensor:
    """Unit vectors, with colour at a weight that suits grouping."""

    def weighed(rows: Tensor) -> Tensor:
        kind, colour = rows.float().split([rows.shape[1] - colour_dim, colour_dim], 1)
        return F.normalize(torch.cat([F.normalize(kind), _COLOUR_SHARE * F.normalize(colour)], 1))

    return in_chunks(weighed, codes.shape[1], codes)


def sampled_partition(points: Tensor, n_clusters: int) -> Tensor:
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
    trees, spectral = Trees(points), spectral_partition(points, n_clusters)
    cut = trees.cut(n_clusters)
    return cut.clusters if cut.silhouette > trees.silhouette(spectral) + _ROUNDER else spectral


def require_clusters_fit(n_items: int, n_clusters: int) -> None:
    require_int("n_clusters", operator.index(n_clusters), 1, MAX_CLUSTERS)
    if n_items < n_clusters:
        raise ValueError(f"{n_items} items cannot fill {n_clusters} clusters. Ask for fewer.")
