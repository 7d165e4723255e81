"""The conditional VAE that holds what one view alone has."""

import math
from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from mvdzoo.config import ModelConfig, View
from mvdzoo.decoders.base import ViewDecoder
from mvdzoo.decoders.flow import ClusterFlow
from mvdzoo.decoders.mlp import ConditionedMlp
from mvdzoo.views.pixels import resize, to_floats


class DrawingVae(ViewDecoder):
    """What the VAEs of pictures share."""

    footprint: int  # numbers that one picture takes at the widest layer

    def __init__(self, config: ModelConfig, view: View) -> None:
        super().__init__()
        assert config.vae is not None
        assert config.clusters is not None
        self.settings, self.n_clusters = config.vae, len(config.clusters.names)
        self.shape = view.shape[0], config.vae.size, config.vae.size
        self.inner_shape = config.vae.inner_shape(view.shape[0])
        self.flow = ClusterFlow(config.vae.dim, self.n_clusters, config.vae.light_tails)

    def target(self, values: Tensor) -> Tensor:
        return resize(values if values.is_floating_point() else to_floats(values), self.shape[1])

    def posterior(self, targets: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log variance of the latent, which the flow turns into the specific code."""
        raise NotImplementedError

    def latents(self, values: Tensor, clusters: Tensor) -> Tensor:
        return self.posterior(self.target(values), clusters)[0]

    def logits(self, latents: Tensor, clusters: Tensor) -> Tensor:
        raise NotImplementedError

    def generate(self, latents: Tensor, clusters: Tensor) -> Tensor:
        return self.logits(latents, clusters).sigmoid_()


class PictureVae(DrawingVae):
    """The plain kind: dense layers, behind bare convolutions if it has any."""

    def __init__(self, config: ModelConfig, view: View) -> None:
        super().__init__(config, view)
        settings, channels, n_clusters = self.settings, self.shape[0], self.n_clusters
        self.footprint = max(math.prod(view.shape), 4 * settings.size**2, *settings.hidden)
        sizes = (math.prod(self.inner_shape), *settings.hidden)
        self.down, self.up = nn.Sequential(), nn.Sequential()
        for outer, inner in pairwise((channels, *settings.widths)):
            self.down.extend([nn.Conv2d(outer, inner, 4, 2, 1), nn.ReLU(inplace=True)])
            self.up.insert(0, nn.ConvTranspose2d(inner, outer, 4, 2, 1))
            self.up.insert(0, nn.ReLU(inplace=True))
        self.encoder = ConditionedMlp((*sizes, 2 * settings.dim), n_clusters)
        self.decoder = ConditionedMlp((settings.dim, *reversed(sizes)), n_clusters)

    def posterior(self, targets: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        flat = self.down(targets).permute(0, 2, 3, 1).flatten(1)
        mean, log_variance = self.encoder(flat, clusters).chunk(2, dim=1)
        return mean, log_variance

    def logits(self, latents: Tensor, clusters: Tensor) -> Tensor:
        inner = self.decoder(latents, clusters).unflatten(1, self.inner_shape)
        return cast(Tensor, self.up(inner.permute(0, 3, 1, 2)))
