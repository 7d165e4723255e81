"""The one picture reader, for training and inference."""

import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 64_000_000
SMALL_FILE_BYTES = 8192  # below this, Python and not the decoder takes the time
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm"}
)

PictureSource = str | os.PathLike[str] | Image.Image
PICTURE_TYPES = (str, os.PathLike, Image.Image)


class UnreadablePictureError(ValueError):
    """A file that cannot be used as a picture. The message names it."""


def is_picture_name(name: str | os.PathLike[str]) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def map_pictures(work: Callable[[Any], Any], entries: Sequence[Any]) -> list[Any]:
    """`work` on each entry, in threads where the files are large enough to gain by it."""
    first = entries[0] if len(entries) > 1 else None
    is_file = isinstance(first, str | os.PathLike) and os.path.isfile(first)
    if not is_file or os.path.getsize(entries[0]) < SMALL_FILE_BYTES:
        return [work(entry) for entry in entries]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, entries))


def read_picture(source: PictureSource, at_least: int | None = None) -> NDArray[Any]:
    """The upright picture as H×W×C: grey or RGB, then alpha if it has any.

    The type is uint8, uint16 or float32. A large picture may be reduced, and a JPEG decoded only in
    part, as long as `at_least` pixels a side remain.
    """
    try:
        if isinstance(source, Image.Image):
            return _upright(source, at_least, ours=False)
        with io.FileIO(source) as file:
            start = file.read(SMALL_FILE_BYTES)
            # Pillow's many small reads and seeks are quicker in memory.
            stream = io.BufferedReader(file) if file.read(1) else io.BytesIO(start)
            return _upright(Image.open(stream), at_least, ours=True)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        why = "its format is not known" if isinstance(error, UnidentifiedImageError) else error
        raise UnreadablePictureError(f"Cannot read the picture {source}: {why}") from error


def _upright(image: Image.Image, at_least: int | None, ours: bool) -> NDArray[Any]:
    """An image that is not `ours`, but the caller's, must stay as it is."""
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels")
    if ours and at_least and min(width, height) >= 2 * at_least:
        image.draft(None, (at_least, at_least))
    image.load()
    # Looking for an orientation takes as long as decoding a small picture.
    if image.info and ours:
        ImageOps.exif_transpose(image, in_place=True)
    elif image.info:
        image = ImageOps.exif_transpose(image)
    return _to_array(image, at_least)


def _to_array(image: Image.Image, at_least: int | None) -> NDArray[Any]:
    mode = image.mode
    if mode.startswith("I"):
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("its values do not fit in 16 unsigned bits")
        return pixels.astype(np.uint16)[..., None]
    if mode != "F":
        wanted = "L" if mode in ("1", "L", "LA") else "RGB"
        wanted += "A" if image.has_transparency_data else ""
        image = image if mode == wanted else image.convert(wanted)
        if at_least and (factor := min(image.size) // (2 * at_least)) > 1:
            image = image.reduce(factor)
    width, height = image.size
    dtype = np.float32 if mode == "F" else np.uint8
    return np.frombuffer(image.tobytes(), dtype).reshape(height, width, -1)
