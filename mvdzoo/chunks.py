"""How much is computed at once, and how the pieces are joined."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

# Few enough to stay in a CPU's cache; many enough to keep a GPU busy.
_NUMBERS_AT_ONCE = {"cpu": 3 << 20, "cuda": 1 << 27}
_HUGE_PAGE_BYTES = 4 << 20  # where NumPy starts to ask for huge pages


def rows_at_once(width: float, device: torch.device) -> int:
    """The one batch-size rule. `width` is how many numbers a row takes at its widest."""
    return max(1, int(_NUMBERS_AT_ONCE.get(device.type, 1 << 24) / max(width, 1)))


class Rows:
    """A result that is allocated once and filled piece by piece, so that memory stays flat."""

    tensor: Tensor

    def __init__(self, length: int) -> None:
        self.length, self.filled = length, 0

    def add(self, piece: Tensor) -> None:
        start, self.filled = self.filled, self.filled + piece.shape[0]
        if not start:
            self.tensor = piece if self.filled == self.length else empty_rows(self.length, piece)
        if self.tensor is not piece:
            self.tensor[start : self.filled] = piece


def join(pieces: Iterable[Tensor], length: int) -> Tensor:
    rows = Rows(length)
    for piece in pieces:
        rows.add(piece)
    return rows.tensor


def in_chunks(function: Callable[..., Tensor], width: float, *tensors: Tensor) -> Tensor:
    """`function` over the rows of `tensors`, as many at a time as suits rows of this `width`."""
    step, length = rows_at_once(width, tensors[0].device), len(tensors[0])
    if length <= step:
        return function(*tensors)
    pieces = zip(*(tensor.split(step) for tensor in tensors), strict=True)
    return join((function(*piece) for piece in pieces), length)


def empty_rows(length: int, like: Tensor) -> Tensor:
    shape = torch.Size((length, *like.shape[1:]))
    size = shape.numel() * like.itemsize
    if not like.is_cpu or size < _HUGE_PAGE_BYTES:
        return like.new_empty(shape)
    # NumPy asks Linux for huge pages and torch does not, so this is far quicker to fill.
    return torch.from_numpy(np.empty(size, np.uint8)).view(like.dtype).view(shape)
