"""The projection of a photo model."""

import torch
from torch import Tensor, nn


class Damping(nn.Module):
    """Shifts features and shrinks a few directions. All others pass, so new items keep theirs."""

    def __init__(self, dim: int, count: int) -> None:
        super().__init__()
        # Orthogonal rows. A direction loses the square of its row's length.
        self.weight = nn.Parameter(torch.zeros(count, dim))
        self.bias = nn.Parameter(torch.zeros(dim))

    def forward(self, features: Tensor) -> Tensor:
        shifted = features + self.bias
        return shifted - shifted @ self.weight.T @ self.weight
