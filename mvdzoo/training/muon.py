"""Muon (Jordan et al., 2024), with which the decoders need far fewer steps than with Adam."""

from typing import Any

import torch
from torch import Tensor, nn

_LAYERS = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
_NARROWEST = 16  # channels: leaves the layers that read and paint pixels to AdamW
_MOMENTUM = 0.9  # as AdamW's
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Jordan's coefficients


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the weights of wide layers, and AdamW for all else.

    PyTorch's own Muon takes no convolutions. timm's always iterates in bfloat16, which makes a
    training step over three times as slow on a CPU that has only AVX2.
    """

    def __init__(self, layers: nn.Module, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(
            layers.parameters(), betas=(0.9, 0.99), weight_decay=weight_decay, fused=True
        )
        weights = (layer.weight for layer in layers.modules() if isinstance(layer, _LAYERS))
        self.matrices = [weight for weight in weights if min(weight.shape[:2]) >= _NARROWEST]
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for weight in self.matrices:
            if (gradient := weight.grad) is None:
                continue
            state = self.state[weight]
            if not state:  # AdamW loads no state that lacks a step
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = gradient.lerp(momentum, _MOMENTUM).to(self.dtype).movedim(1, -1)
            matrix = orthogonalised(update.flatten(1))
            # Scaled to the size of an AdamW step, so that one learning rate serves both.
            rate = self.param_groups[0]["lr"] * 0.2 * max(matrix.shape) ** 0.5
            weight.sub_(matrix.reshape(update.shape).movedim(-1, 1), alpha=rate)
            weight.grad = None
        super().step()


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with all but its smallest singular values moved near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
