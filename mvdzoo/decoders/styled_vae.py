"""The VAE for photos: its latent and cluster scale the channels at every resolution."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from mvdzoo.config import ModelConfig, View
from mvdzoo.decoders.blocks import doubling, halving, level_widths, same
from mvdzoo.decoders.mlp import ConditionedMlp
from mvdzoo.decoders.vae import DrawingVae

_ENCODER_HIDDEN = 128  # saved models have this


class StyledVae(DrawingVae):
    def __init__(self, config: ModelConfig, view: View) -> None:
        super().__init__(config, view)
        settings, channels, size = self.settings, self.shape[0], self.shape[1]
        levels, (*_, seed_width) = settings.halvings, self.inner_shape
        self.widths = level_widths(settings.widths, levels)
        self.footprint = max(
            math.prod(view.shape), self.widths[-1] * size**2 // 2, *settings.hidden
        )

        inner = [min(16 << level, seed_width) for level in range(levels)]
        self.down = nn.Sequential(*(halving(a, b) for a, b in pairwise((channels, *inner))))
        flat = inner[-1] * (size >> levels) ** 2
        self.encoder = ConditionedMlp((flat, _ENCODER_HIDDEN, 2 * settings.dim), self.n_clusters)

        outputs = math.prod(self.inner_shape) + sum(self.widths)
        self.style = ConditionedMlp((settings.dim, *settings.hidden, outputs), self.n_clusters)
        self.enter = nn.ModuleList([same(seed_width, self.widths[0])])
        self.enter.extend(doubling(a, b) for a, b in pairwise(self.widths))
        self.refine = nn.ModuleList([nn.Identity(), *(same(w, w) for w in self.widths[1:])])
        self.paint = nn.ConvTranspose2d(self.widths[-1], channels, 4, 2, 1)
        self.to(memory_format=torch.channels_last)

    def posterior(self, targets: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        flat = self.down(targets * 2 - 1).permute(0, 2, 3, 1).flatten(1)
        mean, log_variance = self.encoder(flat, clusters).chunk(2, dim=1)
        return mean, log_variance - 3  # little noise at first, or the decoder ignores the latent

    def logits(self, latents: Tensor, clusters: Tensor) -> Tensor:
        parts = [math.prod(self.inner_shape), *self.widths]
        seed, *gains = self.style(latents, clusters).split(parts, 1)
        maps = seed.unflatten(1, self.inner_shape).permute(0, 3, 1, 2)
        for enter, gain, refine in zip(self.enter, gains, self.refine, strict=True):
            maps = refine(enter(maps) * (2 * gain.sigmoid())[:, :, None, None])
        logits: Tensor = self.paint(maps)[..., : self.shape[1], : self.shape[2]]
        return logits
