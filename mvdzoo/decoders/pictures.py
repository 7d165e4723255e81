"""The optional layers of stage 2: a VAE per view, and what completes missing views."""

from pkgutil import resolve_name
from typing import cast

from torch import Tensor, nn

from mvdzoo.chunks import in_chunks
from mvdzoo.config import ModelConfig, View
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.completer import Completer
from mvdzoo.decoders.prior import Prior
from mvdzoo.decoders.styled_vae import StyledVae
from mvdzoo.decoders.translator import Translator
from mvdzoo.decoders.vae import DrawingVae, PictureVae, ViewVae


def picture_vae(config: ModelConfig, view: View) -> DrawingVae:
    is_styled = config.vae is not None and config.vae.kind == "styled"
    return (StyledVae if is_styled else PictureVae)(config, view)


class Decoders(nn.Module):
    """Fixed views of photos are completed by a carrier; all else by predicting a latent."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.vae is not None
        assert config.clusters is not None
        self.dim, self.vae_index = config.vae.dim, config.vae_index
        self.vaes = nn.ModuleList(resolve_name(v.decoder)(config, v) for v in config.vae_views)
        n_clusters = len(config.clusters.names)
        priors = (Prior(n_clusters, config.vae.prior, self.dim) for _ in self.vaes)
        self.priors = nn.ModuleList(priors if config.vae.prior else ())
        self.carrier: Translator | None = None
        self.completer: Completer | None = None
        is_styled = all(isinstance(vae, StyledVae) for vae in self.vaes)
        if is_styled and len(self.vaes) > 1:
            self.carrier = Translator(len(self.vaes), config.channels, config.vae)
        else:
            hint_dim = None if is_styled else config.encoder.dim
            self.completer = Completer(len(self.vaes), self.dim, hint_dim, n_clusters)

    def prior(self, view: str) -> Prior | None:
        return cast(Prior, self.priors[self.vae_index(view)]) if self.priors else None

    def vae(self, view: str) -> ViewVae:
        return cast(ViewVae, self.vaes[self.vae_index(view)])

    def latents(self, batch: Batch, clusters: Tensor) -> Batch:
        """The posterior means of prepared values."""

        def encode(view: str, values: Tensor) -> Tensor:
            vae = self.vae(view)
            return in_chunks(vae.latents, vae.footprint, values, batch.select(view, clusters))

        return batch.map(encode)

    def draw(self, view: str, latents: Tensor, clusters: Tensor) -> Tensor:
        vae, prior = self.vae(view), self.prior(view)
        if prior:
            latents = in_chunks(prior.within_reach, prior.footprint, latents, clusters)
        return in_chunks(vae.generate, vae.footprint, latents, clusters)

    def specific(self, view: str, latents: Tensor, clusters: Tensor) -> Tensor:
        flow = self.vae(view).flow
        return in_chunks(flow.codes, flow.footprint, latents, clusters)
