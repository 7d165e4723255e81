"""Bringing a digit or garment, as people draw, scan or photograph it, into the training frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.views.pixels import resize, to_bytes, to_floats

_BLACK = 24  # of 255: a row no brighter than this is empty
_BRIGHT = 128  # of 255: a subject has a pixel past mid-grey
_FEW_PICTURES = 32  # up to here NumPy is quicker than torch
_OFF_CENTRE = 3.5  # pixels
_WORKING_SIDE = 640  # larger pictures are reduced first, which bounds the time for each
_SUPERSAMPLING = 3  # so that strokes thicken by a third of a pixel
_SMALLEST_PHOTO = 64  # pixels: a smaller picture has no room for a table or lines

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Frame:
    """How a view's training pictures are framed: one light subject on a black background."""

    extent: int  # the subject's longer side, in pixels
    by_mass: bool = False  # centred on its centre of mass, not on its bounding box
    min_ink: float = 0.0  # strokes are thickened until the mean brightness reaches this


def in_frame(pictures: Tensor, frame: Frame) -> Tensor:
    """Which uint8 N×1×S×S pictures already look like the training pictures."""
    size = pictures.shape[-1]
    # On a few pictures the calls take all the time, and NumPy's cost a fraction of torch's.
    xp: Any = np if pictures.is_cpu and len(pictures) <= _FEW_PICTURES else torch
    most, least = (np.maximum.reduce, np.minimum.reduce) if xp is np else (xp.amax, xp.amin)
    grey = xp.asarray(pictures)[:, 0]
    profiles = xp.concatenate([most(grey, 1), most(grey, 2)], 1).reshape(-1, 2, size)
    inked, places = profiles > _BLACK, xp.arange(size, dtype=xp.int16, device=grey.device)
    before, after = (size - most(inked * ramp, 2) for ramp in (size - places, places + 1))
    extent = size - least(before + after, 1)
    centred = most(abs(before - after), 1) <= 2 * _OFF_CENTRE
    if frame.by_mass and len(doubtful := xp.where(~centred)[0]):
        # Only the few whose box is far off need the dearer test of their mass.
        ink = grey[doubtful]
        mass = xp.stack([ink.sum(1), ink.sum(2)], 1)
        off_centre = abs((mass * places).sum(2) / mass.sum(2) - size / 2)
        centred[doubtful] = most(off_centre, 1) <= _OFF_CENTRE
    sized = (extent >= frame.extent * 0.75) & (extent <= frame.extent + 3)
    dark_background = (_border(grey, xp) <= _BLACK).sum(1) >= size // 4
    return torch.as_tensor(sized & dark_background & centred & (most(profiles[:, 0], 1) >= _BRIGHT))


def bring_into_frame(pictures: Tensor, frame: Frame, size: int) -> Tensor:
    """uint8 N×1×H×W pictures as light subjects on black, scaled and centred at `size`."""
    device, pictures = pictures.device, pictures.cpu()
    height, width = pictures.shape[2:]
    framed = pictures.new_empty(len(pictures), 1, size, size)
    rest = torch.arange(len(pictures))
    if height == width >= size:
        framed = resize(pictures, size).clone()
        rest = rest[~_is_clean(framed, frame)]
        if len(rest):
            framed[rest] = 255 - framed[rest]
            rest = rest[~_is_clean(framed[rest], frame)]
    for row in rest.tolist():
        framed[row] = _frame_one(pictures[row, None], frame, size)[0]
    return framed.to(device)


def _frame_one(picture: Tensor, frame: Frame, size: int) -> Tensor:
    if max(picture.shape) > _WORKING_SIDE:
        picture = _scale_to(picture, _WORKING_SIDE)
    grey = to_floats(picture)[0, 0]
    ink = _ink(grey)
    box = _subject_box(ink)
    if frame.min_ink and min(grey.shape) >= _SMALLEST_PHOTO and not _stands_alone(grey, ink, box):
        ink, box = _past_the_clutter(grey, ink, box)
    if not ink.any():
        return torch.zeros(1, 1, size, size, dtype=torch.uint8)
    subject = ink[box][None, None]
    if frame.min_ink and max(subject.shape) < 0.8 * frame.extent:
        # Enlarged strokes are wide and soft, so their edges are made steep again.
        subject = _scale_to(subject, frame.extent)
        subject = ((subject / subject.max() - 0.2) / 0.6).clamp_(0, 1)
    elif frame.min_ink:
        subject = _thicken(subject, frame, size)
    subject = _scale_to(subject, frame.extent)
    return to_bytes(_centre(subject[0, 0] / subject.max(), frame, size))[None, None]


def _is_clean(pictures: Tensor, frame: Frame) -> Tensor:
    """Where plain scaling was enough: in frame, on true black, with full and thick strokes."""
    pixels = pictures.flatten(1)
    clean = (pixels.amax(1) >= 200) & (pixels.float().mean(1) >= 127 * frame.min_ink)
    clean &= (_border(pictures[:, 0]) <= 2).sum(1) >= 14
    return clean & in_frame(pictures, frame) if clean.any() else clean


def _border(grey: Any, xp: Any = torch) -> Any:
    return xp.concatenate([grey[..., 0, :], grey[..., -1, :], grey[..., 0], grey[..., -1]], -1)


def _scale_to(picture: Tensor, longer_side: int) -> Tensor:
    height, width = picture.shape[2:]
    scale = longer_side / max(height, width)
    return resize(picture, (max(1, round(height * scale)), max(1, round(width * scale))))


def _ink(grey: Tensor) -> Tensor:
    """How far each pixel is from the background, in 0..1, be the subject darker or lighter."""
    background, noise = _background(grey)
    difference = grey - background
    if difference.pow(3).sum() < 0:
        difference = -difference
    ink = (difference - noise).clamp_(min=0)
    return ink / ink.max().clamp_min(1e-6)


def _background(grey: Tensor) -> tuple[Tensor, Tensor]:
    """Its brightness and noise. It is a plane through the border, as light is uneven."""
    rows, columns = (torch.linspace(-1, 1, side) for side in grey.shape)
    basis = torch.stack([torch.ones_like(grey), *torch.meshgrid(rows, columns, indexing="ij")])
    samples, places = _border(grey), _border(basis).T
    misfit = (samples - samples.median()).abs()
    plane = torch.zeros(3)
    for _ in range(3):
        # The subject may touch the border, so only the better half of it counts.
        kept = misfit <= misfit.median() + 1e-3
        near = places[kept]
        ridge = torch.diag(torch.tensor([0.0, 1e-3, 1e-3]))
        plane = torch.linalg.solve(near.T @ near + ridge, near.T @ samples[kept])
        misfit = (samples - places @ plane).abs()
    return torch.tensordot(plane, basis, 1), 5 * misfit.median()


def _subject_box(ink: Tensor) -> Box:
    """The box around the ink, leaving out specks and faint shadows."""
    inked = ink.numpy() > 0.12
    if not inked.any():
        return slice(0, len(ink)), slice(0, len(ink.T))
    from scipy import ndimage  # slow to import, and pictures in frame never get here

    labels = ndimage.label(inked, structure=[[1] * 3] * 3)[0]
    marks = labels[inked]
    mass = np.bincount(marks, ink.numpy()[inked] ** 2)
    inked[inked] = (mass >= 0.05 * mass.max())[marks]
    return _box_of(inked)


def _box_of(mask: Any) -> Box:
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _stands_alone(grey: Tensor, ink: Tensor, box: Box) -> bool:
    """Whether the subject is dark, and its box holds no sheet, lines or shadow beside it."""
    pixels, subject = grey.numpy()[box], ink.numpy()[box]
    if not (subject > 0.7).any():
        return False
    strong = subject[_box_of(subject > 0.7)]
    return pixels.flat[subject.argmax()] < 0.8 * pixels.max() and all(
        0 < span.start < span.stop < side and inner > 0.75 * (span.stop - span.start)
        for span, side, inner in zip(box, grey.shape, strong.shape, strict=True)
    )


def _past_the_clutter(grey: Tensor, ink: Tensor, box: Box) -> tuple[Tensor, Box]:
    """The handwriting in a photo of paper, where a plain background did not explain it."""
    from mvdzoo.views.handwriting import handwriting, is_close_up

    step = 1 + min(ink.shape) // 200
    if is_close_up(ink.numpy()[::step, ::step]) or (found := handwriting(grey.numpy())) is None:
        return ink, box
    writing = torch.from_numpy(found)
    own = _subject_box(writing)
    same_size = max(ink[box].shape) <= 1.25 * max(ink[own].shape)
    agree = same_size and F.cosine_similarity(writing[box].flatten(), ink[box].flatten(), 0) > 0.85
    return (ink, box) if agree else (writing, own)


def _thicken(subject: Tensor, frame: Frame, size: int) -> Tensor:
    """A pen on a page is far thinner, for the figure's size, than the training strokes."""
    side = frame.extent * _SUPERSAMPLING
    subject = _scale_to(subject, side)
    subject = subject / subject.max()
    for _ in range(_SUPERSAMPLING):
        ink = subject.sum() / max(subject.shape) ** 2 * (frame.extent / size) ** 2
        # A narrow figure such as a 1 has less ink at the same stroke width.
        if ink >= frame.min_ink * min(1, 0.3 + min(subject.shape[2:]) / max(subject.shape)):
            break
        subject = F.max_pool2d(F.pad(subject, (2, 2, 2, 2)), 3, 1)
    return subject


def _centre(subject: Tensor, frame: Frame, size: int) -> Tensor:
    corner = []
    for axis, side in enumerate(subject.shape):
        weights = subject.sum(1 - axis) if frame.by_mass else torch.ones(side)
        middle = float(weights @ torch.arange(side).float() / weights.sum())
        corner.append(min(max(round(size / 2 - middle - 0.01), 0), size - side))
    (top, left), (height, width) = corner, subject.shape
    return F.pad(subject, (left, size - width - left, top, size - height - top))
