"""What lies where in a picture: the part of the code in which a sketch meets its photo."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SIDE = 5  # a finer grid finds no more pairs, since hand-drawn parts are seldom quite in place
COUNT = _SIDE**2
CHANNELS = 48  # learnt for each backbone. Twice as many find no more pairs
_BLUR = 0.4  # of a cell


def pooled(patches: Tensor, places: Tensor, side: int = _SIDE, blur: float = _BLUR) -> Tensor:
    """[N, side², C], of tokens [N, P, C] at `places` [P, 2]: down and across, in -0.5..0.5."""
    line = (torch.arange(side, device=places.device) + 0.5) / side - 0.5
    squares = (line[:, None, None] - places.float()).square()
    squares = (squares[:, None, :, 0] + squares[None, :, :, 1]).flatten(0, 1)
    shares = (squares * (-0.5 * (side / blur) ** 2)).softmax(1)
    return shares @ F.normalize(patches.float(), dim=2)


def layout_of(cells: Tensor, channels: Tensor) -> Tensor:
    """Rows, of cells [N, towers, COUNT, C] and each tower's map [towers, C, CHANNELS]."""
    return torch.einsum("ntpc,tck->ntpk", cells.float(), channels.float()).flatten(1)
