"""Understanding the layout and value range of a tensor or array of pictures."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mvdzoo.views.picture_files import MAX_PIXELS

Array = Tensor | NDArray[Any]
ARRAY_TYPES = (Tensor, np.ndarray)
_MAX_CHANNELS = 4
_ROUNDING = 1e-3  # resizing and colour conversion leave floats a hair outside 0..1


def as_nchw(array: Array, channels: int | None = None) -> Array:
    """A view of a batch or single picture as N×C×H×W, without copying it.

    `channels` is what the view takes. Only for a colour view is 3×H×W surely one picture.
    """
    shape = tuple(array.shape)
    if len(shape) == 2:
        array = array[None, None] if shape[0] else array.reshape(0, 1, 8, 8)
    elif len(shape) == 3 and shape[2] <= _MAX_CHANNELS < shape[0]:
        array = array.swapaxes(0, 2).swapaxes(1, 2)[None]
    elif len(shape) == 3 and shape[0] == 3 != channels:
        raise ValueError(
            f"The shape {shape} is ambiguous. Pass x[None] for one colour picture, "
            "or x[:, None] for three grey ones."
        )
    elif len(shape) == 3:
        array = array[None] if shape[0] == 3 else array[:, None]
    elif len(shape) == 4 and (shape[1] <= _MAX_CHANNELS) != (shape[3] <= _MAX_CHANNELS):
        array = array.swapaxes(1, 3).swapaxes(2, 3) if shape[3] <= _MAX_CHANNELS else array
    elif shape == (0,):
        array = array.reshape(0, 1, 8, 8)
    else:
        raise _ambiguous(shape)
    height, width = array.shape[2:]
    if min(height, width) <= _MAX_CHANNELS or not array.shape[1]:
        raise _ambiguous(shape)
    if height * width > MAX_PIXELS:
        raise ValueError(f"{width}×{height} pictures are past the limit of {MAX_PIXELS:,} pixels.")
    return array


def _ambiguous(shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"The shape {shape} is ambiguous. Pass pictures as N×H×W, N×C×H×W or N×H×W×C, with 1 to "
        f"{_MAX_CHANNELS} channels and more than {_MAX_CHANNELS} pixels a side."
    )


def checked_tensor(array: Array) -> Tensor:
    """The pictures as a uint8, uint16 or float32 tensor, or an error that names what is wrong."""
    if isinstance(array, np.ndarray):
        if array.dtype.kind not in "buif":
            raise TypeError(f"Pictures must be numbers, not {array.dtype}.")
        # torch takes neither reversed strides, foreign byte order nor read-only memory.
        array = torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="K"))
    if array.dtype in (torch.uint8, torch.uint16):
        return array
    if not array.is_floating_point() and array.dtype != torch.bool:
        raise TypeError(
            f"Pictures of type {array.dtype} have no known range. "
            "Convert them to uint8, uint16, or float in 0..1."
        )
    array = array.detach().float()
    low, high = (float(end) for end in torch.aminmax(array)) if array.numel() else (0, 0)
    if np.isnan(high):
        raise ValueError("The pictures contain NaN. To mark a missing view, put None in a list.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        raise ValueError(
            f"Float pictures must lie in 0..1, and these span {low:g}..{high:g}. "
            "Divide by 255 or pass uint8, and do not normalise them."
        )
    return array
