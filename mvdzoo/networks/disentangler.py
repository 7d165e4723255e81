"""All of a model's layers, and the differentiable path through them."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from mvdzoo.config import ModelConfig
from mvdzoo.data.pixels import resize, with_channels
from mvdzoo.data.preprocess import edge_view
from mvdzoo.networks.completer import Completer
from mvdzoo.networks.encoders import Encoder, build_encoder
from mvdzoo.networks.vae import ViewVae


class DisentanglerNetwork(nn.Module):
    def __init__(self, config: ModelConfig, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.config = config
        n_clusters = len(config.cluster_names)
        self.encoder = encoder or build_encoder(config)
        self.projection = nn.Linear(self.encoder.dim, config.encoder.dim)
        self.head = nn.Linear(self.encoder.dim, n_clusters)
        self.vaes = nn.ModuleList(
            ViewVae(config.vae, view.channels, n_clusters) for view in config.vae_views
        )
        self.completer = Completer(len(self.vaes), config.vae.dim, config.encoder.dim, n_clusters)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def vae(self, view: str) -> ViewVae:
        return cast(ViewVae, self.vaes[self.config.vae_index(view)])

    def clusters_of(self, features: Tensor) -> Tensor:
        return torch.argmax(self.head(features), -1)

    def own_layers(self) -> nn.Module:
        """The same layers, less a frozen backbone: what a checkpoint holds."""
        layers = nn.Module()
        for name, child in self.named_children():
            layers.add_module(name, self.encoder.own_layers() if child is self.encoder else child)
        return layers

    def forward(self, x: Mapping[str, Tensor] | Sequence[Tensor] | Tensor) -> dict[str, Tensor]:
        """`consistent`, `logits` and `specific_<view>`, with gradients.

        Takes float N×C×H×W pictures in 0..1 at `config.size`, and does no preprocessing.
        """
        first, *others = self.config.views
        if isinstance(x, Tensor):
            x = {first.name: x} | {v.name: edge_view(x) for v in others if v.edge_of == first.name}
        elif not isinstance(x, Mapping):
            x = dict(zip(self.config.view_names, x, strict=True))
        batches = [with_channels(pictures, self.config.channels) for pictures in x.values()]
        features = torch.stack([self.encoder(batch) for batch in batches]).mean(0)
        logits = self.head(features)
        outputs = {"consistent": self.projection(features), "logits": logits}
        clusters = logits.argmax(1)
        for view, pictures in x.items():
            vae = self.vae(view)
            latents, _ = vae.posterior(resize(pictures, self.config.vae.size), clusters)
            outputs[f"specific_{view}"] = vae.flow(latents, clusters)[0]
        return outputs
