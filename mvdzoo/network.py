"""All of a model's layers, and the differentiable path through them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import cast

import torch
from torch import Tensor, nn

from mvdzoo.config import ClustersConfig, ModelConfig, VaeConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.linear import LinearDecoders
from mvdzoo.decoders.pictures import Decoders
from mvdzoo.encoders.base import Encoder
from mvdzoo.encoders.clusters import Clusters
from mvdzoo.encoders.damping import Damping
from mvdzoo.encoders.kernel import KernelEncoder
from mvdzoo.encoders.layout import describe_pose


class DisentanglerNetwork(nn.Module):
    def __init__(self, config: ModelConfig, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.config = config
        leading = (config.vector_views or config.views)[0]
        self.encoder: Encoder = encoder or resolve_name(leading.encoder)(config)
        dim, settings = self.encoder.dim, config.encoder
        self.projection: nn.Linear | Damping = (
            Damping(dim, settings.damped) if settings.of_photos else nn.Linear(dim, settings.dim)
        )
        self.clusters: Clusters | None = None
        self.decoders: Decoders | None = None
        if config.clusters:
            self.add_clusters(config.clusters)
        if config.vae:
            self.add_decoders(config.vae)

    @property
    def device(self) -> torch.device:
        return self.projection.weight.device

    @property
    def code_colour_dim(self) -> int:
        """How many of the consistent code's last numbers describe colour alone."""
        return self.encoder.colour_dim if self.config.encoder.of_photos else 0

    def add_clusters(self, settings: ClustersConfig) -> Clusters:
        self.config = replace(self.config, clusters=settings)
        self.clusters = Clusters(
            self.config, self.encoder.dim, self.encoder.dim - self.encoder.colour_dim
        )
        return self.clusters.to(self.device)

    def add_decoders(self, settings: VaeConfig) -> Decoders:
        self.config = replace(self.config, vae=settings)
        self.decoders = (LinearDecoders if self.config.kernels else Decoders)(self.config)
        return self.decoders.to(self.device)

    def require_clusters(self) -> Clusters:
        if self.clusters is None:
            raise ValueError(
                "This model has no fixed clusters. Group items with cluster(x, n_clusters=k), "
                "or train a model that has them with `fit`."
            )
        return self.clusters

    def require_decoders(self) -> Decoders:
        if self.decoders is None:
            raise ValueError(
                "This model has no decoders, which this job needs. "
                "Train one that has them with `fit`, leaving decoders=True."
            )
        return self.decoders

    def consistent(self, features: Tensor) -> Tensor:
        projected = cast(Tensor, self.projection(features))
        return self.clusters.consistent(projected, features) if self.clusters else projected

    def poses(self, pictures: Batch, features: Batch) -> Batch:
        """What each picture's pose has beyond the mean of its item's."""
        semantic = features.map(lambda _, rows: self.encoder.semantic(rows)).values
        poses = pictures.map(lambda view, rows: describe_pose(rows, semantic[view]))
        shared = poses.mean()
        return poses.map(lambda view, rows: rows - poses.select(view, shared))

    def familiarity_of(self, features: Batch) -> Tensor:
        """NaN if the model did not store what its training data looked like."""
        if isinstance(self.encoder, KernelEncoder):
            return self.encoder.familiarity(features.mean())
        if self.clusters is None or self.clusters.familiarity is None:
            return features.map(lambda _, x: self.encoder.familiarity(x)[:, None]).mean()[:, 0]
        points = features.map(lambda _, rows: self.encoder.semantic(rows))
        return cast(Tensor, self.clusters.familiarity(points, self.config.vae_index))

    def fingerprint(self) -> str:
        """Of the weights that decide the consistent code."""
        layers, digest = [self.encoder.own_layers(), self.projection], hashlib.sha256()
        if self.clusters is not None and self.clusters.code_weight is not None:
            layers.append(self.clusters.head)
        for tensor in (tensor for layer in layers for tensor in layer.state_dict().values()):
            digest.update(tensor.float().cpu().contiguous().numpy())
        return digest.hexdigest()

    def own_layers(self) -> nn.Module:
        """The same layers, less a frozen backbone: what a checkpoint holds."""
        layers = nn.Module()
        for name, child in self.named_children():
            layers.add_module(name, self.encoder.own_layers() if child is self.encoder else child)
        return layers

    def forward(self, x: Mapping[str, Tensor] | Sequence[Tensor] | Tensor) -> dict[str, Tensor]:
        """`consistent`, and where the model has them `logits` and `specific_<view>`.

        Takes float N×C×H×W pictures in 0..1 at `config.size`, and does no preprocessing.
        """
        if isinstance(x, Tensor):
            x = {self.config.views[0].name: x}
            x = {**x, **self.config.derived(x)}
        elif not isinstance(x, Mapping):
            x = dict(zip((view.name for view in self.config.views), x, strict=True))
        batch = Batch.whole({view: values.to(self.projection.weight) for view, values in x.items()})
        features = batch.map(self.encoder.trace).mean()
        outputs = {"consistent": self.consistent(features)}
        if self.clusters is not None:
            outputs["logits"] = self.clusters.head(features)
        if self.decoders is not None:
            clusters = outputs["logits"].argmax(1)
            for view, values in batch.values.items():
                outputs[f"specific_{view}"] = self.decoders.vae(view).codes(values, clusters)
        return outputs
