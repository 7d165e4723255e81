"""A picture view: from files, images and arrays of any kind to uint8 tensors of one shape."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import join, rows_at_once
from mvdzoo.config import MAX_PICTURE_SIZE, View
from mvdzoo.fields import require_int
from mvdzoo.views.bit_depth import own_white
from mvdzoo.views.framing import Frame, bring_into_frame, in_frame
from mvdzoo.views.picture_arrays import ARRAY_TYPES, Array, as_nchw, checked_tensor
from mvdzoo.views.picture_files import PICTURE_TYPES, map_pictures, read_picture
from mvdzoo.views.pixels import resize, to_bytes, with_channels

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow
_BATCHED_PIXELS = 64 * 64


@dataclass(frozen=True)
class PictureView(View):
    kind: str = field(default="picture", init=False)
    channels: int = 1
    size: int = 28
    edge_of: str | None = None
    frame: Frame | None = None
    white_level: int | None = None  # set if trained on 16-bit pictures: one scale for all

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("size", self.size, 16, MAX_PICTURE_SIZE)
        if self.channels not in (1, 3):
            raise ValueError(f"view {self.name!r} must have 1 or 3 channels")
        if self.white_level is not None:
            require_int("white_level", self.white_level, 1, 65535)
        if self.frame:
            require_int("frame extent", self.frame.extent, 4, self.size)
            if self.channels != 1:
                raise ValueError(f"view {self.name!r} has a frame, so it must be grey")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.size, self.size

    @property
    def source(self) -> str | None:
        return self.edge_of

    def derive(self, source: Tensor) -> Tensor:
        return edge_view(source)

    def column(self, given: Any) -> Array | Sequence[Any]:
        return picture_column(given, self.channels)

    def prepare(self, entries: Any, device: torch.device) -> Tensor:
        """uint8 N×C×H×W."""
        if isinstance(entries, ARRAY_TYPES):
            pictures = self._from_array(entries, device)
        else:
            pictures = self._from_list([entry for entry in entries if entry is not None]).to(device)
        if self.frame and not (fitting := in_frame(pictures, self.frame)).all():
            pictures, strays = pictures.clone(), ~fitting
            pictures[strays] = bring_into_frame(pictures[strays], self.frame, self.size)
        return pictures

    def _from_array(self, array: Array, device: torch.device) -> Tensor:
        size, (height, width) = self.size, array.shape[2:]
        if width in (size * size, 3 * size * size):
            raise ValueError(
                f"The shape {(height, width)} is ambiguous: it looks like flattened pictures. "
                f"Reshape them to N×{size}×{size}."
            )
        if not len(array):
            return self._from_list([]).to(device)
        step = rows_at_once(math.prod(array.shape[1:]), device)
        if len(array) <= step:
            return self._standardise(checked_tensor(array).to(device))
        pieces = (checked_tensor(array[i : i + step]) for i in range(0, len(array), step))
        return join((self._standardise(piece.to(device)) for piece in pieces), len(array))

    def _from_list(self, entries: list[Any]) -> Tensor:
        prepared = torch.empty(len(entries), *self.shape, dtype=torch.uint8)
        small = defaultdict(list)
        for row, picture in enumerate(map_pictures(self._read, entries)):
            if isinstance(picture, Tensor):
                prepared[row] = picture[0]
            else:
                small[picture.shape].append((row, picture))
        for alike in small.values():
            rows, pictures = zip(*alike, strict=True)
            prepared[list(rows)] = self._standardise(torch.from_numpy(np.concatenate(pictures)))
        return prepared

    def _read(self, entry: Any) -> Array:
        """A finished tensor; or a small picture's array, to be standardised along with its like."""
        # The subject of a framed view may fill only a small part of the page.
        picture = raw_picture(entry, at_least=self.size * (12 if self.frame else 2))
        if picture.dtype == np.uint8 and picture.shape[2] * picture.shape[3] <= _BATCHED_PIXELS:
            return picture
        try:
            return self._standardise(checked_tensor(picture).cpu())
        except ValueError as error:
            if isinstance(entry, str | os.PathLike):
                raise ValueError(f"{entry}: {error}") from error
            raise

    def _standardise(self, pictures: Tensor) -> Tensor:
        if pictures.dtype != torch.uint8 or pictures.shape[1] not in (1, self.channels):
            pictures = _flatten_alpha(_to_unit_range(pictures, self), self)
            pictures = to_bytes(_grey(pictures) if self.channels == 1 else pictures)
        if self.frame and pictures.shape[2:] != (self.size, self.size):
            pictures = bring_into_frame(pictures, self.frame, self.size)
        return with_channels(resize(pictures, self.size), self.channels)


def picture_column(given: Any, channels: int | None = None) -> Array | Sequence[Any]:
    """An N×C×H×W array, or a sequence of pictures with None for gaps."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "OU":
        given = given.tolist()
    if isinstance(given, ARRAY_TYPES):
        return as_nchw(given, channels)
    if isinstance(given, PICTURE_TYPES) or _is_stream(given):
        given = [given]
    # A stream can be read only once, and a column is read many times.
    if isinstance(given, list | tuple) and any(
        map(_is_stream, {type(e): e for e in given}.values())
    ):
        return [_contents(entry) if _is_stream(entry) else entry for entry in given]
    if isinstance(given, Sequence):
        return given
    raise TypeError(
        f"Cannot take {type(given).__name__} as pictures. "
        "Pass a tensor, an array, or a list of paths, PIL images, bytes or binary files."
    )


def _is_stream(entry: Any) -> bool:
    return isinstance(entry, bytearray | memoryview) or hasattr(entry, "read")


def _contents(stream: Any) -> bytes:
    with suppress(AttributeError, OSError):  # a download cannot seek
        stream.seek(0)
    return bytes(stream.read() if hasattr(stream, "read") else stream)


def raw_picture(entry: Any, at_least: int | None = None) -> Array:
    """One entry of a sequence as 1×C×H×W, at its own size and depth."""
    if isinstance(entry, PICTURE_TYPES):
        return read_picture(entry, at_least).transpose(2, 0, 1)[None]
    if not isinstance(entry, ARRAY_TYPES):
        raise TypeError(f"Cannot take {type(entry).__name__} in a list as a picture.")
    picture = as_nchw(entry, channels=3)
    if len(picture) != 1:
        raise ValueError(
            f"The shape {tuple(entry.shape)} in a list is ambiguous: it is not one picture. "
            "Pass several views as {'name': batch}, or as a list of 4-D batches."
        )
    return picture


def _to_unit_range(pictures: Tensor, view: PictureView) -> Tensor:
    if pictures.dtype != torch.uint16:
        return pictures / 255 if pictures.dtype == torch.uint8 else pictures
    pictures = pictures.float()
    channels = 3 if pictures.shape[1] >= 3 else 1
    colour, alpha = pictures[:, :channels], pictures[:, channels:]
    # A view trained on 8 bits has no scale to keep, so each picture's own depth decides.
    colour = colour / (view.white_level or own_white(colour))
    return torch.cat([colour, alpha / own_white(alpha) if alpha.numel() else alpha], 1).clamp_(
        max=1
    )


def _grey(pictures: Tensor) -> Tensor:
    if pictures.shape[1] == 1:
        return pictures
    return (pictures * pictures.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)


def _flatten_alpha(pictures: Tensor, view: PictureView) -> Tensor:
    """Lay transparent pictures on white, or on black where the subject would vanish on white."""
    if pictures.shape[1] in (1, 3):
        return pictures
    colour, alpha = pictures[:, :-1], pictures[:, -1:]
    axes = (1, 2, 3)
    lightness = (_grey(colour) * alpha).sum(axes, keepdim=True) / alpha.sum(axes, keepdim=True)
    # Framing undoes either polarity, so there the background with more contrast is better.
    background = ~(lightness > (0.5 if view.frame else 0.98))
    return colour * alpha + background * (1 - alpha)


def edge_view(pictures: Tensor) -> Tensor:
    """The 3×3 grey dilation of the pictures, minus the pictures."""
    padded = F.pad(pictures, (1, 1, 1, 1))
    rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
    return rows[..., :-2, :].maximum(rows[..., 1:-1, :]).maximum(rows[..., 2:, :]) - pictures
