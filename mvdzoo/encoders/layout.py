"""Where things lie in a photo: a coarse grid of a middle block's tokens, and its pose code."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.devices import sent
from mvdzoo.encoders.cells import pooled

BLOCK = 8  # of DINOv2's 12, from 0. Of 5, 8 and 10, it best tells a pose from an object
CELLS, CHANNELS = 32, 128  # a 6×6 grid less its corners. All channels find no more poses
DIM = CELLS * CHANNELS
POSE_DIM = 480  # leaves room for a VAE's latent within 512 numbers
_SIDE, _BLUR = 6, 0.5  # of a cell: neighbours overlap, so a small shift changes little
_WHITENING_STEPS = 5  # each lifts the faint contrasts between cells by half
_SYMMETRY_DAMPING = 0.2  # what is alike left and right tells more of the object than of its pose

_line = (torch.arange(_SIDE) + 0.5) / _SIDE - 0.5
_centres = torch.cartesian_prod(_line, _line)
_inside = (_centres.norm(dim=1) < 0.55).nonzero()[:, 0]
_centres = _centres[_inside]
_mirrored = torch.cdist(_centres * torch.tensor([1, -1]), _centres).argmin(1)
_random = np.random.RandomState(0)  # its stream is fixed across NumPy releases
_order = torch.from_numpy(_random.permutation(DIM))
_signs = torch.from_numpy(_random.randint(2, size=DIM) * 2 - 1)


def layout_grid(tokens: Tensor, places: Tensor) -> Tensor:
    """[N, DIM], of patch tokens [N, P, C] at `places` [P, 2]: down and across, in -0.5..0.5."""
    cells = pooled(tokens, places, _SIDE, _BLUR)[:, sent(_inside, tokens.device)]
    return F.normalize(_folded(cells, CHANNELS).flatten(1))


def pose_code(grid: Tensor) -> Tensor:
    """[N, POSE_DIM] unit rows: how the cells of each photo's grid differ from one another."""
    cells = grid.float().unflatten(1, (CELLS, CHANNELS))
    cells = F.normalize((cells - cells.mean(1, keepdim=True)).flatten(1)).view_as(cells)
    # Newton-Schulz steps. Unwhitened, the contrast of subject and background outweighs all parts.
    for _ in range(_WHITENING_STEPS):
        cells = 1.5 * cells - 0.5 * cells @ cells.mT @ cells
    mirrored, order, signs = (sent(x, grid.device) for x in (_mirrored, _order, _signs))
    cells = cells - _SYMMETRY_DAMPING * cells[:, mirrored]
    # A count sketch, which keeps cosines.
    return F.normalize(_folded(cells.flatten(1)[:, order] * signs, POSE_DIM))


def _folded(values: Tensor, width: int) -> Tensor:
    """The sum of the last axis's stretches of this width."""
    return torch.unflatten(F.pad(values, (0, -values.shape[-1] % width)), -1, (-1, width)).sum(-2)
