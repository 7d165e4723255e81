"""An optional last step: a narrower compact encoder learns to give the trained one's features.

A network that is narrow from the start finds its clusters less reliably.
"""

import copy
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.networks.disentangler import DisentanglerNetwork
from mvdzoo.networks.encoders import CompactEncoder, build_encoder
from mvdzoo.training.augment import augment
from mvdzoo.training.loop import Objective, optimise
from mvdzoo.training.recipe import Recipe
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore

_TEMPERATURE = 2.0
_UNTOUCHED = 0.4  # more than in the other stages: what counts is agreement on real pictures


def slim(run: Run, network: DisentanglerNetwork, store: PictureStore, recipe: Recipe) -> None:
    """Replace the network's encoder. Its other layers stay as they are."""
    config = replace(network.config, encoder=recipe.slimmed_encoder())
    student = cast(CompactEncoder, build_encoder(config)).to(run.device)
    _inherit_channels(student, cast(CompactEncoder, network.encoder))
    objective = Slimming(student, network, store, recipe)
    optimise(run, "slimming", objective, recipe.slimming, len(store), 0.8)
    network.config, network.encoder = config, student


class Slimming(Objective):
    def __init__(
        self, student: nn.Module, network: DisentanglerNetwork, store: PictureStore, recipe: Recipe
    ) -> None:
        super().__init__()
        self.student, self.store = student, store
        self.teacher, self.head, self.projection = (
            copy.deepcopy(layers).requires_grad_(False)
            for layers in (network.encoder, network.head, network.projection)
        )
        self.augmentation = replace(recipe.augmentation, untouched=_UNTOUCHED)

    def forward(self, batch_size: int) -> Tensor:
        items = torch.randint(len(self.store), (batch_size,), device=self.store.device)
        pictures = augment(self.store.random_views(items), self.augmentation)
        features = torch.stack([self.student(pictures), self.teacher(pictures)])
        ours, theirs = (self.head(features) / _TEMPERATURE).log_softmax(2)
        clusters = F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return _TEMPERATURE**2 * clusters + F.mse_loss(*self.projection(features))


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
