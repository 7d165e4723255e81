"""The one picture reader, for training and inference."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

MAX_PIXELS = 64_000_000
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm"}
)

PictureSource = str | os.PathLike[str] | Image.Image


class UnreadablePictureError(ValueError):
    """A file that cannot be used as a picture. The message names it."""


def is_picture_name(name: str | os.PathLike[str]) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def read_picture(source: PictureSource, at_least: int | None = None) -> NDArray[Any]:
    """The upright picture as H×W×C: grey or RGB, then alpha if it has any.

    The type is uint8, uint16 or float32. A large picture may be reduced, and a JPEG decoded only in
    part, as long as `at_least` pixels a side remain.
    """
    try:
        with (
            nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as image
        ):
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise ValueError(f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels")
            ours = image is not source  # the caller's image must stay as it is
            if ours and at_least and min(width, height) >= 2 * at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            # Looking for an orientation takes as long as decoding a small picture.
            if image.info and ours:
                ImageOps.exif_transpose(image, in_place=True)
            elif image.info:
                return _to_array(ImageOps.exif_transpose(image), at_least)
            return _to_array(image, at_least)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadablePictureError(f"Cannot read the picture {source}: {error}") from error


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
