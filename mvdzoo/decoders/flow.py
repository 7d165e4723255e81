"""An invertible map, per cluster, from a VAE's latent to the specific code."""

from typing import cast

import torch
from torch import Tensor, nn

from mvdzoo.decoders.mlp import ConditionedMlp

_COUPLINGS, _WIDTH = 6, 64


class ClusterFlow(nn.Module):
    """Affine couplings, trained so that every cluster's codes follow N(0, I).

    Codes with one distribution in all clusters cannot reveal the cluster, and because the map is
    invertible this costs no reconstruction quality. It starts as the identity.
    """

    footprint = 8 * _WIDTH

    def __init__(self, dim: int, n_clusters: int) -> None:
        super().__init__()
        self.couplings = nn.ModuleList()
        for _ in range(_COUPLINGS):
            coupling = ConditionedMlp((dim, _WIDTH, _WIDTH, 2 * dim), n_clusters)
            for parameter in coupling.layers[-1].parameters():
                nn.init.zeros_(parameter)
            self.couplings.append(coupling)
        # Coupling i moves the dimensions whose bit i // 2 is i % 2, given the others.
        index = torch.arange(_COUPLINGS)[:, None]
        moved = (torch.arange(dim) >> index // 2) % 2 == index % 2
        self.moved = nn.Buffer(moved.float(), persistent=False)

    def forward(self, latents: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        """The codes, and the log of how much each dimension was stretched on the way."""
        stretch = torch.zeros_like(latents)
        for index in range(_COUPLINGS):
            log_scale, shift = self._step(index, latents, clusters)
            latents, stretch = torch.addcmul(shift, latents, log_scale.exp()), stretch + log_scale
        return latents, stretch

    def codes(self, latents: Tensor, clusters: Tensor) -> Tensor:
        return self.forward(latents, clusters)[0]

    def inverse(self, codes: Tensor, clusters: Tensor) -> Tensor:
        for index in reversed(range(_COUPLINGS)):
            log_scale, shift = self._step(index, codes, clusters)
            codes = (codes - shift) / log_scale.exp()
        return codes

    def _step(self, index: int, values: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        moved = self.moved[index]
        outputs = cast(Tensor, self.couplings[index](values * (1 - moved), clusters))
        log_scale, shift = outputs.chunk(2, dim=1)
        return log_scale.contiguous().tanh() * moved, shift * moved
