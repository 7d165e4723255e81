"""Spectral clustering of a few thousand unit vectors."""

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional as F

_FEWEST_NEIGHBOURS = 5


def spectral_partition(points: Tensor, n_clusters: int) -> Tensor:
    """Ward's clusters in the leading eigenvectors of a graph with a cluster's worth of links."""
    points = F.normalize(points - points.mean(0))
    count = min(len(points) - 1, max(_FEWEST_NEIGHBOURS, len(points) // n_clusters))
    similarities, neighbours = (points @ points.T).fill_diagonal_(-1).topk(count)
    # Weights fall to nothing at the last neighbour, so a small cluster barely links outwards.
    lead = similarities - similarities[:, -1:] + 1e-6
    links = points.new_zeros(len(points), len(points)).scatter_(1, neighbours, lead / lead[:, :1])
    links = links + links.T
    scale = links.sum(1).rsqrt()
    vectors = torch.linalg.eigh(links * scale * scale[:, None]).eigenvectors[:, -n_clusters:]
    tree = linkage(F.normalize(vectors).numpy(), "ward")
    return torch.from_numpy(fcluster(tree, n_clusters, "maxclust")).long() - 1
