"""The linear part of the consistent code, fitted in closed form."""

from typing import cast

import torch

from mvdzoo.clustering.components import principal_axes
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.projection import LinearProjection
from mvdzoo.training.state import Training

# Behind a frozen backbone, whose knowledge of things outside the data must survive.
_COLOUR_WEIGHT, _GENTLE_RIDGE = 0.4, 4.0


@torch.no_grad()
def train_projection(training: Training) -> Training:
    training.run.reseed("projection")
    layer, base = cast(LinearProjection, training.model.projection), training.base
    if not training.recipe.encoder.frozen:
        fit_projection(layer, training.features.sample())
    elif base is not None:  # fitted afresh, it would forget the base's items
        layer.load_state_dict(base.projection.state_dict())
    else:
        scale = torch.ones_like(layer.weight[0])
        scale[training.model.encoder.parts.span("colour")] = _COLOUR_WEIGHT
        fit_projection(layer, training.features.sample().map(lambda _, x: x * scale), _GENTLE_RIDGE)
        layer.weight.mul_(scale)
    return training


@torch.no_grad()
def fit_projection(projection: LinearProjection, features: Batch, ridge: float = 0.3) -> None:
    """Damp what differs between an item's views, then keep the directions in which items differ
    most, the largest first."""
    shared = features.mean()
    centre = shared.mean(0)
    variances, axes = principal_axes(features.stacked() - shared[features.owners()])
    damping = axes / (variances / variances.mean() + ridge).sqrt()
    variances, axes = principal_axes((shared - centre) @ damping)
    kept = min(len(projection.weight), len(variances))
    weight = (damping @ axes[:, :kept]).T / variances[:kept].mean().sqrt().clamp_min(1e-3)
    projection.weight.zero_()[:kept] = weight
    projection.bias.zero_()[:kept] = -weight @ centre
