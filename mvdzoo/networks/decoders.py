"""The optional layers of stage 2: a VAE per view, and the completer."""

from pkgutil import resolve_name
from typing import cast

from torch import Tensor, nn

from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.networks.completer import Completer
from mvdzoo.networks.vae import ViewVae
from mvdzoo.pieces import in_pieces


class Decoders(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.vae is not None
        assert config.clusters is not None
        self.dim, self.vae_index = config.vae.dim, config.vae_index
        self.vaes = nn.ModuleList(resolve_name(v.decoder)(config, v) for v in config.vae_views)
        n_clusters = len(config.clusters.names)
        self.completer = Completer(len(self.vaes), self.dim, config.encoder.dim, n_clusters)

    def vae(self, view: str) -> ViewVae:
        return cast(ViewVae, self.vaes[self.vae_index(view)])

    def latents(self, batch: Batch, clusters: Tensor) -> Batch:
        """The posterior means of prepared values."""

        def encode(view: str, values: Tensor) -> Tensor:
            vae = self.vae(view)
            return in_pieces(vae.latents, vae.width, values, batch.select(view, clusters))

        return batch.map(encode)

    def specific(self, view: str, latents: Tensor, clusters: Tensor) -> Tensor:
        flow = self.vae(view).flow
        return in_pieces(flow.codes, flow.width, latents, clusters)
