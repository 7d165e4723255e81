"""Spectral clustering: a weighted graph of neighbours, and its leading eigenvectors."""

from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import nearest

_ROUNDS, _DEGREE = 6, 5  # of the eigensolver: it then gives the exact solver's photo groups


def neighbour_links(points: Tensor, count: int) -> Any:
    """A symmetric SciPy matrix that links each item to its `count` nearest."""
    distances, neighbours = (part[:, 1:] for part in nearest(points, points, count + 1))
    # Weights fall to nothing at the last neighbour, so a small cluster barely links outwards.
    lead = distances[:, -1:] - distances + 1e-6
    starts = range(0, neighbours.numel() + 1, neighbours.shape[1])
    parts = (lead / lead[:, :1]).ravel().numpy(), neighbours.ravel().numpy(), starts
    links = sparse.csr_array(parts, shape=(len(points), len(points)))
    return links + links.T


def spectral_embedding(links: Any, count: int) -> Tensor:
    """Unit rows of `count` leading eigenvectors, by subspace iteration with a Chebyshev filter.

    scikit-learn's gives the same clusters, but takes 20 to 50 times as long for 5,000 items.
    """
    scale = sparse.diags_array(links.sum(1) ** -0.5)
    graph, cutoff = scale @ links @ scale, 0.0

    def shifted(block: Tensor) -> Tensor:  # maps the unwanted eigenvalues, -1..cutoff, onto -1..1
        return (2 * torch.from_numpy(graph @ block.numpy()) + (1 - cutoff) * block) / (1 + cutoff)

    block = torch.randn(graph.shape[0], min(graph.shape[0], count + max(10, count // 2)))
    for _ in range(_ROUNDS):
        before, block = block, shifted(block)
        for _ in range(_DEGREE - 1):
            before, block = block, 2 * shifted(block) - before
        block = torch.linalg.qr(block)[0].contiguous()
        values, rotation = torch.linalg.eigh(block.T @ torch.from_numpy(graph @ block.numpy()))
        cutoff = float(values[0].clamp(0, 0.9))
    return F.normalize(block @ rotation[:, -count:])
