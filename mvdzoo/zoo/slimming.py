"""With `slim_width`: a narrower compact encoder learns to give the trained one's features.

A network that is narrow from the start finds its clusters less reliably.
"""

import copy
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.encoders.compact import CompactEncoder
from mvdzoo.encoders.registry import build_encoder
from mvdzoo.training.augment import augment
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import distillation_loss
from mvdzoo.training.state import Training

_UNTOUCHED = 0.4  # more than in the other stages: what counts is agreement on real pictures


def train_slimming(training: Training) -> Training:
    """Replace the model's encoder. Its other layers stay as they are."""
    model = training.model
    config = replace(model.config, encoder=training.recipe.slimmed_encoder())
    if config.encoder != model.config.encoder:
        student = cast(CompactEncoder, build_encoder(config)).to(model.device)
        _inherit_channels(student, cast(CompactEncoder, model.encoder))
        training.optimise("slimming", Slimming(student, training), training.recipe.slimming, 0.4)
        model.config, model.encoder = config, student
    return training


class Slimming(Objective):
    def __init__(self, student: nn.Module, training: Training) -> None:
        super().__init__()
        self.student, self.store, model = student, training.store, training.model
        self.teacher = copy.deepcopy(model.encoder).requires_grad_(False)
        self.head = copy.deepcopy(model.require_clusters().head).requires_grad_(False)
        self.projection = copy.deepcopy(model.projection).requires_grad_(False)
        self.augmentation = replace(training.recipe.augmentation, untouched=_UNTOUCHED)

    def forward(self, batch_size: int) -> Tensor:
        items = torch.randint(len(self.store), (batch_size,), device=self.store.device)
        pictures = augment(self.store.random_views(items), self.augmentation)
        features = torch.stack([self.student(pictures), self.teacher(pictures)])
        clusters = distillation_loss(*self.head(features))
        return clusters + F.mse_loss(*self.projection.transform(features))


@torch.no_grad()
def _inherit_channels(student: CompactEncoder, teacher: CompactEncoder) -> None:
    """Start from the channels with the largest weights in and out. The last layer keeps all."""
    wide, narrow = (cast(list[nn.Conv2d], list(net.layers)) for net in (teacher, student))
    inputs: Tensor | slice = slice(None)
    for layer, following, own in zip(wide, [*wide[1:], None], narrow, strict=True):
        strength = layer.weight.square().sum((1, 2, 3))
        if following is not None:
            strength *= following.weight.square().sum((0, 2, 3))
        kept = strength.topk(own.out_channels).indices.sort().values
        own.load_state_dict(
            {"weight": layer.weight[kept][:, inputs], "bias": cast(Tensor, layer.bias)[kept]}
        )
        inputs = kept
