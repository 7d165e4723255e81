"""From an item's features to its code, before the cluster's direction is added."""

from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.data.batch import Batch
from mvdzoo.encoders.parts import Part, Parts


class Projection(nn.Module):
    parts: Parts  # of the code
    weight: Tensor
    bias: Tensor

    def forward(self, features: Batch) -> Tensor:
        """[items, D], from the views that each item has."""
        return self.transform(features.mean())

    def by_view(self, features: Batch) -> Batch:
        """Each view's code, as if it were its item's only one."""
        return features.map(lambda view, rows: self(Batch.whole({view: rows})))

    def transform(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class LinearProjection(Projection):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        layer = nn.Linear(inputs, outputs)
        self.weight, self.bias = layer.weight, layer.bias
        self.parts = Parts(Part("look", outputs))

    def transform(self, rows: Tensor) -> Tensor:
        return F.linear(rows, self.weight, self.bias)
