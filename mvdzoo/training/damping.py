"""A photo model's projection: damp what differs between photos of one item.

Strong damping finds the training items best, and spoils the search for items added later. So the
strongest is taken that does no measurable harm to items held out from the estimate.
"""

import logging
from itertools import compress
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.encoders.damping import Damping
from mvdzoo.training.state import Training

logger = logging.getLogger("mvdzoo")
_RIDGES = (4.0, 8.0, 16.0, 32.0, 128.0)  # in mean variances: the strongest damping first
_FOLDS = 4
_MOST_NOISE = 0.01  # of reciprocal rank: a greater loss is never put down to chance
_FEWEST_ITEMS, _MOST_PICTURES, _MOST_QUERIES = 8, 4000, 1000


@torch.no_grad()
def train_damping(training: Training) -> Training:
    training.run.reseed("projection")
    projection = cast(Damping, training.model.projection)
    if training.base is not None:  # fitted afresh, it would forget the base's items
        projection.load_state_dict(training.base.projection.state_dict())
    several = (training.store.present.sum(1) > 1).nonzero()[:, 0]
    each = int(training.store.present[several].sum()) // max(1, len(several)) or 1
    items = sample_rows(several, max(_FEWEST_ITEMS, _MOST_PICTURES // each))
    ridge = None
    if len(items) >= _FEWEST_ITEMS:
        sample = training.features.of(items)
        ridge = fit_damping(
            projection, sample.stacked()[:, : projection.parts.dim], sample.owners()
        )
    if ridge is None and training.run.progress:
        logger.info(
            "These items cannot be shown to improve search, so the fit leaves it as it was."
        )
    return training.found(damping_ridge=ridge)


@torch.no_grad()
def fit_damping(projection: Damping, features: Tensor, owners: Tensor) -> float | None:
    """Add these pictures' variation to what `projection` damps. None if it is left unchanged."""
    rows, owners, old = features.cpu(), owners.cpu(), projection.weight.cpu()
    bias = projection.bias.cpu() if projection.bias.any() else -rows.mean(0)
    gains = torch.zeros(len(_RIDGES), _FOLDS)
    for fold in range(_FOLDS):
        unseen = owners % _FOLDS == fold
        variation = _variation(rows[~unseen], owners[~unseen], len(old))
        before = _found(_damped(rows + projection.bias.cpu(), old), owners, unseen)
        for index, ridge in enumerate(_RIDGES):
            weight = _joined(old, variation / ridge**0.5)
            gains[index, fold] = _found(_damped(rows + bias, weight), owners, unseen) - before
    standard_errors = (gains.std(1) / _FOLDS**0.5).clamp_max(_MOST_NOISE)
    harmless = list(compress(_RIDGES, gains.mean(1) >= -standard_errors))
    if not harmless:
        return None
    projection.weight.copy_(_joined(old, _variation(rows, owners, len(old)) / harmless[0] ** 0.5))
    projection.bias.copy_(bias)
    return harmless[0]


def _damped(rows: Tensor, weight: Tensor) -> Tensor:
    return F.normalize(rows - rows @ weight.T @ weight)


def _variation(rows: Tensor, owners: Tensor, count: int) -> Tensor:
    """The main directions in which an item's pictures differ, each as long as its spread."""
    members = F.one_hot(owners).T.float()
    residuals = rows - (members @ rows / members.sum(1, True).clamp_min(1))[owners]
    # The odd picture out, such as the one studio photo, shows best what a search must bridge.
    residuals = residuals * residuals.norm(dim=1, keepdim=True)
    _, spreads, axes = torch.svd_lowrank(residuals, min(count, *residuals.shape), niter=3)
    unit = (residuals.square().sum() / rows.shape[1]).sqrt().clamp_min(1e-6)
    return cast(Tensor, (axes * spreads / unit).T)


def _joined(weight: Tensor, variation: Tensor) -> Tensor:
    """The weight that whitens both this variation and the one that `weight` was made from."""
    losses = weight.square().sum(1, keepdim=True)
    earlier = F.normalize(weight) * ((1 - losses) ** -2 - 1).sqrt()
    _, spreads, axes = torch.linalg.svd(torch.cat([earlier, variation]), full_matrices=False)
    lengths = (1 - (1 + spreads.square()).rsqrt()).clamp_min(0).sqrt()
    return cast(Tensor, (axes * lengths[:, None])[: len(weight)])


def _found(codes: Tensor, owners: Tensor, unseen: Tensor) -> Tensor:
    """The unseen items' mean reciprocal rank, when each item's first picture stands for it."""
    places = torch.arange(len(owners))
    first = places.new_zeros(int(owners.max()) + 1)
    first.scatter_reduce_(0, owners, places, "amin", include_self=False)
    queries = (unseen & (first[owners] != places)).nonzero()[:_MOST_QUERIES, 0]
    similarities = codes[queries] @ codes[first].T
    own = similarities.gather(1, owners[queries, None])
    return (similarities >= own).sum(1).reciprocal().mean()
