"""For handwriting: moves rare styles, such as a 1 with a foot, to the cluster of their sign.

Such a style is its own neighbourhood, so no vote of neighbours moves it. Instead a new network,
the relabeller, learns only the items that are beyond doubt, rewritten in other styles. It decides
the rest, and the model then learns from it.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.clustering.components import partial_whitening
from mvdzoo.clustering.neighbours import nearest_neighbours, smooth
from mvdzoo.clustering.partition import cluster_quantile
from mvdzoo.config import EncoderConfig
from mvdzoo.encoders.compact import CompactEncoder
from mvdzoo.training.augment import augment
from mvdzoo.training.loop import Objective, mixed_precision
from mvdzoo.training.losses import distillation_loss
from mvdzoo.training.recipe import Augmentation
from mvdzoo.training.state import Training
from mvdzoo.views.pixels import to_floats
from mvdzoo.zoo.pen import rewrite

_RELABELLER = EncoderConfig(widths=(24, 48, 48, 96))  # wider than the model, as it is not shipped
_DOUBTED_SHARE = 0.12  # of each cluster
_WALK = 8  # steps over neighbours
_LEAST_VOTE = 0.6  # a clear majority
_DOUBTED_EMPHASIS = 4.0  # they are few, and what is to be learnt
_ROUNDS = 4  # each takes in more of the doubted items
_CODE_WEIGHT = 0.3  # keeps the consistent code while the clusters move
_MILD = Augmentation(rotation=12, zoom=0.12, shear=0.2, shift=0.04, erase=0.1, untouched=0.4)


def train_handwriting(training: Training) -> Training:
    run, recipe, store = training.run, training.recipe, training.store
    if not store.present[:, 0].all() or training.model.config.channels != 1:
        raise ValueError("The handwriting stage needs a grey first view of every item.")
    graph = run.once("own-graph", lambda: _graph(training.features.graph_embedding(), training))
    doubted = run.once("doubted", lambda: _doubted(training, graph))
    run.reseed("judge")
    relabeller = Relabeller(training, training.clusters, (~doubted).float())
    for index in range(_ROUNDS):
        # The later rounds only take in the doubted items, so they are shorter and gentler.
        short = replace(recipe.judging, steps=recipe.judging.steps // 3, learning_rate=3e-3)
        training.optimise(f"judge-{index}", relabeller, short if index else recipe.judging, 0.1)
        vote, clusters = run.once(f"votes-{index}", partial(relabeller.votes, graph)).max(1)
        is_sure = vote >= vote.median().clamp(max=_LEAST_VOTE)  # at least half of the items
        weights = is_sure * (1 + (_DOUBTED_EMPHASIS - 1) * doubted)
        relabeller.clusters, relabeller.weights = clusters, weights
    training.optimise("learning", Learning(training, relabeller), recipe.learning, 0.3)
    head = training.model.require_clusters().head
    return replace(training, clusters=run.once("rewritten", lambda: training.assign(head)))


def _graph(points: Tensor, training: Training) -> Tensor:
    return nearest_neighbours(F.normalize(points), training.recipe.neighbours)


def _reduced_graph(describe: Callable[[Tensor], Tensor], training: Training) -> Tensor:
    """The neighbours by a description of the first view's float pictures."""
    store = training.store

    def of_items(items: Tensor) -> Tensor:
        return describe(to_floats(store.pictures(store.slots[items, 0])))

    reduce = partial_whitening(store.map_items(of_items, training.features.sample_items()))
    return _graph(store.map_items(lambda items: reduce(of_items(items))), training)


def _doubted(training: Training, own_graph: Tensor) -> Tensor:
    """The items from which walks most often leave the cluster, by learnt features or by strokes."""
    clusters = training.clusters
    members, staying = (
        F.one_hot(clusters).float(),
        torch.ones(len(clusters), device=clusters.device),
    )
    for graph in (own_graph, _reduced_graph(_stroke_directions, training)):
        staying *= (smooth(members, graph, _WALK) * members).sum(1)
    return staying < cluster_quantile(staying, clusters, _DOUBTED_SHARE)


def _stroke_directions(pictures: Tensor) -> Tensor:
    """A histogram of gradient directions for each part of the picture."""
    sobel = pictures.new_tensor([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
    slopes = F.conv2d(pictures, torch.stack([sobel, sobel.T])[:, None], padding=1)
    angles = torch.arange(12, device=pictures.device) * math.pi / 6
    directions = torch.stack([angles.cos(), angles.sin()], 1)[..., None, None]
    strength = slopes.square().sum(1, keepdim=True).sqrt() + 1e-6
    counts = F.conv2d(slopes / strength, directions).relu().square().square().square() * strength
    return F.normalize(F.avg_pool2d(F.avg_pool2d(counts, 4, 2, 1), 3, 2, 1).sqrt().flatten(1))


class Relabeller(Objective):
    def __init__(self, training: Training, clusters: Tensor, weights: Tensor) -> None:
        super().__init__()
        self.state, self.clusters, self.weights = training, clusters, weights
        self.encoder = CompactEncoder(replace(training.model.config, encoder=_RELABELLER))
        self.encoder.prepare_training()
        self.encoder.to(memory_format=torch.channels_last)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.encoder.dim, training.n_clusters))

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Items, and their first view in another style."""
        items, store = self.weights.multinomial(count, replacement=True), self.state.store
        return items, augment(rewrite(store.pictures(store.slots[items, 0])), _MILD)

    def logits(self, pictures: Tensor) -> Tensor:
        with mixed_precision(pictures.device):
            return cast(Tensor, self.head(self.encoder(pictures))).float()

    def forward(self, batch_size: int) -> Tensor:
        items, pictures = self.sample(batch_size)
        return F.cross_entropy(self.logits(pictures), self.clusters[items], label_smoothing=0.05)

    @torch.no_grad()
    def votes(self, own_graph: Tensor) -> Tensor:
        """Its verdict on each item, joined by those on its neighbours, old and new."""
        store = self.state.store
        probs = store.map_items(
            lambda items: self.logits(to_floats(store.pictures(store.slots[items, 0]))).softmax(1)
        )
        new_graph = _reduced_graph(self.encoder, self.state)
        return (probs + smooth(probs, own_graph) + smooth(probs, new_graph)) / 3


class Learning(Objective):
    """The model's encoder and head learn the relabeller's verdicts, and keep their code."""

    def __init__(self, training: Training, relabeller: Relabeller) -> None:
        super().__init__()
        model = training.model
        self.config, self.encoder, self.head = (
            model.config,
            model.encoder,
            model.require_clusters().head,
        )
        self.earlier = copy.deepcopy(model.encoder).requires_grad_(False)
        self.projection = copy.deepcopy(model.projection).requires_grad_(False)
        # As methods, so that the relabeller is no submodule and stays in eval mode.
        self.sample, self.verdicts = relabeller.sample, relabeller.requires_grad_(False).logits

    def forward(self, batch_size: int) -> Tensor:
        pictures = self.sample(batch_size)[1]
        views = torch.stack(
            [pictures, *self.config.derived({self.config.view_names[0]: pictures}).values()]
        )
        rows = torch.arange(batch_size, device=pictures.device)
        shown = views[torch.randint_like(rows, len(views)), rows]
        features = torch.stack([self.encoder(shown), self.earlier(shown)])
        agreement = distillation_loss(self.head(features[0]), self.verdicts(pictures))
        return agreement + _CODE_WEIGHT * F.mse_loss(*self.projection.transform(features))
