"""A model's pass over some input. It never changes the model, so threads can share one."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mvdzoo.chunks import Rows, in_chunks, rows_at_once
from mvdzoo.clustering.text import joined_points
from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.encoders.base import Encoder
from mvdzoo.encoders.parts import Parts
from mvdzoo.network import DisentanglerNetwork

Layers = TypeVar("Layers", bound=nn.Module)
KnownFeatures = Callable[[Tensor], Batch]  # from item indices to their features


@dataclass(frozen=True)
class Encoding:
    consistent: Tensor
    probs: Tensor  # [N, 0] if the model has no fixed clusters
    specific: dict[str, Tensor]  # empty if it has no specific code
    familiarity: Tensor
    parts: Parts  # of the consistent code
    by_view: Batch | None = None  # each view's own code, without the cluster's direction
    text: Batch | None = None  # SigLIP's vectors of the text beside a photo model's own views
    pictures: Tensor | None = None  # with text: the codes without it, zero if there is no picture

    def grouping_points(self) -> Tensor:
        """Unit vectors, among which the items are grouped."""
        weighed = partial(self.parts.weighed, job="grouping")
        codes = self.consistent if self.pictures is None else self.pictures
        points = in_chunks(weighed, self.parts.dim, codes)
        return points if self.text is None else joined_points(points, self.text, self.consistent)


class Inference:
    """Yields each batch of prepared values with its features per view. Use it under `no_grad`."""

    def __init__(
        self,
        network: DisentanglerNetwork,
        x: Any,
        progress: bool = False,
        known: KnownFeatures | None = None,
    ) -> None:
        """`known` features spare reading and encoding, but give no specific codes."""
        self.network, self._known = for_inference(network), known
        self.inputs = x if isinstance(x, Inputs) else Inputs(x, network.config)
        if self.inputs.texts:
            network.encoder.require_text()
        self._title = "encoding" if progress else None

    def __len__(self) -> int:
        """The number of items."""
        return len(self.inputs)

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        if self._known is None:
            encode = self.network.encoder.encode
            return ((batch, replace(encode(batch), text=batch.text)) for batch in self.batches())
        device, footprint = (
            self.network.device,
            self.network.encoder.parts.dim * len(self.inputs.view_names),
        )
        blocks = torch.arange(len(self), device=device).split(rows_at_once(footprint, device))
        found = (
            replace(self._known(block), text=self.inputs.text(block.tolist(), device))
            for block in blocks
        )
        return ((Batch({}, features.present[:, :0]), features) for features in found)

    def batches(self) -> Iterator[Batch]:
        """The prepared values alone."""
        footprint = self.network.encoder.footprint // self.network.encoder.chunks_per_batch
        return self.inputs.batches(self.network.device, footprint, self._title)

    def features(self) -> Iterator[Batch]:
        return (features for _, features in self)

    def item_features(self) -> Iterator[Tensor]:
        return map(self.network.item_features, self.features())

    @torch.no_grad()
    def encode(
        self, *, specific: bool = False, familiarity: bool = False, by_view: bool = False
    ) -> Encoding:
        network, clusters, decoders = self.network, self.network.clusters, self.network.decoders
        consistent, probs, familiar, pictures = (Rows(len(self)) for _ in range(4))
        latents: dict[str, Rows] = {}
        view_codes, texts = [], []
        for batch, features in self:
            shared = network.item_features(features)
            consistent.add(network.consistent(features))
            probs.add(batch_probs := clusters.probs(shared) if clusters else shared[:, :0])
            familiar.add(network.familiarity_of(features) if familiarity else shared[:, :0])
            if features.text is not None:
                texts.append(features.text)
                pictures.add(network.without_text(features) * features.present.any(1, True))
            if by_view:
                words = None if features.text is None else network.text_codes(features.text)
                view_codes.append(replace(network.projection.by_view(features), text=words))
            if specific:
                found = (
                    decoders.latents(batch, batch_probs.argmax(1), features)
                    if decoders
                    else network.encoder.specific(batch, features)
                )
                for view in found.values:
                    latents.setdefault(view, Rows(len(self))).add(found.spread(view))
        codes = {view: rows.tensor for view, rows in latents.items()}
        if decoders:  # a flow is many small operations, so it runs once and not per batch
            ids = probs.tensor.argmax(1)
            codes = {view: decoders.specific(view, rows, ids) for view, rows in codes.items()}
        views = Batch.join(view_codes) if by_view else None
        parts = network.projection.parts
        text = (Batch.join(texts), pictures.tensor) if texts else (None, None)
        return Encoding(
            consistent.tensor, probs.tensor, codes, familiar.tensor, parts, views, *text
        )


def for_inference(network: DisentanglerNetwork) -> DisentanglerNetwork:
    """The network in eval mode, in which BatchNorm neither learns nor mixes the items.

    After `half()` or the like, the encoder keeps that type and the small layers run in float32.
    """
    training = network.training or any(child.training for child in network.children())
    is_ready = not training and network.projection.weight.dtype == torch.float32
    return network if is_ready else _twin(network, as_float=True)


def _twin(layers: Layers, as_float: bool) -> Layers:
    """A shallow copy, which shares every tensor that keeps its type."""
    twin, as_float = copy.copy(layers), as_float and not isinstance(layers, Encoder)
    twin.training = False
    twin._modules = {
        name: None if child is None else _twin(child, as_float)
        for name, child in layers._modules.items()
    }
    for table in ("_parameters", "_buffers") if as_float else ():
        vars(twin)[table] = {
            name: tensor.float() if tensor is not None and tensor.is_floating_point() else tensor
            for name, tensor in vars(layers)[table].items()
        }
    return twin
