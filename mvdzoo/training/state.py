"""What a stage of training is given, and what it hands on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from mvdzoo.decoders.pictures import PictureDecoders
from mvdzoo.groups.guidance import Guidance
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.features import Features
from mvdzoo.training.loop import Objective, optimise
from mvdzoo.training.recipe import Recipe, Schedule
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore
from mvdzoo.views.text import Text


@dataclass(frozen=True)
class Training:
    """A stage trains the model's layers, and returns a copy of this with what it has found."""

    run: Run
    recipe: Recipe
    store: PictureStore
    features: Features
    model: MultiViewDisentangler
    base: MultiViewDisentangler | None
    texts: Mapping[str, Text]  # beside the pictures
    guidance: Guidance | None

    clusters: Tensor = field(default_factory=Tensor)  # each item's, from `partition` on
    base_clusters: Tensor | None = None  # where the base put the items, if as many are wanted
    pairs: Objective | None = None  # the contrastive objective, which `clustering` carries on
    head: nn.Linear | None = None  # if `clustering` trained one
    findings: Mapping[str, Any] = field(default_factory=dict)  # for training.json

    def found(self, **findings: Any) -> "Training":
        return replace(self, findings={**self.findings, **findings})

    @property
    def n_clusters(self) -> int:
        return len(self.model.cluster_names)

    @property
    def decoders(self) -> PictureDecoders:
        return cast(PictureDecoders, self.model.require_decoders())

    @torch.no_grad()
    def assign(self, head: nn.Linear) -> Tensor:
        return self.features.map(lambda shared: head(shared).argmax(1))

    def optimise(self, name: str, objective: Objective, schedule: Schedule, share: float) -> None:
        """Train on the items, for at most `share` of what is left of the time budget."""
        optimise(self.run, name, objective, schedule, len(self.store), share)
