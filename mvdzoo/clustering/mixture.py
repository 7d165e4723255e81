"""Clusters of very unequal sizes, from a Gaussian mixture with one shared covariance.

k-means assumes round clusters of one size, so it halves a large cluster before it gives a small
one a centre. The mixture learns the sizes and the shape: halving a cluster gains it nothing.
"""

import math

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.mixture import GaussianMixture
from torch import Tensor

from mvdzoo.clustering.k_means import k_means, quietly

DIM = 32  # a full covariance of more is too noisy for a few hundred items
MOST_CLUSTERS = 20  # past this, DIM components cannot hold the clusters apart
_FITTED_ITEMS = 3000  # the merge tree's time grows with their square
UNEVEN = 0.8  # above this evenness, methods that favour equal sizes do no worse
_GAIN_ASKED = (0.475, 0.65), (0.05, 0.4)  # over this range of evenness, these nats an item


def mixture_if_better(incumbent: Tensor, components: Tensor, n_clusters: int) -> Tensor:
    """The mixture's partition of the items' leading `components`, if it is clearly the better."""
    chosen, plain = torch.randperm(len(components))[:_FITTED_ITEMS], components.cpu().double()
    # Without a floor on the variances, two stray pictures with a direction of their own would
    # outbid any class. At this scale the floor is 1.
    variances = plain[chosen].var(0)
    points = plain / (0.0025 * variances.sum() + 0.01 * variances + 1e-12).sqrt()
    sample = points[chosen]
    starts = (_merged(sample, start, n_clusters) for start in _starts(plain[chosen], n_clusters))
    found = max(
        (torch.from_numpy(_mixture(sample, start).predict(points.numpy())) for start in starts),
        key=lambda clusters: _likelihood(sample, clusters[chosen]),
    )
    gain = _likelihood(sample, found[chosen]) - _likelihood(sample, incumbent.cpu()[chosen])
    even = evenness(found, n_clusters)
    # A rare style also looks like a small cluster. The more even the sizes, the less k-means is
    # at fault, so the more the mixture must gain.
    wins = even <= UNEVEN and gain >= np.interp(even, *_GAIN_ASKED)
    return found.to(incumbent.device) if wins and len(found.unique()) == n_clusters else incumbent


def evenness(clusters: Tensor, n_clusters: float) -> float:
    """The effective number of clusters over `n_clusters`: 1 if all are of one size."""
    return math.exp(_entropy(clusters)) / n_clusters


def _starts(points: Tensor, n_clusters: int) -> list[Tensor]:
    """Partitions into many pieces. Average linkage keeps the outlying groups apart."""
    counts = [min(factor * n_clusters, len(points)) for factor in (1, 2, 3, 4, 8, 8)]
    tree = linkage(points.numpy(), "average")
    linked = [torch.from_numpy(fcluster(tree, count, "maxclust")) for count in counts[::2]]
    return linked + [k_means(points, count, 1) for count in counts[1:]]


def _merged(points: Tensor, clusters: Tensor, n_clusters: int) -> Tensor:
    """Join the two pieces that cost the least likelihood, until `n_clusters` are left."""
    while (count := len(ids := clusters.unique())) > n_clusters:
        shares, means, covariance = _moments(points, clusters)
        whitened = means @ torch.linalg.cholesky(covariance).inverse().T
        joint, entropies = shares + shares[:, None], torch.special.entr(shares)
        spread = torch.cdist(whitened, whitened).square() * shares * shares[:, None] / joint
        cost = spread.log1p() / 2 + torch.special.entr(joint) - entropies - entropies[:, None]
        leaving, joined = divmod(int(cost.fill_diagonal_(torch.inf).argmin()), count)
        clusters = clusters.masked_fill(clusters == ids[leaving], ids[joined])
    return clusters


def _mixture(points: Tensor, start: Tensor) -> GaussianMixture:
    shares, means, covariance = (part.numpy() for part in _moments(points, start))
    mixture = GaussianMixture(len(shares), covariance_type="tied", reg_covar=1, tol=1e-6)
    mixture.set_params(
        max_iter=30,
        weights_init=shares,
        means_init=means,
        precisions_init=np.linalg.inv(covariance),
    )
    with quietly():
        return mixture.fit(points.numpy())


def _moments(points: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each cluster's share and mean, and the covariance within them."""
    _, ids, sizes = clusters.unique(return_inverse=True, return_counts=True)
    means = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, ids, points)
    means /= sizes[:, None]
    within = points - means[ids]
    covariance = within.T @ within / len(points) + torch.eye(points.shape[1])
    return sizes.double() / len(points), means, covariance


def _likelihood(points: Tensor, clusters: Tensor) -> float:
    """The log likelihood per item, up to a constant."""
    return -float(_moments(points, clusters)[2].logdet()) / 2 - _entropy(clusters)


def _entropy(clusters: Tensor) -> float:
    return float(torch.special.entr(clusters.bincount() / len(clusters)).sum())
