"""Measuring drawing and completing on the held-out items, against what needs no decoder."""

import logging
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.config import Check
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.pictures import PictureDecoders
from mvdzoo.inference import for_inference
from mvdzoo.training.perceptual import PerceptualNetwork
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures, held_out

logger = logging.getLogger("mvdzoo")
MEAN, COPY = "the cluster's mean", "a copy of the given view"
_AVERAGED = 256  # pictures per cluster: more no longer change their mean visibly


@torch.no_grad()
def check(training: Training) -> Training:
    held, checks = held_out(training), []
    if held.any():
        training.run.reseed("check")
        perceptual = PerceptualNetwork(training.recipe.pretrained_loss, training.run.device)
        for view in (view.name for view in training.model.config.vae_views):
            checker = _Checker(training, view, held, perceptual)
            checks += [check for check in (checker.reconstruct(), checker.complete()) if check]
    training.model.config = replace(training.model.config, checks=tuple(checks))
    for check in checks if training.run.leads else ():
        if not check.passed:
            logger.warning(check.summary)
    return training


class _Checker:
    def __init__(
        self, training: Training, view: str, held: Tensor, perceptual: PerceptualNetwork
    ) -> None:
        self.training, self.view, self.perceptual = training, view, perceptual
        self.items, self.network = training.store.items[held], for_inference(training.model)
        self.seen, self.unseen = (ViewPictures(training, view, out) for out in (held, ~held))

    def reconstruct(self) -> Check | None:
        unseen, decoders = self.unseen, cast(PictureDecoders, self.network.decoders)
        if not len(unseen):
            return None
        drawn = decoders.draw(self.view, unseen.latents(), unseen.clusters)
        baselines = {MEAN: self._means(unseen.clusters)}
        return self._check("reconstruct", drawn, unseen.targets(unseen.slots), baselines)

    def complete(self) -> Check | None:
        """Each item shows one random other view, as `complete` would get it."""
        store, config = self.training.store, self.network.config
        if self.view not in store.view_names or config.view(self.view).source:
            return None
        column = store.view_names.index(self.view)
        others = store.present[self.items]
        others[:, column] = False
        usable = store.present[self.items, column] & others.any(1)
        items, others = self.items[usable], others[usable]
        if not len(items):
            return None
        given = ((torch.rand(others.shape, device=store.device) + 1) * others).argmax(1)
        shown = given[:, None] == torch.arange(others.shape[1], device=store.device)
        pictures = store.pictures(store.slots[items].T[shown.T])
        batch = Batch.from_stacked(store.view_names, pictures, shown)
        batch = batch.map(lambda view, x: x[:, : config.view(view).shape[0]])
        known = self.training.features.of(items)
        shared = torch.stack([known.spread(view) for view in store.view_names], 1)[shown]
        features = batch.map(lambda view, _: batch.select(view, shared))

        drawn = cast(PictureDecoders, self.network.decoders).fill_in(
            self.network, batch, [self.view], features
        )[self.view]
        baselines = {
            MEAN: self._means(self.network.require_clusters().ids(shared)),
            COPY: self.seen.targets(store.slots[items, given]),
        }
        real = self.seen.targets(store.slots[items, column])
        return self._check("complete", drawn, real, baselines)

    def _means(self, clusters: Tensor) -> Tensor:
        def mean(cluster: int) -> Tensor:
            own = self.seen.slots[self.seen.clusters == cluster]
            slots = sample_rows(own if len(own) else self.seen.slots, _AVERAGED)
            return self.seen.targets(slots).mean(0)

        wanted, places = clusters.unique(return_inverse=True)
        return torch.stack([mean(cluster) for cluster in wanted.tolist()])[places]

    def _check(self, job: str, drawn: Tensor, real: Tensor, baselines: dict[str, Tensor]) -> Check:
        def distance(pictures: Tensor) -> float:
            return round(self.perceptual.distance(pictures, real), 4)

        distances = {name: distance(pictures) for name, pictures in baselines.items()}
        return Check(job, self.view, len(real), distance(drawn), distances)
