"""All of a model's layers, and the differentiable path through them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from mvdzoo.config import ClustersConfig, ModelConfig, VaeConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.base import Decoders
from mvdzoo.encoders.base import Encoder
from mvdzoo.encoders.clusters import Clusters
from mvdzoo.encoders.frozen import load_saved, saved_state
from mvdzoo.encoders.projection import Projection
from mvdzoo.encoders.registry import build_encoder
from mvdzoo.encoders.text_projection import TextProjection, with_text

_TEXT_LENGTH = 10  # text is at cosines near 0.05 from pictures; at this length a head notices


class DisentanglerNetwork(nn.Module):
    def __init__(self, config: ModelConfig, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.config = config
        self.encoder: Encoder = encoder or build_encoder(config)
        self.projection: Projection = self.encoder.build_projection(config)
        self.text_projection = TextProjection(config)
        self.clusters: Clusters | None = None
        self.decoders: Decoders | None = None
        if config.clusters:
            self.add_clusters(config.clusters)
        if config.vae:
            self.add_decoders(config.vae)

    @property
    def device(self) -> torch.device:
        return self.projection.weight.device

    def add_clusters(self, settings: ClustersConfig) -> Clusters:
        self.config = replace(self.config, clusters=settings)
        self.clusters = Clusters(self.config, self.encoder)
        return self.clusters.to(self.device)

    def add_decoders(self, settings: VaeConfig) -> Decoders:
        self.config = replace(self.config, vae=settings)
        self.decoders = self.encoder.build_decoders(self.config)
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

    def consistent(self, features: Batch) -> Tensor:
        codes = self.without_text(features)
        if features.text is None:
            return codes
        return with_text(codes, features.present.any(1), self.text_codes(features.text))

    def text_codes(self, text: Batch) -> Batch:
        emphasis = cast(Tensor, self.encoder.emphasis)
        return text.map(lambda _, rows: self.text_projection(rows, emphasis, self.projection))

    def text_scales(self, vectors: Tensor) -> tuple[float, Tensor]:
        emphasis = cast(Tensor, self.encoder.emphasis)
        return self.text_projection.scales(vectors, emphasis, self.projection)

    def item_features(self, features: Batch) -> Tensor:
        """What the cluster head reads. An item's text stands in if it has nothing else."""
        shared = features.mean()
        if features.text is None:
            return shared
        words = self.text_codes(features.text).mean()[:, : self.encoder.dim] * _TEXT_LENGTH
        return shared[:, : self.encoder.dim].where(features.present.any(1, keepdim=True), words)

    def without_text(self, features: Batch) -> Tensor:
        projected = cast(Tensor, self.projection(features))
        return self.clusters.consistent(projected, features.mean()) if self.clusters else projected

    def consistent_by_view(self, features: Batch) -> Batch:
        """Each view's consistent code, as if it were its item's only one."""
        return features.map(lambda view, rows: self.consistent(Batch.whole({view: rows})))

    def familiarity_of(self, features: Batch) -> Tensor:
        """NaN if the model did not store what its training data looked like."""
        if self.clusters is None or self.clusters.familiarity is None:
            found = self.encoder.familiarity(features)
        else:
            points = features.map(lambda _, rows: self.encoder.semantic(rows))
            found = self.clusters.familiarity(points, self.config.vae_index)
        return found.where(features.present.any(1), torch.nan)  # only pictures are judged

    def fingerprint(self) -> str:
        """Of the weights that decide the consistent code."""
        layers, digest = [self.encoder, self.projection, self.text_projection], hashlib.sha256()
        if self.clusters is not None and self.clusters.code_weight is not None:
            layers.append(self.clusters.head)
        for tensor in (tensor for layer in layers for tensor in saved_state(layer).values()):
            digest.update(tensor.float().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def saved_state(self) -> dict[str, Tensor]:
        """What a checkpoint holds: every tensor but those that are still as the Hub has them."""
        return saved_state(self)

    def load_saved(self, tensors: Mapping[str, Tensor]) -> None:
        load_saved(self, tensors)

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
        features = batch.map(self.encoder.trace)
        outputs = {"consistent": self.consistent(features)}
        if self.clusters is not None:
            outputs["logits"] = self.clusters.head(features.mean())
        if self.decoders is None:
            codes = self.encoder.specific(batch, features)
        else:
            codes = self.decoders.trace(batch, outputs["logits"].argmax(1), features)
        return outputs | {f"specific_{view}": code for view, code in codes.values.items()}
