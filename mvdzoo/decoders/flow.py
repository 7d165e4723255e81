"""An invertible map, per cluster, from a VAE's latent to the specific code."""

from typing import cast

import torch
from torch import Tensor, nn

from mvdzoo.decoders.mlp import ConditionedMlp

_COUPLINGS, _WIDTH = 6, 64  # three ways to halve the dimensions, and each half moves once
_TAIL_ROOT = 4  # a code of six times the radius comes to lie at about one and a half


class ClusterFlow(nn.Module):
    """Affine couplings, trained so that every cluster's codes follow N(0, I).

    Codes with one distribution in all clusters cannot reveal the cluster, and because the map is
    invertible this costs no reconstruction quality. It starts as the identity.
    """

    footprint = 8 * _WIDTH

    def __init__(self, dim: int, n_clusters: int, light_tails: bool = False) -> None:
        super().__init__()
        # Over nine in ten draws from N(0, I) lie within this.
        self.radius = dim**0.5 + 1 if light_tails else None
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
        return self._with_tails(self.forward(latents, clusters)[0], 1 / _TAIL_ROOT)

    def inverse(self, codes: Tensor, clusters: Tensor) -> Tensor:
        codes = self._with_tails(codes, _TAIL_ROOT)
        for index in reversed(range(_COUPLINGS)):
            log_scale, shift = self._step(index, codes, clusters)
            codes = (codes - shift) / log_scale.exp()
        return codes

    def _with_tails(self, codes: Tensor, power: float) -> Tensor:
        """Lengths beyond the radius, to this power.

        The flow throws a pose that it never saw far out, where it would outweigh any other code.
        """
        if self.radius is None:
            return codes
        beyond: Tensor = (codes.norm(dim=1, keepdim=True) / self.radius).clamp_min(1)
        return codes * beyond ** (power - 1)

    def _step(self, index: int, values: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
        moved = self.moved[index]
        outputs = cast(Tensor, self.couplings[index](values * (1 - moved), clusters))
        log_scale, shift = outputs.chunk(2, dim=1)
        return log_scale.contiguous().tanh() * moved, shift * moved
