"""Dense layers that know the cluster."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn


class ConditionedMlp(nn.Module):
    """Dense layers, each hidden one shifted by a learnt vector for the cluster."""

    def __init__(self, sizes: tuple[int, ...], n_clusters: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes))
        self.shifts = nn.ParameterList(0.3 * torch.randn(n_clusters, size) for size in sizes[1:-1])

    def forward(self, values: Tensor, clusters: Tensor) -> Tensor:
        for layer, shift in zip(self.layers, self.shifts, strict=False):
            values = (layer(values) + nn.functional.embedding(clusters, shift)).relu_()
        return cast(Tensor, self.layers[-1](values))
