"""Picture tensors as PIL images."""

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.files import PathLike, atomic_path
from mvdzoo.views.pixels import to_bytes


def to_image(picture: Tensor) -> Image.Image:
    """A C×H×W picture in 0..1."""
    return Image.fromarray(to_bytes(picture).permute(1, 2, 0).squeeze(2).cpu().numpy())


def grid(rows: list[Tensor], gap: int = 1, least_side: int = 56) -> Image.Image:
    """One row per N×C×H×W batch, with small pictures enlarged."""
    channels, count = max(row.shape[1] for row in rows), max(map(len, rows))
    cells = torch.stack(
        [
            F.pad(row.cpu().expand(-1, channels, -1, -1), (0,) * 7 + (count - len(row),), value=1)
            for row in rows
        ]
    )
    zoom = max(1, least_side // cells.shape[-1])
    cells = cells.repeat_interleave(zoom, -1).repeat_interleave(zoom, -2)
    cells = F.pad(cells.nan_to_num(0.5), (gap,) * 4, value=1)
    return to_image(cells.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2))


def save_image(image: Image.Image, path: PathLike) -> None:
    with atomic_path(path) as scratch:
        image.save(scratch)
