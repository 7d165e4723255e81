"""Predicts the specific code of a missing view from those of the views present."""

import torch
from torch import Tensor, nn

from mvdzoo.networks.mlp import ConditionedMlp

_WIDTH = 128


class Completer(nn.Module):
    def __init__(self, n_vaes: int, dim: int, n_clusters: int) -> None:
        super().__init__()
        self.readers = nn.Parameter(torch.randn(n_vaes, dim, _WIDTH) / dim**0.5)
        self.tags = nn.Parameter(torch.zeros(n_vaes, _WIDTH))
        self.mlp = ConditionedMlp((_WIDTH, _WIDTH, n_vaes * dim), n_clusters)

    def forward(self, codes: Tensor, present: Tensor, vaes: Tensor, clusters: Tensor) -> Tensor:
        """From `codes` [N, V, d], which came from `vaes` [V], to a code per VAE [N, n_vaes, d]."""
        read = torch.einsum("nvd,vdw->nvw", codes.nan_to_num(), self.readers[vaes])
        weights = present / present.sum(1, keepdim=True).clamp_min(1)
        pooled = ((read + self.tags[vaes]).relu() * weights[..., None]).sum(1)
        predicted: Tensor = self.mlp(pooled, clusters).unflatten(1, self.readers.shape[:2])
        return predicted
