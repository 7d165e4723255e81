"""The conditional VAE that holds what one view alone has."""

from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from mvdzoo.config import VaeConfig
from mvdzoo.networks.flow import ClusterFlow
from mvdzoo.networks.mlp import ConditionedMlp


class ViewVae(nn.Module):
    def __init__(self, config: VaeConfig, channels: int, n_clusters: int) -> None:
        super().__init__()
        self.dim = config.dim
        self.inner_shape = height, width, depth = config.inner_shape(channels)
        sizes = (height * width * depth, *config.hidden)
        self.down, self.up = nn.Sequential(), nn.Sequential()
        for outer, inner in pairwise((channels, *config.widths)):
            self.down.extend([nn.Conv2d(outer, inner, 4, 2, 1), nn.ReLU(inplace=True)])
            self.up.insert(0, nn.ConvTranspose2d(inner, outer, 4, 2, 1))
            self.up.insert(0, nn.ReLU(inplace=True))
        self.encoder = ConditionedMlp((*sizes, 2 * config.dim), n_clusters)
        self.decoder = ConditionedMlp((config.dim, *reversed(sizes)), n_clusters)
        self.flow = ClusterFlow(config.dim, n_clusters)

    def posterior(self, pictures: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and log variance of the latent, which the flow turns into the specific code."""
        flat = self.down(pictures).permute(0, 2, 3, 1).flatten(1)
        mean, log_variance = self.encoder(flat, clusters).chunk(2, dim=1)
        return mean, log_variance

    def logits(self, latents: Tensor, clusters: Tensor) -> Tensor:
        inner = self.decoder(latents, clusters).unflatten(1, self.inner_shape)
        return cast(Tensor, self.up(inner.permute(0, 3, 1, 2)))

    def draw(self, latents: Tensor, clusters: Tensor) -> Tensor:
        return self.logits(latents, clusters).sigmoid_()
