"""How many clusters some unit vectors form, judged on the cuts of merge trees."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.clustering.trees import cosine_distances, cut, merge_tree, silhouette

_SAMPLE = 1200
_COUNTS_TRIED = 70
_CENTRING = 0.7
_FINENESS_COST = 0.8
_PLATEAU_WIDTH, _PLATEAU_DEPTH = 0.6, 0.02


def estimate_count(points: Tensor) -> int:
    """The middle of the counts with the best silhouette, which is corrected for its two biases.

    It flatters a split into two or three broad kinds, and one into pairs of near-duplicates.
    """
    if len(points) < 3:
        return 1
    sample = sample_rows(points, _SAMPLE).cpu()
    # Full centring would scatter a cluster that holds most of the points.
    distances = cosine_distances(F.normalize(sample - _CENTRING * sample.mean(0)))
    tree = merge_tree(distances.sqrt(), "ward")
    counts = np.unique(np.geomspace(2, max(2, len(sample) // 2), _COUNTS_TRIED).round())
    silhouettes = np.array([silhouette(distances, cut(tree, int(count))) for count in counts])
    merits = silhouettes * (1 - 1 / counts) - _FINENESS_COST * counts / len(sample)
    near = np.abs(np.log(counts / counts[merits.argmax()])) < _PLATEAU_WIDTH
    weights = np.exp((merits - merits.max()) / _PLATEAU_DEPTH) * near
    return round(float(np.exp(np.average(np.log(counts), weights=weights))))
