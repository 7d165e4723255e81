"""Conversions of N×C×H×W picture tensors."""

import torch
from torch import Tensor
from torch.nn import functional as F

_LARGEST_SCALE_ON_GPU = 64  # CUDA's antialiasing runs out of shared memory at about 94


def to_bytes(pictures: Tensor) -> Tensor:
    return (pictures * 255).round_().clamp_(0, 255).to(torch.uint8)


def to_floats(pictures: Tensor) -> Tensor:
    return pictures.to(torch.float32).div_(255)


def resize(pictures: Tensor, size: int | tuple[int, int]) -> Tensor:
    """Antialiased bilinear resizing that keeps the type."""
    shape = (size, size) if isinstance(size, int) else size
    if pictures.shape[2:] == shape:
        return pictures
    scale = max(old / new for old, new in zip(pictures.shape[2:], shape, strict=True))
    if scale > _LARGEST_SCALE_ON_GPU and not pictures.is_cpu:
        return resize(pictures.cpu(), shape).to(pictures.device)
    if pictures.dtype == torch.uint8 and not pictures.is_cpu:  # only the CPU resizes uint8
        return to_bytes(resize(to_floats(pictures), shape))
    return F.interpolate(pictures, shape, mode="bilinear", antialias=True)


def with_channels(pictures: Tensor, channels: int) -> Tensor:
    """Grey pictures repeated to `channels`, without a copy."""
    return pictures if pictures.shape[1] == channels else pictures.expand(-1, channels, -1, -1)
