"""Grouping a set of items among themselves, from their consistent codes."""

import logging
import operator

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.partition import estimate_n_clusters, partition
from mvdzoo.config import MAX_CLUSTERS
from mvdzoo.fields import require_int

logger = logging.getLogger("mvdzoo")


def group(codes: Tensor, n_clusters: int | None = None) -> Tensor:
    """A cluster id per row. The same codes give the same groups."""
    if n_clusters is not None:
        require_clusters_fit(len(codes), n_clusters)
    if len(codes) < 3 or n_clusters == 1:
        return torch.arange(len(codes), device=codes.device) % (n_clusters or 1)
    points = F.normalize(codes).cpu()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if n_clusters is None:
            n_clusters = estimate_n_clusters(points, neighbours=10, smoothing=2)
            logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
        return partition(points, n_clusters, neighbours=10, smoothing=2).to(codes.device)


def require_clusters_fit(n_items: int, n_clusters: int) -> None:
    require_int("n_clusters", operator.index(n_clusters), 1, MAX_CLUSTERS)
    if n_items < n_clusters:
        raise ValueError(f"{n_items} items cannot fill {n_clusters} clusters. Ask for fewer.")
