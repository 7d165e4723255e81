"""A model's pass over some input. It never changes the model, so threads can share one."""

import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.encoders.base import Encoder
from mvdzoo.network import DisentanglerNetwork

Layers = TypeVar("Layers", bound=nn.Module)


class Inference:
    """Yields each batch of prepared values with its features per view. Use it under `no_grad`."""

    def __init__(self, network: DisentanglerNetwork, x: Any, progress: bool = False) -> None:
        self.network = for_inference(network)
        self.inputs = x if isinstance(x, Inputs) else Inputs(x, network.config)
        self._title = "encoding" if progress else None

    def __len__(self) -> int:
        """The number of items."""
        return len(self.inputs)

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        return ((batch, self.network.encoder.encode(batch)) for batch in self.batches())

    def batches(self) -> Iterator[Batch]:
        """The prepared values alone."""
        width = self.network.encoder.footprint // self.network.encoder.chunks_per_batch
        return self.inputs.batches(self.network.device, width, self._title)

    def item_features(self) -> Iterator[Tensor]:
        return (features.mean() for _, features in self)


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
