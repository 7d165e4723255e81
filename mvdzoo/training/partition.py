"""A first partition of the items, chosen without labels."""

import math
import warnings

import torch
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.training.neighbours import links_between, nearest_neighbours, normalised_cut, smooth
from mvdzoo.training.recipe import Recipe

_FITTED_ITEMS = 10_000  # centres are fitted on this many, then serve all
_SCORED_ITEMS = 3000
_MOST_ESTIMATED = 40
_MOST_MERGED = 100


def partition(
    points: Tensor,
    n_clusters: int,
    recipe: Recipe,
    *,
    pretrained: bool = False,
    start: Tensor | None = None,
) -> Tensor:
    """A cluster id per item.

    Candidates come from k-means after more or less smoothing over neighbours. Plain k-means on
    `pretrained` features, or a `start` from a base model, stands unless it is clearly beaten.
    """
    neighbours = neighbour_graph(points, n_clusters, recipe)
    smoothed = _smoothed(points, neighbours, recipe.smoothing)
    if recipe.balanced and start is None:
        return _assign(smoothed, _balanced_centres(_sample(smoothed, _FITTED_ITEMS), n_clusters))
    longer = _smoothed(smoothed, neighbours, 7 * recipe.smoothing)

    def cut(clusters: Tensor) -> float:
        return normalised_cut(clusters, neighbours, n_clusters)

    candidates = [k_means(space, n_clusters) for space in (smoothed, longer, points)]
    best = min(candidates, key=cut)
    if n_clusters <= _MOST_MERGED:
        # k-means splits a cluster that holds most of the items, and merging does not. Elsewhere
        # merging mistakes rare styles for clusters, so it is used for that case alone.
        merged = _merged(smoothed, neighbours, n_clusters)
        if merged.bincount().max() > 0.6 * len(points) and cut(merged) < 0.6 * cut(best):
            best = merged
    if start is not None or pretrained:
        standing = candidates[-1] if start is None else start
        # A graph in many pieces has bad partitions that cut nothing, so shape must agree too.
        rounder = _silhouette(points, best) > _silhouette(points, standing) + 0.02
        best = best if cut(best) < cut(standing) / 2 and rounder else standing
    return best if start is None else renumbered_like(best, start, n_clusters)


def estimate_n_clusters(points: Tensor, recipe: Recipe) -> int:
    """The count whose k-means partition has the best silhouette."""
    most = max(2, min(_MOST_ESTIMATED, math.isqrt(len(points))))
    neighbours = neighbour_graph(points, 2, recipe)
    sample = _sample(_smoothed(points, neighbours, recipe.smoothing), _SCORED_ITEMS)
    return max(range(2, most + 1), key=lambda k: _silhouette(sample, k_means(sample, k, 3)))


def neighbour_graph(points: Tensor, n_clusters: int, recipe: Recipe) -> Tensor:
    # With few items, many neighbours would reach out of a small cluster.
    count = min(recipe.neighbours, max(4, len(points) // (16 * n_clusters)))
    return nearest_neighbours(F.normalize(points), count)


def k_means(points: Tensor, n_clusters: int, restarts: int = 20) -> Tensor:
    model = KMeans(n_clusters, n_init=restarts, random_state=int(torch.randint(2**31, ())))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(_sample(points, max(_FITTED_ITEMS, 4 * n_clusters)).cpu().numpy())
    return _assign(points, torch.from_numpy(model.cluster_centers_).to(points))


def renumbered_like(clusters: Tensor, reference: Tensor, n_clusters: int) -> Tensor:
    """The same partition, with the ids that agree best with `reference`."""
    overlap = torch.bincount(clusters * n_clusters + reference, minlength=n_clusters**2)
    _, ids = linear_sum_assignment(overlap.view(n_clusters, -1).cpu().numpy(), maximize=True)
    return torch.from_numpy(ids).to(clusters)[clusters]


def _merged(points: Tensor, neighbours: Tensor, n_clusters: int) -> Tensor:
    """Many small k-means pieces, merged along their links. Unlike k-means it ignores size."""
    count = max(n_clusters, min(3 * n_clusters + 10, len(points) // 4))
    pieces = k_means(points, count, 3)
    links = links_between(pieces, neighbours, count).cpu()
    sizes, owner = torch.bincount(pieces, minlength=count).cpu(), torch.arange(count)
    while (alive := sizes > 0).sum() > n_clusters:
        # The piece with the largest share of its links in another joins that one; crumbs go first.
        shares = (links + 1e-3) / (links + 1e-3).sum(1, keepdim=True)
        shares += (sizes < max(4, len(points) // 200))[:, None]
        shares = shares.where(alive & alive[:, None], -1).fill_diagonal_(-1)
        leaving, joined = divmod(int(shares.argmax()), count)
        for totals in (links, links.T, sizes):
            totals[joined] += totals[leaving]
            totals[leaving] = 0
        owner[owner == leaving] = joined
    return owner.to(pieces.device)[pieces].unique(return_inverse=True)[1]  # type: ignore[no-any-return]


def _balanced_centres(unit: Tensor, n_clusters: int, restarts: int = 8, steps: int = 40) -> Tensor:
    """Spherical k-means whose soft assignments are scaled to equal sizes, by Sinkhorn's method."""
    fits = []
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
    return max(fits, key=lambda fit: fit[0])[1]


def _smoothed(points: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    values = smooth(points, neighbours, steps)
    return F.normalize(values - values.mean(0))


def _assign(points: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([torch.cdist(block, centres).argmin(1) for block in points.split(8192)])


def _sample(points: Tensor, count: int) -> Tensor:
    return points[torch.randperm(len(points), device=points.device)[:count]]


def _silhouette(points: Tensor, clusters: Tensor) -> float:
    stride = math.ceil(len(points) / _SCORED_ITEMS)
    points, clusters = points[::stride].cpu(), clusters[::stride].cpu()
    if not 1 < len(clusters.unique()) < len(points):
        return -1.0
    return float(silhouette_score(points.numpy(), clusters.numpy()))
