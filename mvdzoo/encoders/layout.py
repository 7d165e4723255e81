"""How a photo's subject lies, in numbers that mean the same for every object."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.views.pixels import resize, to_floats

_CELLS, _DIRECTIONS = 6, 4
_SIDE = 5 * _CELLS + 1
_FOLDED = 112


def describe_pose(pictures: Tensor, semantic: Tensor) -> Tensor:
    """Of uint8 pictures and their features: where edges run, and the features folded small.

    In full, the features' changes from pose to pose would tell which object this is.
    """
    folded = F.pad(semantic, (0, -semantic.shape[1] % _FOLDED)).unflatten(1, (-1, _FOLDED)).sum(1)
    return torch.cat([_edge_layout(resize(to_floats(pictures), _SIDE)), folded], 1)


def _edge_layout(pictures: Tensor) -> Tensor:
    across, down = pictures.diff(dim=3), pictures.diff(dim=2)
    across, down = across[:, :, 1:] + across[:, :, :-1], down[..., 1:] + down[..., :-1]
    angles = (math.pi * turn / _DIRECTIONS for turn in range(_DIRECTIONS))
    slopes = (across * math.cos(angle) + down * math.sin(angle) for angle in angles)
    energies = torch.stack([slope.square().mean(1) for slope in slopes], 1)
    total = energies.mean(1, keepdim=True) + 3e-4
    # A strong edge counts little more than a faint one.
    strengths = (energies / total).square() * total**0.25
    return F.normalize(F.avg_pool2d(strengths, strengths.shape[-1] // _CELLS).flatten(1))
