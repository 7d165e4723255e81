"""How many clusters some unit vectors form, judged on the cuts of merge trees."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import sample_rows

_SAMPLE = 1200
_COUNTS_TRIED = 70
_CENTRING = 0.7
_FINENESS_COST = 0.8
_PLATEAU_WIDTH, _PLATEAU_DEPTH = 0.6, 0.02


class Cut(NamedTuple):
    clusters: Tensor
    silhouette: float


class Trees:
    """Ward's tree suits clusters of like sizes, and the average linkage keeps small ones apart."""

    def __init__(self, points: Tensor, methods: tuple[str, ...] = ("ward", "average")) -> None:
        self.distances = (1 - points @ points.T).clamp_min(0).fill_diagonal_(0)
        pairs = squareform(self.distances.sqrt().numpy(), checks=False)
        self._trees = [linkage(pairs, method) for method in methods]

    def cut(self, n_clusters: int) -> Cut:
        """The best of the trees' cuts."""
        found = (torch.from_numpy(fcluster(tree, n_clusters, "maxclust")) for tree in self._trees)
        cuts = (Cut(ids.long() - 1, self.silhouette(ids.long() - 1)) for ids in found)
        return max(cuts, key=lambda cut: cut.silhouette)

    def silhouette(self, clusters: Tensor) -> float:
        """scikit-learn's, by one matrix product, since it is asked for many times."""
        members = F.one_hot(clusters).float()
        if members.shape[1] < 2:
            return 0.0
        sums, sizes = self.distances @ members, members.sum(0)
        own = (sums * members).sum(1) / (sizes[clusters] - 1).clamp_min(1)
        other = (sums / sizes).masked_fill(members.bool(), torch.inf).amin(1)
        scores = (other - own) / own.maximum(other).clamp_min(1e-6)
        return float((scores * (sizes[clusters] > 1)).mean())


def estimate_count(points: Tensor) -> int:
    """The middle of the counts with the best silhouette, which is corrected for its two biases.

    It flatters a split into two or three broad kinds, and one into pairs of near-duplicates.
    """
    sample = sample_rows(points, _SAMPLE).cpu()
    # Full centring would scatter a cluster that holds most of the points.
    trees = Trees(F.normalize(sample - _CENTRING * sample.mean(0)), ("ward",))
    counts = np.unique(np.geomspace(2, max(2, len(sample) // 2), _COUNTS_TRIED).round())
    silhouettes = np.array([trees.cut(int(count)).silhouette for count in counts])
    merits = silhouettes * (1 - 1 / counts) - _FINENESS_COST * counts / len(sample)
    near = np.abs(np.log(counts / counts[merits.argmax()])) < _PLATEAU_WIDTH
    weights = np.exp((merits - merits.max()) / _PLATEAU_DEPTH) * near
    return round(float(np.exp(np.average(np.log(counts), weights=weights))))
