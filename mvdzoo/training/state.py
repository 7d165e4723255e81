"""What the stages of one training hand on to each other."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mvdzoo.data.inputs import Inputs
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.features import Features
from mvdzoo.training.loop import Objective, optimise
from mvdzoo.training.recipe import Recipe, Schedule
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore


@dataclass
class Training:
    """A stage is `training/stages/<name>.py`, whose `train(training)` adds to the model."""

    run: Run
    recipe: Recipe
    inputs: Inputs
    store: PictureStore
    model: MultiViewDisentangler
    base: MultiViewDisentangler | None

    base_clusters: Tensor | None = None  # where the base put the items, if as many are wanted
    pairs: Objective | None = None  # the contrastive objective, which `clustering` carries on
    clusters: Tensor = field(init=False)  # each item's, from `partition` on
    head: nn.Linear | None = None  # if `clustering` trained one
    findings: dict[str, Any] = field(default_factory=dict)  # for training.json

    def __post_init__(self) -> None:
        self.features = Features(self.model, self.store, self.run)

    @property
    def n_clusters(self) -> int:
        return len(self.model.cluster_names)

    @torch.no_grad()
    def assign(self, head: nn.Linear) -> Tensor:
        return self.features.map(lambda shared: head(shared).argmax(1))

    def optimise(self, name: str, objective: Objective, schedule: Schedule, share: float) -> None:
        """Train on the items, for at most `share` of what is left of the time budget."""
        optimise(self.run, name, objective, schedule, len(self.store), share)
