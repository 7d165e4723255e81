"""The projection of a photo model."""

import torch
from torch import Tensor, nn

from mvdzoo.encoders.parts import Parts
from mvdzoo.encoders.projection import Projection


class Damping(Projection):
    """Shifts and weighs features, and shrinks a few directions. New items keep all the others."""

    def __init__(self, parts: Parts, count: int, weighed: bool = False) -> None:
        super().__init__()
        self.parts, dim = parts, parts.dim
        # Orthogonal rows. A direction loses the square of its row's length.
        self.weight = nn.Parameter(torch.zeros(count, dim))
        self.bias = nn.Parameter(torch.zeros(dim))
        self.scale = nn.Parameter(torch.ones(dim)) if weighed else None

    def transform(self, rows: Tensor) -> Tensor:
        shifted = rows[..., : self.parts.dim] + self.bias
        if self.scale is not None:
            shifted = shifted * self.scale
        return shifted - shifted @ self.weight.T @ self.weight
