"""From pictures of any kind to the uint8 tensors that training and inference both use."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.config import ViewConfig
from mvdzoo.data.framing import bring_into_frame, in_frame
from mvdzoo.data.pixels import resize, to_bytes, with_channels

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow
_TWELVE_BITS = 4095


def standardise(pictures: Tensor, view: ViewConfig, size: int) -> Tensor:
    """N×C×H×W pictures as uint8, with the view's channels, at `size`."""
    if pictures.dtype != torch.uint8 or pictures.shape[1] not in (1, view.channels):
        pictures = _flatten_alpha(_to_unit_range(pictures, view), view)
        pictures = _grey(pictures) if view.channels == 1 else pictures
        pictures = to_bytes(pictures)
    if pictures.shape[2:] != (size, size):
        if view.frame:
            pictures = bring_into_frame(pictures, view.frame, size)
        else:
            pictures = resize(pictures, size)
    return with_channels(pictures, view.channels)


def reframe_strays(pictures: Tensor, view: ViewConfig) -> Tensor:
    """Reframe those standardised pictures that are outside the view's frame."""
    if view.frame is None:
        return pictures
    fitting = in_frame(pictures, view.frame)
    if not fitting.all():
        pictures, strays = pictures.clone(), ~fitting
        pictures[strays] = bring_into_frame(pictures[strays], view.frame, pictures.shape[-1])
    return pictures


def _to_unit_range(pictures: Tensor, view: ViewConfig) -> Tensor:
    if pictures.dtype != torch.uint16:
        return pictures / 255 if pictures.dtype == torch.uint8 else pictures
    pictures = pictures.float()
    if view.white_level:
        return (pictures / view.white_level).clamp_(max=1)
    # A view trained on 8 bits has no scale to keep, so each picture's own depth decides.
    peak = pictures.amax((1, 2, 3), keepdim=True)
    return pictures / torch.where(peak > _TWELVE_BITS, 65535, torch.where(peak > 255, 4095, 255))


def _grey(pictures: Tensor) -> Tensor:
    if pictures.shape[1] == 1:
        return pictures
    return (pictures * pictures.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)


def _flatten_alpha(pictures: Tensor, view: ViewConfig) -> Tensor:
    """Lay transparent pictures on white, or on black where the subject would vanish on white."""
    if pictures.shape[1] in (1, 3):
        return pictures
    colour, alpha = pictures[:, :-1], pictures[:, -1:]
    axes = (1, 2, 3)
    lightness = (_grey(colour) * alpha).sum(axes, keepdim=True) / alpha.sum(axes, keepdim=True)
    # Framing undoes either polarity, so there the ground with more contrast is the better one.
    ground = ~(lightness > (0.5 if view.frame else 0.98))
    return colour * alpha + ground * (1 - alpha)


def edge_view(pictures: Tensor) -> Tensor:
    """The 3×3 grey dilation of the pictures, minus the pictures."""
    padded = F.pad(pictures, (1, 1, 1, 1))
    rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
    return rows[..., :-2, :].maximum(rows[..., 1:-1, :]).maximum(rows[..., 2:, :]) - pictures
