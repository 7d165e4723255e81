"""The projection of a photo model."""

import torch
from torch import Tensor, nn

from mvdzoo.encoders.parts import Parts
from mvdzoo.encoders.projection import Projection


class Damping(Projection):
    """Shifts features and shrinks a few directions. All others pass, so new items keep theirs."""

    def __init__(self, parts: Parts, count: int) -> None:
        super().__init__()
        self.parts, dim = parts, parts.dim
        # Orthogonal rows. A direction loses the square of its row's length.
        self.weight = nn.Parameter(torch.zeros(count, dim))
        self.bias = nn.Parameter(torch.zeros(dim))

    def transform(self, rows: Tensor) -> Tensor:
        shifted = rows[..., : self.parts.dim] + self.bias
        return shifted - shifted @ self.weight.T @ self.weight
