"""Predicts the latent of a missing view from what is known about the item."""

import torch
from torch import Tensor, nn

from mvdzoo.decoders.mlp import ConditionedMlp

_WIDTH = 192  # saved models have this


class Completer(nn.Module):
    footprint = 3 * _WIDTH  # for each view

    def __init__(self, n_vaes: int, dim: int, consistent_dim: int | None, n_clusters: int) -> None:
        super().__init__()
        self.readers = nn.Parameter(torch.randn(n_vaes, dim, _WIDTH) / dim**0.5)
        self.tags = nn.Parameter(torch.zeros(n_vaes, _WIDTH))
        self.consistent = nn.Linear(consistent_dim, _WIDTH, bias=False) if consistent_dim else None
        self.mlp = ConditionedMlp((_WIDTH, _WIDTH, _WIDTH, n_vaes * dim), n_clusters)

    def forward(
        self,
        vaes: Tensor,
        latents: Tensor,
        present: Tensor,
        clusters: Tensor,
        consistent: Tensor | None = None,
    ) -> Tensor:
        """From `latents` [N, V, d], which came from `vaes` [V], to one per VAE [N, n_vaes, d].

        The consistent code helps where it was built for one. An all-zero code counts as none.
        """
        read = torch.einsum("nvd,vdw->nvw", latents, self.readers[vaes])
        weights = present / present.sum(1, keepdim=True).clamp_min(1)
        pooled = ((read + self.tags[vaes]).relu() * weights[..., None]).sum(1)
        if consistent is not None and self.consistent is not None:
            pooled = pooled + self.consistent(consistent)
        predicted: Tensor = self.mlp(pooled, clusters).unflatten(1, self.readers.shape[:2])
        return predicted
