"""The one picture reader, for training and inference."""

import io
import logging
import os
import re
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

MAX_PIXELS = 64_000_000
MAX_PHOTO_PIXELS = 210_000_000  # a phone's "200 megapixels" are up to 16384×12288
SMALL_FILE_BYTES = 8192  # below this, Python and not the decoder takes the time
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".jpe", ".mpo"}
)

PictureSource = str | os.PathLike[str] | bytes | Image.Image
PICTURE_TYPES = (str, os.PathLike, bytes, Image.Image)

_ENDINGS = tuple(SUFFIXES)
_PHOTO_FORMATS = ("JPEG", "MPO", "HEIF")
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_OTHER_BYTE = {
    ";16B": ";16L",
    ";16L": ";16B",
    ";16N": ";16B" if sys.byteorder == "little" else ";16L",
}
_THUMBNAIL_OR_MASK = 0b101  # bits of a TIFF page's NewSubfileType
# A HEIC is decoded whole, at about 7 bytes a pixel. So larger ones take turns.
_MOST_HEIC_PIXELS_PER_THREAD = 25_000_000
_pillow_limit, _huge_heic = threading.Lock(), threading.Lock()

logger = logging.getLogger("mvdzoo")


class UnreadablePictureError(ValueError):
    """A file that cannot be used as a picture. The message names it."""

    source: Any = None  # as it was given


def is_picture_name(name: str | os.PathLike[str]) -> bool:
    return os.fspath(name).lower().endswith(_ENDINGS)


def map_pictures(work: Callable[[Any], Any], entries: Sequence[Any]) -> list[Any]:
    """`work` on each entry, in threads where the files are large enough to gain by it."""
    first = entries[0] if len(entries) > 1 else None
    is_file = isinstance(first, str | os.PathLike) and os.path.isfile(first)
    if not is_file or os.path.getsize(entries[0]) < SMALL_FILE_BYTES:
        return [work(entry) for entry in entries]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, entries))


def read_picture(source: PictureSource, at_least: int | None = None) -> NDArray[Any]:
    """The upright picture as H×W×C: grey or sRGB, then alpha if it has any.

    The type is uint8, uint16 or float32. A large picture may be reduced, and a JPEG decoded only in
    part, as long as `at_least` pixels a side remain.
    """
    name = f"of {len(source):,} bytes" if isinstance(source, bytes) else source
    try:
        if isinstance(source, Image.Image):  # the caller's, which must stay as it is
            _within_limit(source).load()
            return _to_array(_upright(source.copy()) if source.info else source, at_least)
        if isinstance(source, bytes):
            stream: IO[bytes] = io.BytesIO(source)
            return _decode(_open(stream, source[:SMALL_FILE_BYTES]), stream, name, at_least)
        with io.FileIO(source) as file:
            start = file.read(SMALL_FILE_BYTES)
            # Pillow's many small reads and seeks are quicker in memory.
            stream = io.BufferedReader(file) if file.read(1) else io.BytesIO(start)
            return _decode(_open(stream, start), stream, name, at_least)
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        Image.DecompressionBombError,
    ) as error:
        why = "its format is not known" if isinstance(error, UnidentifiedImageError) else error
        fault = UnreadablePictureError(f"Cannot read the picture {name}: {why}")
        fault.source = source
        raise fault from error


def _open(stream: IO[bytes], start: bytes) -> Image.Image:
    """By what the file holds: an iPhone's photo is often named .jpg."""
    if start[4:8] == b"ftyp" and b"avif" not in start[:40] and start[8:12] != b"avis":
        try:
            from pillow_heif import HeifImageFile
        except ImportError as error:  # some remove it, for its licence
            raise ValueError("it is HEIC, and pillow-heif is not installed") from error
        stream.seek(0)
        return HeifImageFile(stream)  # type: ignore[no-untyped-call]
    if len(start) < SMALL_FILE_BYTES or not start.startswith(b"\xff\xd8"):
        return Image.open(stream)
    # Pillow's own limit is below a phone's JPEG. It is global, so it is lifted only for the header.
    with _pillow_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(stream)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _decode(image: Any, stream: IO[bytes], path: Any, at_least: int | None) -> NDArray[Any]:
    _within_limit(image)
    if image.format == "TIFF":
        _require_one_page(image)
    elif image.format in _ANIMATED_FORMATS and image.is_animated:
        _tell_once(f"The picture {path} is animated. Only its first frame is read.")
    if at_least and min(image.size) >= 2 * at_least:
        image.draft(None, (at_least, at_least))
    if (
        image.format in ("PNG", "TIFF")
        and image.mode in ("RGB", "RGBA")
        and image.tile
        and ";16" in _raw_mode(image.tile[0])
    ):
        return _deep_colour(image, stream, at_least)
    is_huge = image.format == "HEIF" and image.width * image.height > _MOST_HEIC_PIXELS_PER_THREAD
    with _huge_heic if is_huge else nullcontext():
        return _to_array(_upright(image), at_least)


def _deep_colour(image: Any, stream: IO[bytes], at_least: int | None) -> NDArray[np.uint16]:
    """Pillow keeps the top byte of 16-bit colour. Told the other byte order, it keeps the other."""
    raw_mode, is_planar = _raw_mode(image.tile[0]), getattr(image, "tag_v2", {}).get(284) == 2
    upright = _upright(image)
    high = _to_array(upright, None, in_srgb=False)
    if np.quantile(high[::3, ::3, :3], 0.98) >= 64:  # then a network sees no more than these
        return _to_array(upright, at_least).astype(np.uint16) * np.uint16(257)
    if is_planar or raw_mode[:-4] not in ("RGB", "RGBA", "RGBX"):
        raise ValueError("Pillow would lose its low bits. Save it as plain 16-bit grey or RGB")
    other: Any = Image.open(stream)
    swapped = raw_mode[:-4] + _OTHER_BYTE[raw_mode[-4:]]
    other.tile = [
        tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
        for tile in other.tile
    ]
    low = _to_array(_upright(other), None, in_srgb=False)
    return np.asarray(high.astype(np.uint16) << 8 | low, np.uint16)


def _raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _within_limit(image: Image.Image) -> Image.Image:
    width, height = image.size
    limit = MAX_PHOTO_PIXELS if image.format in _PHOTO_FORMATS else MAX_PIXELS
    if width * height > limit:
        raise ValueError(f"{width}×{height} is past the limit of {limit:,} pixels")
    return image


def _require_one_page(image: Any) -> None:
    # ImageJ lists only the first page of a large stack, and counts them in its description.
    counted = re.match(r"(?s)ImageJ=.*\nimages=(\d+)", str(image.tag_v2.get(270)))
    kinds = [image.tag_v2.get(254, 0) for _ in ImageSequence.Iterator(image)]
    pages = int(counted[1]) if counted else 1 + sum(not k & _THUMBNAIL_OR_MASK for k in kinds[1:])
    if pages > 1:
        raise ValueError(
            f"it has {pages} pages, which may be items, views or slices. Save each as a file"
        )
    image.seek(0)


@lru_cache(maxsize=1024)
def _tell_once(note: str) -> None:
    logger.warning(note)


def _upright(image: Image.Image) -> Image.Image:
    """Turns it in place."""
    image.load()  # which turns a TIFF or HEIC
    if image.info:  # looking for an orientation takes as long as decoding a small picture
        # Viewers, too, show a picture whose EXIF block is broken. Pillow turns it, and then fails.
        with suppress(SyntaxError, TypeError, ValueError, struct.error):
            ImageOps.exif_transpose(image, in_place=True)
    return image


@lru_cache(maxsize=64)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB itself, or is broken: viewers then show the plain values."""
    srgb, shown = ImageCms.createProfile("sRGB"), "RGBA" if mode == "RGBA" else "RGB"
    try:
        # Without its one-pixel cache, threads can share a transform.
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), srgb, mode, shown, flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    probe = Image.frombytes(mode, (32, 32), np.random.default_rng(0).bytes(4096))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert(shown))
    return transform if np.abs(change).max() > 1 else None


def _to_array(image: Image.Image, at_least: int | None, in_srgb: bool = True) -> NDArray[Any]:
    mode, profile = image.mode, in_srgb and image.info.get("icc_profile")
    if mode.startswith("I"):
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("its values do not fit in 16 unsigned bits")
        return pixels.astype(np.uint16)[..., None]
    if mode != "F":
        wanted = "L" if mode in ("1", "L", "LA") else "RGB"
        wanted += "A" if image.has_transparency_data else ""
        stored = "CMYK" if profile and mode == "CMYK" else wanted
        image = image if mode == stored else image.convert(stored)
        if at_least and (factor := min(image.size) // (2 * at_least)) > 1:
            image = image.reduce(factor)
        if isinstance(profile, bytes) and stored != "LA" and (to := _to_srgb(profile, stored)):
            image = to.apply(image)
        image = image if image.mode == wanted else image.convert(wanted)
    width, height = image.size
    dtype = np.float32 if mode == "F" else np.uint8
    return np.frombuffer(image.tobytes(), dtype).reshape(height, width, -1)
