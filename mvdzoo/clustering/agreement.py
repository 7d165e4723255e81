"""What views agree on: which of them carry anything, and the directions that they share."""

import math
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from mvdzoo.clustering.k_means import k_means
from mvdzoo.clustering.kernels import KernelBasis

_FEWEST_SHUFFLES, _MOST_SHUFFLES = 30, 1000  # enough for a deviation, and for a level of 0.1%


def agreeing_views(bases: list[KernelBasis], n_clusters: int) -> list[int]:
    """The views that resemble some other view more than they do once the items are shuffled."""
    freedom = _freedom(bases, n_clusters, 1)
    damped = [basis.damped(freedom, 2 * freedom) for basis in bases]
    agreeing: set[int] = set()
    for a, b in combinations(range(len(bases)), 2):
        both = bases[a].present & bases[b].present
        if not {a, b} <= agreeing and _agree(damped[a][both], damped[b][both]):
            agreeing |= {a, b}
    return sorted(agreeing)


def _agree(first: Tensor, second: Tensor) -> bool:
    """A permutation test, which stops early where the outcome is plain."""
    if len(first) < 2:
        return False
    first, second = first - first.mean(0), second - second.mean(0)
    found, chance = (first.T @ second).square().sum(), torch.empty(_MOST_SHUFFLES)
    for done in range(1, _MOST_SHUFFLES + 1):
        chance[done - 1] = (first.T @ second[torch.randperm(len(second))]).square().sum()
        if chance[done - 1] >= found:
            return False
        if done == _FEWEST_SHUFFLES and found > chance[:done].mean() + 8 * chance[:done].std():
            break
    return True


def clustered_views(points: list[Tensor], n_clusters: int) -> list[int]:
    """Where no views agree: those that fall into clusters at least half as well as the best."""
    gaps = [_gap(view[:, : max(2, n_clusters)], n_clusters) for view in points]
    return [index for index, gap in enumerate(gaps) if gap >= max(gaps) / 2]


def _gap(points: Tensor, n_clusters: int) -> float:
    """The gap statistic: how much better k-means does than on noise with the same variances."""
    noises = torch.randn_like(points), torch.rand_like(points) * 12**0.5
    by_chance = min(_log_scatter(noise * points.std(0), n_clusters) for noise in noises)
    return max(0, by_chance - _log_scatter(points, n_clusters))


def _log_scatter(points: Tensor, n_clusters: int) -> float:
    """The share of the variance that k-means leaves within clusters."""
    clusters = k_means(points, min(n_clusters, len(points)), 3)
    within = sum(float(_scatter(points[clusters == cluster])) for cluster in clusters.unique())
    return math.log(within / float(_scatter(points)) + 1e-9)


def _scatter(points: Tensor) -> Tensor:
    return (points - points.mean(0)).square().sum()


@dataclass(frozen=True)
class SharedSpace:
    """Coordinates that every view estimates by itself."""

    coefficients: list[Tensor]  # per view, on its first kernel components
    codes: Tensor  # [N, views, D]; zero where a view is missing


def shared_space(
    bases: list[KernelBasis], n_clusters: int, detail: int, width: int, *, agreeing: bool
) -> SharedSpace:
    """Regularised kernel canonical correlation, each direction weighted by its correlation.

    More `detail` lets in finer components of each view. Unless the views are `agreeing`, their
    own variance counts as well, which makes this a joint kernel PCA.
    """
    freedom = _freedom(bases, n_clusters, detail)
    most = min(4 * freedom, 2 * _most_freedom(n_clusters))
    damped = [basis.damped(freedom, most) for basis in bases]
    joined = torch.cat(damped, 1)
    products = joined.T @ joined
    if agreeing:
        products -= torch.block_diag(*(view.T @ view for view in damped))
    correlations, directions = torch.linalg.eigh(products)
    directions = (directions * correlations.clamp_min(0))[:, -width:].flip(1)
    parts = directions.split([view.shape[1] for view in damped])
    return SharedSpace(
        [b.damping(freedom, most)[:, None] * part for b, part in zip(bases, parts, strict=True)],
        torch.stack([view @ part for view, part in zip(damped, parts, strict=True)], 1),
    )


def _freedom(bases: list[KernelBasis], n_clusters: int, detail: int) -> int:
    """How many components of a view count in full. With too many, any two views correlate."""
    affordable = max(n_clusters, len(bases[0].present) // 5)
    return min(detail * max(10, n_clusters), _most_freedom(n_clusters), affordable)


def _most_freedom(n_clusters: int) -> int:
    return max(150, n_clusters)
