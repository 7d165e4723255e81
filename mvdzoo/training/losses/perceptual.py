"""How unlike two pictures look to a network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_EPSILON = 1e-6  # for places where every channel is zero


def perceptual_distance(drawn: Sequence[Tensor], real: Sequence[Tensor]) -> Tensor:
    """[N]: summed over feature maps, the mean squared distance of channel-normalised features.

    Only `drawn` gets gradients.
    """
    pairs = zip(drawn, real, strict=True)
    return torch.stack([_CosineDistance.apply(ours, theirs) for ours, theirs in pairs]).sum(0)


class _CosineDistance(torch.autograd.Function):
    """Autograd's own backward makes many passes over the large maps. This makes two."""

    @staticmethod
    def forward(context: Any, drawn: Tensor, real: Tensor) -> Tensor:
        def dot(first: Tensor, second: Tensor) -> Tensor:
            return (first * second).sum(1, keepdim=True).float()

        ours, theirs = ((dot(maps, maps) + _EPSILON).rsqrt() for maps in (drawn, real))
        cosine = dot(drawn, real) * ours * theirs
        context.save_for_backward(drawn, real, ours, theirs, cosine)
        return (2 - 2 * cosine).mean((1, 2, 3))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        drawn, real, ours, theirs, cosine = context.saved_tensors
        scale = gradients[0].view(-1, 1, 1, 1) * (-2 / cosine[0].numel()) * ours
        towards, own = (scale * theirs).to(real.dtype), (scale * cosine * ours).to(real.dtype)
        return torch.addcmul(real * towards, drawn, own, value=-1), None
