"""How many clusters some unit vectors form, judged on the cuts of Ward's tree."""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.clustering.trees import cosine_distances, cut, merge_tree, silhouette

logger = logging.getLogger("mvdzoo")
_SAMPLE, _LARGE_SAMPLE = 1200, 6000  # the time grows with the square: under a second, and several
_ENOUGH_PER_CLUSTER = 10  # with fewer in the sample, it may have missed whole clusters
_DIM = 256  # more hold little of the variance, and slow the search for axes
_WHITENING = 0.22  # without it, a few broad kinds hide the groups within them
_KEPT_OFFSET = 0.3  # full centring would scatter a cluster that holds most of the points
_FINENESS_COST = 0.9  # with the whitening, the least error in a grid search over 28 labelled sets
_COUNTS_TRIED = 30  # over the whole range, and again around the best
_PLATEAU_WIDTH, _PLATEAU_DEPTH = 1.8, 0.01  # counts that are this near in ratio and merit all vote
_NO_GAP, _WEAK_GAP = 0.04, 0.1  # above chance: clouds reach about 0.02, most real sets 0.15


def estimate_count(unit: Tensor, whitening: float = _WHITENING) -> int:
    """1 if the points cluster no better than one Gaussian cloud of their shape."""
    if len(unit) < 4:
        return 1
    count, gap = _estimate(sample_rows(unit, _SAMPLE).cpu(), whitening)
    if len(unit) > _SAMPLE and (count * _ENOUGH_PER_CLUSTER > _SAMPLE or gap < _NO_GAP):
        count, gap = _estimate(sample_rows(unit, _LARGE_SAMPLE).cpu(), whitening)
    if gap < _WEAK_GAP:
        logger.warning("The items form no clear groups: one cloud would cluster nearly as well.")
    return count if gap >= _NO_GAP else 1


def _estimate(unit: Tensor, whitening: float) -> tuple[int, float]:
    """The middle of the counts with the best silhouette, and how far that stands above chance.

    The silhouette flatters a split into two or three broad kinds, and one into pairs of
    near-duplicates, so both are charged for.
    """
    centre = unit.mean(0)
    variances, axes = principal_axes(unit - centre, _DIM)
    if variances[0] < 1e-10:
        return 1, 0
    points = (unit - centre) @ axes / (variances + 0.01 * variances[0]) ** whitening
    points *= (unit - centre).norm() / points.norm()
    offset = _KEPT_OFFSET * float(centre.norm())
    distances, tree = _tree(points, offset)
    low, high = 2.0, float(len(unit) // 2)
    for _ in range(2):
        counts = np.unique(np.geomspace(low, high, _COUNTS_TRIED).round())
        scores = np.array([silhouette(distances, cut(tree, int(count))) for count in counts])
        merits = scores * (1 - (1 - scores) / counts) - _FINENESS_COST * counts / len(unit)
        best = counts[merits.argmax()]
        low, high = max(low, best / _PLATEAU_WIDTH), min(high, best * _PLATEAU_WIDTH)
    weights = np.exp((merits - merits.max()) / _PLATEAU_DEPTH)
    count = round(float(np.exp(np.average(np.log(counts), weights=weights))))
    distances, tree = _tree(torch.randn_like(points) * points.std(0), offset)
    return count, scores[merits.argmax()] - silhouette(distances, cut(tree, int(best)))


def _tree(points: Tensor, offset: float) -> tuple[Tensor, Any]:
    distances = cosine_distances(F.normalize(F.pad(points, (0, 1), value=offset)))
    return distances, merge_tree(distances.sqrt(), "ward")
