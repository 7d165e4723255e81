"""One view of many items: an N×C×H×W array, or a sequence of pictures with None for gaps."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mvdzoo.config import ViewConfig
from mvdzoo.data.batches import Array, as_nchw, checked_tensor
from mvdzoo.data.pictures import SMALL_FILE_BYTES, read_picture
from mvdzoo.data.preprocess import reframe_strays, standardise

Column = Array | Sequence[Any]
ARRAY_TYPES = (Tensor, np.ndarray)
PICTURE_TYPES = (str, os.PathLike, Image.Image)
_PIXELS_AT_ONCE = 1 << 22
_BATCHED_PIXELS = 64 * 64


def as_column(batch: Any, channels: int | None = None) -> Column:
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "OU":
        batch = batch.tolist()
    if isinstance(batch, ARRAY_TYPES):
        return as_nchw(batch, channels)
    if isinstance(batch, PICTURE_TYPES):
        return [batch]
    if isinstance(batch, Sequence) and not isinstance(batch, bytes):
        return batch
    raise TypeError(
        f"Cannot take {type(batch).__name__} as pictures. "
        "Pass a tensor, an array, or a list of paths or PIL images."
    )


def holds_paths(column: Column) -> bool:
    kinds = set(map(type, column)) - {type(None)} if isinstance(column, list) else {object}
    return all(issubclass(kind, str | os.PathLike) for kind in kinds)


def take(column: Column, indices: Sequence[int]) -> Column:
    if isinstance(column, ARRAY_TYPES):
        return column[list(indices)]
    return [column[index] for index in indices]


def raw_picture(source: Any, at_least: int | None = None) -> Array:
    """One entry of a sequence as 1×C×H×W, at its own size and depth."""
    if isinstance(source, PICTURE_TYPES):
        return read_picture(source, at_least).transpose(2, 0, 1)[None]
    if not isinstance(source, ARRAY_TYPES):
        raise TypeError(f"Cannot take {type(source).__name__} in a list as a picture.")
    picture = as_nchw(source, channels=3)
    if len(picture) != 1:
        raise ValueError(
            f"The shape {tuple(source.shape)} in a list is ambiguous: it is not one picture. "
            "Pass several views as {'name': batch}, or as a list of 4-D batches."
        )
    return picture


def load_rows(
    column: Column, rows: slice, view: ViewConfig, size: int, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    """The prepared pictures among `rows`, and which rows they are (None: all of them)."""
    present = None
    if isinstance(column, ARRAY_TYPES):
        pictures = _load_array(column[rows], view, size, device)
    else:
        entries = [column[index] for index in range(*rows.indices(len(column)))]
        sources = [entry for entry in entries if entry is not None]
        if len(sources) < len(entries):
            present = torch.tensor([entry is not None for entry in entries], device=device)
        pictures = _load_sources(sources, view, size).to(device)
    return reframe_strays(pictures, view), present


def _load_array(batch: Array, view: ViewConfig, size: int, device: torch.device) -> Tensor:
    height, width = batch.shape[2:]
    if width in (size * size, 3 * size * size):
        raise ValueError(
            f"The shape {(height, width)} is ambiguous: it looks like flattened pictures. "
            f"Reshape them to N×{size}×{size}."
        )
    if not len(batch):
        return _no_pictures(view, size).to(device)
    step = max(1, _PIXELS_AT_ONCE // (height * width))
    parts = [
        standardise(checked_tensor(batch[start : start + step]).to(device), view, size)
        for start in range(0, len(batch), step)
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _load_sources(sources: list[Any], view: ViewConfig, size: int) -> Tensor:
    if not sources:
        return _no_pictures(view, size)
    pictures = map_pictures(partial(_load_one, view=view, size=size), sources)
    alike = defaultdict(list)
    for row, picture in enumerate(pictures):
        alike[picture.shape].append(row)
    prepared = torch.empty(len(pictures), view.channels, size, size, dtype=torch.uint8)
    for rows in alike.values():
        batch = np.concatenate([pictures[row] for row in rows])
        prepared[rows] = standardise(torch.from_numpy(batch), view, size)
    return prepared


def map_pictures(work: Callable[[Any], Any], sources: Sequence[Any]) -> list[Any]:
    """`work` on each source, in threads where the files are large enough to gain by it."""
    first = sources[0] if len(sources) > 1 else None
    is_file = isinstance(first, str | os.PathLike) and os.path.isfile(first)
    if not is_file or os.path.getsize(sources[0]) < SMALL_FILE_BYTES:
        return [work(source) for source in sources]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, sources))


def _load_one(source: Any, view: ViewConfig, size: int) -> Any:
    """A uint8 array. A small picture is left as it is, to be standardised along with its like."""
    # The subject of a framed view may fill only a small part of the page.
    picture = raw_picture(source, at_least=size * (12 if view.frame else 2))
    if picture.dtype == np.uint8 and picture.shape[2] * picture.shape[3] <= _BATCHED_PIXELS:
        return picture
    try:
        return standardise(checked_tensor(picture).cpu(), view, size).numpy()
    except ValueError as error:
        if isinstance(source, PICTURE_TYPES):
            raise ValueError(f"{source}: {error}") from error
        raise


def _no_pictures(view: ViewConfig, size: int) -> Tensor:
    return torch.empty(0, view.channels, size, size, dtype=torch.uint8)
