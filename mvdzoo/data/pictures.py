"""The one picture reader, for training and inference."""

import os
from contextlib import nullcontext
from pathlib import PurePath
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
    return PurePath(name).suffix.lower() in SUFFIXES


def read_picture(source: PictureSource, at_least: int | None = None) -> NDArray[Any]:
    """The upright picture as H×W×C: grey or RGB, then alpha if it has any.

    The type is uint8, uint16 or float32. A JPEG file is decoded at a reduced size that keeps
    `at_least` pixels a side.
    """
    try:
        with (
            nullcontext(source) if isinstance(source, Image.Image) else Image.open(source) as image
        ):
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"{image.width}×{image.height} is past the limit of {MAX_PIXELS:,} pixels"
                )
            own = image is not source  # the caller's image must stay as it is
            if own and at_least:
                image.draft(None, (at_least, at_least))
            return _to_array(ImageOps.exif_transpose(image, in_place=own) or image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadablePictureError(f"Cannot read the picture {source}: {error}") from error


def _to_array(image: Image.Image) -> NDArray[Any]:
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("its values do not fit in 16 unsigned bits")
        return pixels.astype(np.uint16)[..., None]
    if image.mode != "F":
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        image = image if image.mode == mode else image.convert(mode)
    return np.array(image).reshape(image.height, image.width, -1)
