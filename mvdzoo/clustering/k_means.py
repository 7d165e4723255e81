"""k-means, plain and with clusters of one size. Centres are fitted on a sample, then serve all."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks

_FITTED_ITEMS = 10_000  # more barely move the centres


@contextmanager
def quietly() -> Iterator[None]:
    """Callers check the outcome themselves, so scikit-learn need not warn of it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def rough_centres(points: Tensor, count: int) -> Tensor:
    """Many centres that need only cover the points, so a few steps from random ones will do."""
    return k_means_centres(points, count, 1, init="random", max_iter=8)


def k_means_centres(points: Tensor, n_clusters: int, restarts: int, **options: Any) -> Tensor:
    seed = int(torch.randint(2**31, ()))
    model = KMeans(n_clusters, n_init=restarts, random_state=seed, **options)
    with quietly():
        model.fit(sample_rows(points, max(_FITTED_ITEMS, 4 * n_clusters)).cpu().numpy())
    return torch.from_numpy(model.cluster_centers_).to(points)


def k_means(points: Tensor, n_clusters: int, restarts: int = 20) -> Tensor:
    return _assign(points, k_means_centres(points, n_clusters, restarts))


def balanced_k_means(points: Tensor, n_clusters: int, restarts: int = 8, steps: int = 40) -> Tensor:
    """Spherical k-means whose soft assignments are scaled to equal sizes, by Sinkhorn's method."""
    unit, fits = sample_rows(points, _FITTED_ITEMS), []
    for _ in range(restarts):
        shares = F.one_hot(k_means(unit, n_clusters, 1), n_clusters).T.float()
        bias = unit.new_zeros(n_clusters, 1)
        for step in range(steps):
            temperature = 0.05 * (1 + 3 * max(0, 1 - 2 * step / steps))
            centres = F.normalize(shares @ unit)
            similarity = centres @ unit.T
            for _ in range(3):
                shares = ((similarity + bias) / temperature).softmax(0)
                bias -= temperature * (shares.mean(1, keepdim=True) * n_clusters + 1e-9).log()
        fits.append((float((shares * similarity).sum()), centres))
    return _assign(points, max(fits, key=lambda fit: fit[0])[1])


def sample_rows(points: Tensor, count: int) -> Tensor:
    return points[torch.randperm(len(points), device=points.device)[:count]]


def _assign(points: Tensor, centres: Tensor) -> Tensor:
    return in_chunks(lambda rows: torch.cdist(rows, centres).argmin(1), len(centres), points)
