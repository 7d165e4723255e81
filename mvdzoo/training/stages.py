"""The method from end to end: what the views share, then what each alone has."""

import copy
import logging
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.config import ModelConfig
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.networks.encoders import build_encoder
from mvdzoo.training import mixture
from mvdzoo.training.clustering import Clustering, has_collapsed
from mvdzoo.training.completion import Completion
from mvdzoo.training.contrastive import Contrastive
from mvdzoo.training.features import Features
from mvdzoo.training.flow import Flow
from mvdzoo.training.heads import head_for
from mvdzoo.training.loop import optimise
from mvdzoo.training.neighbours import normalised_cut
from mvdzoo.training.partition import estimate_n_clusters, neighbour_graph, partition
from mvdzoo.training.projection import (
    fit_projection,
    graph_embedding,
    plain_components,
    principal_map,
)
from mvdzoo.training.recipe import Recipe
from mvdzoo.training.run import Run
from mvdzoo.training.slimming import slim
from mvdzoo.training.specific import Specific
from mvdzoo.training.store import PictureStore
from mvdzoo.training.teacher import taught_items, teacher_embedding

logger = logging.getLogger("mvdzoo")
_JOINT_DIM = 32  # few enough to keep only what teacher and encoder agree on
_SAME_CLUSTERS = 0.7  # agreement with the base above which its cluster names still hold


class Training:
    def __init__(
        self,
        run: Run,
        store: PictureStore,
        config: ModelConfig,
        recipe: Recipe,
        base: MultiViewDisentangler | None,
    ) -> None:
        self.run, self.store, self.config, self.recipe, self.base = run, store, config, recipe, base
        self.pretrained = config.encoder.kind == "timm"
        run.reseed("encoder")
        self.encoder = copy.deepcopy(base.encoder) if base else build_encoder(config)
        if base is None:
            self.encoder.prepare_training()
        self.features = Features(self.encoder.to(run.device), store)

    def train(self) -> tuple[MultiViewDisentangler, float]:
        """The model, and its label-free score: the normalised cut of its clusters."""
        model, clusters = self._consistent_stage()
        self._specific_stage(model, clusters)
        self.run.reseed("score")
        neighbours = neighbour_graph(graph_embedding(self.features), model.n_clusters, self.recipe)
        if self.recipe.slimmed_encoder() != self.recipe.encoder:
            slim(self.run, model, self.store, self.recipe)
        return model.eval(), normalised_cut(clusters, neighbours, model.n_clusters)

    def _consistent_stage(self) -> tuple[MultiViewDisentangler, Tensor]:
        run, recipe, store = self.run, self.recipe, self.store
        pairs = None
        if self.config.encoder.frozen:
            self.features.keep(run)
        start = self._base_clusters()
        # A pretrained backbone is partitioned as it comes: contrastive training blurs categories.
        first = self._first_partition(start) if self.pretrained else None
        if not self.config.encoder.frozen:
            count = min(recipe.neighbours, max(1, len(store) // 64))
            pairs = Contrastive(self.features, recipe, count)
            optimise(run, "contrastive", pairs, recipe.contrastive, len(store), 0.35)
        clusters, n_clusters = first or self._first_partition(start)

        run.reseed("head")
        trained = None if pairs is None else self._trained_head(pairs, clusters, n_clusters, start)
        head, clusters = trained or self._fitted_head(clusters, n_clusters)
        self.encoder.finish_training()

        run.reseed("model")
        names = tuple(str(index) for index in range(n_clusters))
        model = MultiViewDisentangler(replace(self.config, cluster_names=names), self.encoder)
        model.to(run.device).head.load_state_dict(head.state_dict())
        fit_projection(model.projection, self.features.sample()[1])
        if self.base and start is not None and (clusters == start).float().mean() >= _SAME_CLUSTERS:
            model.config = replace(model.config, cluster_names=self.base.cluster_names)
        return model, clusters

    def _base_clusters(self) -> Tensor | None:
        """Where the base model puts the items, if it has the clusters that are wanted."""
        if self.base is None or self.recipe.n_clusters != self.base.n_clusters:
            return None
        head = copy.deepcopy(self.base.head).to(self.run.device)
        return self.run.once("base-clusters", lambda: self._assign(head))

    def _first_partition(self, start: Tensor | None) -> tuple[Tensor, int]:
        run, recipe = self.run, self.recipe

        def find_points() -> Tensor:
            if self.pretrained:
                return self.features.map(self.encoder.semantic)
            return graph_embedding(self.features)

        points = run.once("points", find_points)
        n_clusters = recipe.n_clusters
        if n_clusters is None:
            estimate = run.once("count", lambda: torch.tensor(estimate_n_clusters(points, recipe)))
            n_clusters = int(estimate)
            logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
        clusters = run.once("partition", lambda: self._partition(points, n_clusters, start))
        if (found := len(clusters.unique())) < n_clusters:
            logger.warning("The pictures fill only %d of %d clusters.", found, n_clusters)
        return clusters, n_clusters

    def _partition(self, points: Tensor, n_clusters: int, start: Tensor | None) -> Tensor:
        recipe = self.recipe
        if recipe.teacher is not None:
            return self._taught_partition(points, n_clusters)
        clusters = partition(points, n_clusters, recipe, pretrained=self.pretrained, start=start)
        if recipe.balanced or start is not None or not 1 < n_clusters <= mixture.MOST_CLUSTERS:
            return clusters
        components = plain_components(self.features, mixture.DIM, with_pixels=not self.pretrained)
        return mixture.unequal_or(clusters, components, n_clusters)

    def _taught_partition(self, points: Tensor, n_clusters: int) -> Tensor:
        recipe = self.recipe
        items = taught_items(self.store, recipe.teacher_items)
        taught = self.run.once(
            "teacher", lambda: teacher_embedding(str(recipe.teacher), self.store, items)
        )
        self.run.reseed("taught partition")
        clusters = torch.full((len(points),), -1, device=points.device)
        joint = torch.cat([points[items], taught], 1)
        joint = F.normalize(principal_map(joint, _JOINT_DIM)(joint))
        clusters[items] = partition(joint, n_clusters, recipe)
        rest = self._assign(head_for(self.features, clusters, n_clusters))
        return clusters.where(clusters >= 0, rest)

    def _starting_head(
        self, clusters: Tensor, n_clusters: int, start: Tensor | None
    ) -> nn.Linear | None:
        """At the low rates of fine-tuning, a head must give the partition from the first step."""
        if self.base and start is not None and torch.equal(clusters, start):
            return copy.deepcopy(self.base.head).to(self.run.device)
        return head_for(self.features, clusters, n_clusters) if self.pretrained else None

    def _trained_head(
        self, pairs: Contrastive, clusters: Tensor, n_clusters: int, start: Tensor | None
    ) -> tuple[nn.Linear, Tensor] | None:
        """A head and its clusters. None if there was nothing to train, or if it was undone."""
        if n_clusters == 1 or not self.recipe.clustering.steps:
            return None
        first_head = self._starting_head(clusters, n_clusters, start)
        objective = Clustering(pairs, clusters, n_clusters, first_head)
        before = copy.deepcopy(objective.state_dict())
        optimise(self.run, "clustering", objective, self.recipe.clustering, len(self.store), 0.55)
        head = objective.linear_head()
        clusters = self.run.once("trained", lambda: self._assign(head))
        if has_collapsed(clusters, objective.shares):
            logger.warning("The clusters collapsed in training, so that stage was undone.")
            objective.load_state_dict(before)
            return None
        return head, clusters

    def _fitted_head(self, clusters: Tensor, n_clusters: int) -> tuple[nn.Linear, Tensor]:
        self.run.reseed("fitted head")
        head = head_for(self.features, clusters, n_clusters)
        return head, self.run.once("fitted", lambda: self._assign(head))

    @torch.no_grad()
    def _assign(self, head: nn.Linear) -> Tensor:
        return self.features.map(lambda shared: head(shared).argmax(1))

    def _specific_stage(self, model: MultiViewDisentangler, clusters: Tensor) -> None:
        run, recipe, store, config = self.run, self.recipe, self.store, model.config
        self._inherit_vaes(model)
        for index, view in enumerate(config.vae_views):
            share = 1 / (len(config.vae_views) - index)
            vae = Specific(model, view.name, store, clusters, recipe)
            optimise(run, f"specific-{index}", vae, recipe.specific, len(vae.slots), 0.7 * share)
            flow = Flow(vae.vae.flow, vae.latents(), vae.clusters)
            optimise(run, f"flow-{index}", flow, recipe.flow, len(vae.slots), 0.5 * share)
        run.reseed("completion")
        completion = Completion(model, self.features, clusters)
        optimise(run, "completion", completion, recipe.completion, len(store), 0.8)

    def _inherit_vaes(self, model: MultiViewDisentangler) -> None:
        """Start from the base's VAE for each view that it knows, wherever the shapes agree."""
        if self.base is None:
            return
        for view in model.config.vae_views:
            if view.name in self.base.view_names:
                own, theirs = (
                    model.vae(view.name).state_dict(),
                    self.base.vae(view.name).state_dict(),
                )
                fitting = {k: v for k, v in theirs.items() if k in own and v.shape == own[k].shape}
                model.vae(view.name).load_state_dict(own | fitting)
