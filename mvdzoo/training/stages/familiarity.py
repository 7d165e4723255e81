"""What the training data looks like, with a limit that is set on items held out from it."""

from dataclasses import replace

import torch
from scipy import stats
from torch import Tensor

from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.k_means import rough_centres
from mvdzoo.config import FamiliarityConfig
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.familiarity import Familiarity
from mvdzoo.network import DisentanglerNetwork
from mvdzoo.training.state import Training

_FALSE_ALARMS = 0.02  # of unseen items like the training items
_MOST_PROTOTYPES, _MOST_STYLES = 400, 128  # bound the checkpoint and the time an item
_HELD_OUT = 4  # one item in this many


def train_familiarity(training: Training) -> Training:
    training.run.reseed("familiarity")
    items = training.features.sample_items()
    cut = max(2, len(items) // _HELD_OUT)
    fit_familiarity(training.model, *map(training.features.of, (items[cut:], items[:cut])))
    return training


@torch.no_grad()
def fit_familiarity(network: DisentanglerNetwork, seen: Batch, unseen: Batch) -> None:
    """From the features of two sets of items."""
    seen, unseen = (batch.map(lambda _, x: network.encoder.semantic(x)) for batch in (seen, unseen))
    points, config, clusters = seen.stacked(), network.config, network.require_clusters()
    count, dim = points.shape
    sizes = FamiliarityConfig(
        max(1, min(_MOST_PROTOTYPES, count // 4)), min(_MOST_STYLES, count // 16, dim // 8)
    )
    assert config.clusters is not None
    network.config = replace(config, clusters=replace(config.clusters, familiarity=sizes))
    layers = Familiarity(sizes, dim, len(config.vae_views)).to(points.device)
    _describe(layers, points)

    oddness = unseen.map(lambda _, x: layers.oddness(x))
    layers.usual.fill_(oddness.stacked().median())
    for view, values in oddness.values.items():
        if len(values) >= _HELD_OUT and not config.poses:
            layers.usual[config.vae_index(view)] = values.median()
    limit, softness = alarm_limit(layers.excess(unseen, config.vae_index))
    layers.limit.copy_(limit)
    layers.softness.copy_(softness)
    clusters.familiarity = layers


def alarm_limit(oddness: Tensor) -> tuple[Tensor, Tensor]:
    """The oddness that few usual items pass, and the width of the sigmoid around it."""
    spread, n = oddness.std().clamp_min(0.05), len(oddness)
    # Few items say little about the tail, so the limit is at least Student's prediction bound.
    bound = oddness.mean() + spread * float(stats.t.isf(_FALSE_ALARMS, n - 1) * (1 + 1 / n) ** 0.5)
    limit = oddness.quantile(1 - _FALSE_ALARMS).maximum(bound)
    return limit, (limit - oddness.mean()) / 8


def _describe(layers: Familiarity, points: Tensor) -> None:
    layers.prototypes.copy_(rough_centres(points, len(layers.prototypes)))
    layers.styles.copy_(principal_axes(layers.residuals(points))[1].T[: len(layers.styles)])
