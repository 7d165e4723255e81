"""The linear part of the consistent code, fitted in closed form."""

import torch
from torch import nn

from mvdzoo.clustering.components import principal_axes
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.damping import Damping
from mvdzoo.training.damping import train_damping
from mvdzoo.training.state import Training

_COLOUR_WEIGHT, _GENTLE_RIDGE = 0.4, 4.0


def train(training: Training) -> None:
    training.run.reseed("projection")
    projection, base = training.model.projection, training.base
    inherits = base is not None and training.recipe.encoder.frozen
    if base is not None and inherits:  # fitted afresh, it would forget the base's items
        projection.load_state_dict(base.projection.state_dict())
    if isinstance(projection, Damping):
        train_damping(projection, training)
    elif not training.recipe.encoder.frozen:
        fit_projection(projection, training.features.sample())
    elif not inherits:
        fit_frozen_projection(
            projection, training.features.sample(), training.model.encoder.colour_dim
        )


@torch.no_grad()
def fit_frozen_projection(projection: nn.Linear, features: Batch, colour_dim: int) -> None:
    """Behind a frozen backbone, whose knowledge of things outside the data must survive."""
    scale = torch.ones_like(projection.weight[0])
    scale[len(scale) - colour_dim :] = _COLOUR_WEIGHT
    fit_projection(projection, features.map(lambda _, rows: rows * scale), _GENTLE_RIDGE)
    projection.weight.mul_(scale)


@torch.no_grad()
def fit_projection(projection: nn.Linear, features: Batch, ridge: float = 0.3) -> None:
    """Damp what differs between an item's views, then keep the directions in which items differ
    most, the largest first."""
    shared = features.mean()
    centre = shared.mean(0)
    variances, axes = principal_axes(features.stacked() - shared[features.owners()])
    damping = axes / (variances / variances.mean() + ridge).sqrt()
    variances, axes = principal_axes((shared - centre) @ damping)
    kept = min(projection.out_features, len(variances))
    weight = (damping @ axes[:, :kept]).T / variances[:kept].mean().sqrt().clamp_min(1e-3)
    projection.weight.zero_()[:kept] = weight
    projection.bias.zero_()[:kept] = -weight @ centre
