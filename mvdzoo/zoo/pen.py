"""Augmentation for handwriting: other ways to write the same sign. Pictures are uint8 N×1×S×S."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_INK = 127  # of 255: past mid-grey, a pixel is part of a stroke


def rewrite(pictures: Tensor) -> Tensor:
    """A third get strokes at their ends, a sixth a pointed top, and a sixth a broader pen."""
    sixth = len(pictures) // 6
    ends, tops, broad, rest = pictures.tensor_split([2 * sixth, 3 * sixth, 4 * sixth])
    ends = _add_stroke(_add_stroke(ends, end=1, chance=0.6, serifs=0.7), -1, 0.7, 0.15)
    broad = F.max_pool2d(F.pad(broad.float(), (1, 0, 1, 0)), 2, 1).byte()
    return torch.cat([_recentre(torch.cat([ends, _close_top(tops)])), broad, rest])


def _random(pictures: Tensor, low: float = 0, high: float = 1) -> Tensor:
    return low + (high - low) * torch.rand(len(pictures), 1, 1, device=pictures.device)


def _coordinates(pictures: Tensor) -> tuple[Tensor, Tensor]:
    line = torch.arange(pictures.shape[-1], device=pictures.device).float()
    return line[:, None], line


def _farthest_ink(pictures: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """The row and column of the ink at which `reach` is greatest."""
    place = reach.where(pictures[:, 0] > _INK, -torch.inf).flatten(1).argmax(1)[:, None, None]
    return (place // pictures.shape[-1]).float(), (place % pictures.shape[-1]).float()


def _add_stroke(pictures: Tensor, end: int, chance: float, serifs: float) -> Tensor:
    """A serif across the bottom (`end` 1) or top (−1), or a flick that leads back from it."""
    (rows, columns), size = _coordinates(pictures), pictures.shape[-1]
    jitter = 1.5 * torch.rand(len(pictures), size, size, device=pictures.device)
    row, column = _farthest_ink(pictures, end * rows + jitter)
    is_serif = _random(pictures) < serifs
    angle = _random(pictures, -0.25, 0.25).where(is_serif, _random(pictures, 0, -end * math.pi))
    length = size * _random(pictures, 0.18, 0.54).where(is_serif, _random(pictures, 0.11, 0.32))
    behind = length * _random(pictures, 0.3, 0.7) * is_serif
    down, right = rows - row + 0.7 * end, columns - column
    along = right * angle.cos() + down * angle.sin()
    across = down * angle.cos() - right * angle.sin()
    distance = across.hypot(along - along.clamp(-behind, length - behind))
    ink = (0.45 * _pen_width(pictures) + 0.6 - distance).clamp(0, 1) * (_random(pictures) < chance)
    return pictures.maximum((255 * ink).byte()[:, None])


def _pen_width(pictures: Tensor) -> Tensor:
    """From the share of the ink that is left when a pixel is shaved off every stroke."""
    shaved = pictures[..., 1:, :].minimum(pictures[..., :-1, :])
    shaved = shaved[..., 1:].minimum(shaved[..., :-1])
    left = shaved.sum((1, 2, 3)) / pictures.sum((1, 2, 3)).clamp_min(1)
    return (1 / (1 - left)).clamp(1.2, 5)[:, None, None]


def _close_top(pictures: Tensor) -> Tensor:
    """Draw the upper rows together into the sign's upper right end."""
    (rows, columns), size = _coordinates(pictures), pictures.shape[-1]
    row, column = _farthest_ink(pictures, columns - 1.5 * rows)
    depth, apex = size * _random(pictures, 0.25, 0.43), column - 0.5
    scale = ((rows - row + 1) / depth + _random(pictures, 0, 0.15)).clamp(0.08, 1)
    scale = scale.where(columns < apex, 1)
    ink = pictures[:, 0].float()
    closed = torch.zeros_like(ink)
    for offset in (0, 1.6):  # twice, side by side, so that squeezed strokes stay solid
        target = apex + (columns - apex) * scale - offset * (1 - scale)
        closed.scatter_reduce_(2, target.round().clamp(0, size - 1).long(), ink, "amax")
    return closed.byte()[:, None]


def _recentre(pictures: Tensor) -> Tensor:
    ink, size, line = pictures[:, 0].float(), pictures.shape[-1], _coordinates(pictures)[1]
    mass = ink.sum((1, 2)).clamp_min(1)
    rows, columns = (
        ((ink.sum(axis) @ line / mass).round()[:, None] + line + size // 2).long()
        for axis in (2, 1)
    )
    items = torch.arange(len(pictures), device=pictures.device)[:, None, None]
    return F.pad(pictures, (size,) * 4)[items, 0, rows[:, :, None], columns[:, None]][:, None]
