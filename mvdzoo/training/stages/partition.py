"""The first clusters, and their number if it was not given."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering import mixture
from mvdzoo.clustering.components import principal_map
from mvdzoo.clustering.count import estimate_count
from mvdzoo.clustering.grouping import sampled_partition, warn_of_empty_clusters
from mvdzoo.clustering.partition import partition
from mvdzoo.config import ClustersConfig
from mvdzoo.data.batch import Batch
from mvdzoo.training.captions import grouping_points
from mvdzoo.training.recipe import TAUGHT_PARTITION
from mvdzoo.training.state import Training
from mvdzoo.views.pixels import resize, to_floats

logger = logging.getLogger("mvdzoo")
_PIXEL_SIDE, _PIXEL_WEIGHT = 14, 0.5  # coarse enough to ignore strokes, and second to the features


def inherit(training: Training) -> Training:
    """Before fine-tuning: where the base model puts the items."""
    base, run = training.base, training.run
    if base is None or not base.clusters or training.recipe.n_clusters != base.n_clusters:
        return training
    head = copy.deepcopy(base.clusters.head).to(run.device)
    return replace(training, base_clusters=run.once("base-clusters", lambda: training.assign(head)))


def first_partition(training: Training) -> Training:
    run, recipe = training.run, training.recipe
    points, n_clusters = run.once("points", lambda: grouping_points(training)), recipe.n_clusters

    if n_clusters is None:
        n_clusters = int(run.once("count", lambda: torch.tensor(estimate_count(points))))
        logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
    names = tuple(map(str, range(n_clusters)))
    run.reseed("clusters")
    training.model.add_clusters(ClustersConfig(names, recipe.code_weight))
    find = resolve_name(TAUGHT_PARTITION) if recipe.teacher else _own_partition
    clusters = run.once("partition", lambda: find(training, points))
    warn_of_empty_clusters(clusters, n_clusters)
    return replace(training, clusters=clusters)


def partition_of(training: Training, points: Tensor, start: Tensor | None = None) -> Tensor:
    recipe = training.recipe
    if recipe.encoder.pretrained and start is None and not recipe.balanced:
        return sampled_partition(points.cpu(), training.n_clusters).to(points.device)
    settings = (training.n_clusters, recipe.neighbours, recipe.smoothing)
    return partition(points, *settings, recipe.balanced, start=start)


def _own_partition(training: Training, points: Tensor) -> Tensor:
    start, count = training.base_clusters, training.n_clusters
    clusters = partition_of(training, points, start)
    if training.recipe.balanced or start is not None or not 1 < count <= mixture.MOST_CLUSTERS:
        return clusters
    return mixture.mixture_if_better(clusters, _plain_components(training), count)


def _plain_components(training: Training) -> Tensor:
    """Every item's leading components, unwhitened, so that outlying groups stay far out.

    Contrastive learning spreads a large cluster over all the room there is. Pixels do not.
    """
    features, store = training.features, training.store

    def learnt(items: Tensor) -> Batch:
        return features.of(items).map(lambda _, rows: features.encoder.semantic(rows))

    def pixels(slots: Tensor) -> Tensor:
        return F.normalize(resize(to_floats(store.pictures(slots)), _PIXEL_SIDE).flatten(1))

    sample = features.sample_items()
    parts = [_item_means(learnt, sample, 1)]
    if not training.recipe.encoder.pretrained:
        parts.append(_item_means(lambda items: store.batch(items, pixels), sample, _PIXEL_WEIGHT))
    reduce = principal_map(torch.cat([of_sample for _, of_sample in parts], 1), mixture.DIM)
    return store.map_items(lambda items: reduce(torch.cat([part(items) for part, _ in parts], 1)))


def _item_means(
    describe: Callable[[Tensor], Batch], sample: Tensor, spread: float
) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """Means over an item's views at this `spread`, and those of the sample. Each view's own mean
    is taken out first, or the items that lack a view would form a cluster."""
    values = describe(sample)
    centres = {view: rows.mean(0).nan_to_num() for view, rows in values.values.items()}

    def centred(batch: Batch) -> Tensor:
        return batch.map(lambda view, rows: rows - centres[view]).mean()

    means = centred(values)
    scale = spread / means.square().sum(1).mean().sqrt().clamp_min(1e-6)
    return lambda items: scale * centred(describe(items)), scale * means
