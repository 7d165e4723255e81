"""Augmentation as a few tensor operations per batch, on the batch's device."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.training.recipe import Augmentation
from mvdzoo.views.pixels import to_floats

_WAVES = [(across, down) for across in range(4) for down in range(4) if across + down > 1]
_ERASED_HALF_SIDE = 0.3  # the patch hides a tenth of the picture, so its kind still shows


@lru_cache(maxsize=4)
def _basis(size: int, device: torch.device) -> Tensor:
    """Per pixel: x, y, 1 and some smooth waves. A sampling grid is a weighted sum of these."""
    line = (torch.arange(size, device=device) * 2 + 1) / size - 1
    y, x = torch.meshgrid(line, line, indexing="ij")
    quarter = math.pi / 2
    waves = [((x + 1) * a * quarter).cos() * ((y + 1) * b * quarter).cos() for a, b in _WAVES]
    return torch.stack([x, y, torch.ones_like(x), *waves], -1).flatten(0, 1)


def augment(pictures: Tensor, settings: Augmentation, *, fill_black: bool = True) -> Tensor:
    """Randomly changed float copies of uint8 pictures. Outside them is black, or their border."""
    count, _, size, _ = pictures.shape
    device = pictures.device
    changed = torch.rand(count, device=device) >= settings.untouched

    def spread(limit: float) -> Tensor:
        return (torch.rand(count, device=device) * 2 - 1) * limit * changed

    def chance(probability: float) -> Tensor:
        return torch.rand(count, device=device) < probability

    angle, stretch = spread(math.radians(settings.rotation)), spread(settings.stretch).exp()
    cos, sin, shear = angle.cos(), angle.sin(), spread(settings.shear)
    linear = torch.stack([cos * stretch, sin, shear - sin, cos / stretch], 1).view(count, 2, 2)
    shift = torch.stack([spread(2 * settings.shift), spread(2 * settings.shift)], 1)
    waves = torch.randn(count, len(_WAVES), 2, device=device) * 2 * settings.warp
    zoom = spread(settings.zoom).exp()[:, None, None]
    weights = torch.cat([linear * zoom, shift[:, None], waves * changed[:, None, None]], 1)
    weights[:, :, 0] *= 1 - 2 * chance(settings.flip)[:, None].float()
    grid = (weights.mT.flatten(0, 1) @ _basis(size, device).T).view(count, 2, size, size)
    grid = grid.permute(0, 2, 3, 1)
    grid = grid if fill_black else grid.clamp(1 / size - 1, 1 - 1 / size)

    # Bilinear sampling alone would blur every thin edge in training, and none in use.
    result = to_floats(pictures)
    for first, mode in enumerate(("nearest", "bilinear")):
        result[first::2] = F.grid_sample(
            result[first::2], grid[first::2], mode, align_corners=False
        )

    if settings.tone:
        gamma, gain = spread(settings.tone).exp(), 1 + spread(settings.tone / 2)
        result = ((result + 1e-6).log() * gamma.view(-1, 1, 1, 1)).exp() * gain.view(-1, 1, 1, 1)
    line = torch.linspace(-1, 1, size, device=device)
    rows, columns = ((line - spread(0.8)[:, None]).abs() < _ERASED_HALF_SIDE for _ in range(2))
    rows = rows & (chance(settings.erase) & changed)[:, None]
    return result.masked_fill_(rows[:, None, :, None] & columns[:, None, None, :], 0).clamp_(0, 1)
