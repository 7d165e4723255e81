"""Clusters of very unequal sizes, from a Gaussian mixture with one shared covariance.

k-means assumes round clusters of one size, so it halves a large cluster before it gives a small
one a centre. The mixture learns the sizes and the shape: halving a cluster gains it nothing.
"""

import math

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.training.k_means import k_means

DIM = 32
MOST_CLUSTERS = 20  # past this, DIM components cannot hold the clusters apart
_FITTED_ITEMS = 3000
_EM_STEPS = 30
_MOST_EVEN = 0.8
_GAIN_ASKED = (0.475, 0.65), (0.05, 0.4)  # over this range of evenness, these nats an item


def unequal_or(incumbent: Tensor, components: Tensor, n_clusters: int) -> Tensor:
    """The mixture's partition of the items' leading `components`, if it is clearly the better."""
    chosen = torch.randperm(len(components))[:_FITTED_ITEMS]
    points = components.cpu().double()
    mixture = _Mixture(points[chosen])
    clusters = max(
        (
            mixture.refined(mixture.merged(start, n_clusters))
            for start in mixture.starts(n_clusters)
        ),
        key=mixture.likelihood,
    )
    gain = mixture.likelihood(clusters) - mixture.likelihood(incumbent.cpu()[chosen])
    evenness = math.exp(_entropy(clusters)) / n_clusters  # 1 if all are of one size
    # A rare style also looks like a small cluster. The more even the sizes, the less k-means is
    # at fault, so the more the mixture must gain.
    if evenness > _MOST_EVEN or gain < np.interp(evenness, *_GAIN_ASKED):
        return incumbent
    found = mixture.logits(F.one_hot(clusters).double(), points).argmax(1).to(incumbent.device)
    return found if len(found.unique()) == n_clusters else incumbent


def _entropy(clusters: Tensor) -> float:
    return float(torch.special.entr(clusters.bincount() / len(clusters)).sum())


def _compact(clusters: Tensor) -> Tensor:
    ids: Tensor = clusters.unique(return_inverse=True)[1]
    return ids


class _Mixture:
    """`members` are [items, clusters] shares, hard or soft."""

    def __init__(self, points: Tensor) -> None:
        self.points, self.moments = points, points.T @ points
        variances = points.var(0)
        # Without a floor, two stray pictures with a direction of their own would outbid any class.
        self.floor = torch.diag(0.0025 * variances.sum() + 0.01 * variances + 1e-12)

    def starts(self, n_clusters: int) -> list[Tensor]:
        """Partitions into many pieces. Average linkage keeps the outlying groups apart."""
        counts = [min(factor * n_clusters, len(self.points)) for factor in (1, 2, 3, 4, 8, 8)]
        tree = linkage(self.points.numpy(), "average")
        linked = [torch.from_numpy(fcluster(tree, count, "maxclust")) for count in counts[::2]]
        return linked + [k_means(self.points, count, 1) for count in counts[1:]]

    def likelihood(self, clusters: Tensor) -> float:
        """The log likelihood per item, up to a constant."""
        covariance = self._fit(F.one_hot(clusters).double())[2]
        return -float(covariance.logdet()) / 2 - _entropy(clusters)

    def merged(self, clusters: Tensor, n_clusters: int) -> Tensor:
        """Join the two pieces that cost the least likelihood, until `n_clusters` are left."""
        while (count := int((clusters := _compact(clusters)).max()) + 1) > n_clusters:
            sizes, means, covariance = self._fit(F.one_hot(clusters).double())
            whitened = means @ torch.linalg.cholesky(covariance).inverse().T
            shares = sizes / len(clusters)
            joint, entropies = shares + shares[:, None], torch.special.entr(shares)
            spread = torch.cdist(whitened, whitened).square() * shares * shares[:, None] / joint
            cost = spread.log1p() / 2 + torch.special.entr(joint) - entropies - entropies[:, None]
            leaving, joined = divmod(int(cost.fill_diagonal_(torch.inf).argmin()), count)
            clusters = clusters.masked_fill(clusters == leaving, joined)
        return clusters

    def refined(self, clusters: Tensor) -> Tensor:
        members = F.one_hot(clusters).double()
        for _ in range(_EM_STEPS):
            members = self.logits(members, self.points).softmax(1)
        return members.argmax(1)

    def logits(self, members: Tensor, points: Tensor) -> Tensor:
        sizes, means, covariance = self._fit(members)
        weight: Tensor = torch.linalg.solve(covariance, means.T)
        return points @ weight - (means.T * weight).sum(0) / 2 + sizes.log()

    def _fit(self, members: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sizes = members.sum(0) + 1e-9
        means = members.T @ self.points / sizes[:, None]
        within = self.moments - (means.T * sizes) @ means
        return sizes, means, within / len(members) + self.floor
