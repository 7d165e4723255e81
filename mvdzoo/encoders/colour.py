"""The colours of a photo's subject."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.views.pixels import resize

_LEVELS = (3, 11, 11)  # of lightness, red against green, and yellow against blue
DIM = _LEVELS[0] * _LEVELS[1] * _LEVELS[2]
_SIDE = 32
_CENTRE_SPREAD = 0.2  # of the picture's side
_SAME_COLOUR = 0.08  # a distance in RGB


def subject_colours(pictures: Tensor) -> Tensor:
    """Square roots of a soft histogram, which have unit length.

    Its bins are coarse in lightness, which the light changes, and fine in hue.
    """
    small = resize(pictures, _SIDE)
    light, first, second = (
        (1 - (values[..., None] * (count - 1) - _range(count, values)).abs()).relu()
        for values, count in zip(_opponents(small.flatten(2)), _LEVELS, strict=True)
    )
    weighted = light * _subject(small)[..., None]
    counts = (weighted[..., None] * first[..., None, :]).flatten(2).transpose(1, 2) @ second
    return F.normalize((counts.flatten(1) + 1e-12).sqrt())


def _range(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)  # a copy would wait for a GPU


def _opponents(pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Lightness, and two colour contrasts relative to it. All are in 0..1."""
    (red, green, blue), light = pixels.unbind(1), pixels.mean(1)
    gain = 2.25 / (light + 0.25)
    return light, (gain * (red - green)).sigmoid(), (gain * ((red + green) / 2 - blue)).sigmoid()


def _subject(small: Tensor) -> Tensor:
    """A weight per pixel: high near the centre, and low for the colours of the border."""
    sides = small[:, :, 0], small[:, :, -1], small[..., 0], small[..., -1]
    border, pixels = torch.cat(sides, 2)[..., ::2], small.flatten(2).transpose(1, 2)
    distances = pixels.square().sum(2, True) + border.square().sum(1, True) - 2 * pixels @ border
    like_border = (distances / (-2 * _SAME_COLOUR**2)).exp().mean(2)
    offsets = (_range(_SIDE, small) + 0.5) / _SIDE - 0.5
    bell = (offsets.square() / (-2 * _CENTRE_SPREAD**2)).exp()
    return (bell[:, None] * bell).flatten() * ((1 - like_border) ** 4 + 0.01)
