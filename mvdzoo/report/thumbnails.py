"""Small copies of the user's pictures, within one budget of bytes."""

import base64
import io
import math
from functools import partial
from typing import Any, cast

import torch
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.clustering.guided import turns
from mvdzoo.data.dataset import take
from mvdzoo.data.inputs import Inputs
from mvdzoo.report.findings import Findings
from mvdzoo.views.picture import PictureView, raw_picture
from mvdzoo.views.picture_arrays import ARRAY_TYPES
from mvdzoo.views.picture_files import map_pictures

MAX_THUMBNAILS = 8_000
_BUDGET = 20_000_000  # characters of base64
_CHARACTERS_PER_PIXEL = 0.28  # of a busy photo's WebP
_LARGEST_SIDE, _SMALLEST_SIDE = 320, 16
_AT_ONCE = 128


def webp(image: Image.Image, quality: int = 85) -> str:
    """In base64."""
    buffer = io.BytesIO()
    image.save(buffer, "webp", quality=quality, method=2)
    return base64.b64encode(buffer.getvalue()).decode()


def thumbnails(inputs: Inputs, findings: Findings, pictures: Tensor, progress: bool) -> list[str]:
    """One for each entry, or "". `pictures` says which entries are pictures."""
    chosen = _most_wanted_first(findings, pictures)[:MAX_THUMBNAILS]
    made, entries, names = [""] * len(pictures), findings.entries, list(inputs.columns)
    with tqdm(desc="thumbnails", total=len(chosen), delay=1, disable=not progress) as bar:
        for index in entries.view[chosen].unique().tolist():
            view = cast(PictureView, inputs.config.view(names[index]))
            work = partial(_thumbnail, view, _BUDGET // len(chosen))
            for rows in chosen[entries.view[chosen] == index].split(_AT_ONCE):
                raw: Any = take(inputs.columns[names[index]], entries.item[rows].tolist())
                # An array's rows keep their batch axis, so that their layout is not guessed again.
                listed = list(raw[:, None] if isinstance(raw, ARRAY_TYPES) else raw)
                for row, text in zip(rows.tolist(), map_pictures(work, listed), strict=True):
                    made[row] = text
                bar.update(len(rows))
    return made


def _most_wanted_first(findings: Findings, pictures: Tensor) -> Tensor:
    """The best of those to check, then a picture of every item, then their other views."""
    entries, confidence = findings.entries, findings.groups.confidence
    rows = pictures.nonzero()[:, 0]
    owners = entries.item[rows]
    place = turns(owners)
    rank = findings.typical_first().argsort()
    most = MAX_THUMBNAILS // 16
    doubtful = confidence.argsort()[:most]
    doubtful = doubtful[confidence[doubtful] < findings.doubtful_below]
    misfiled = entries.misfiled()[:most]
    involved = torch.cat([doubtful, entries.item[misfiled], entries.rival[misfiled]])
    urgent = (torch.isin(owners, involved) & (place < 3)) | torch.isin(rows, misfiled)
    return rows[((place + 1) * ~urgent * len(rank) + rank[owners]).argsort(stable=True)]


def _thumbnail(view: PictureView, characters: int, entry: Any) -> str:
    """In its own colours and proportions, which the model's prepared value may have lost."""
    side = min(_LARGEST_SIDE, math.isqrt(int(characters / _CHARACTERS_PER_PIXEL)))
    raw = entry if getattr(entry, "ndim", 0) == 4 else raw_picture(entry, at_least=side)
    height, width = raw.shape[2:]
    side = max(_SMALLEST_SIDE, min(side, max(height, width)))
    plain = PictureView(view.name, channels=3, size=side, white_level=view.white_level)
    square = Image.fromarray(plain.prepare(raw, torch.device("cpu"))[0].permute(1, 2, 0).numpy())
    scale = side / max(height, width)
    image = square.resize((math.ceil(width * scale), math.ceil(height * scale)))
    while len(text := webp(image, 60)) > characters and max(image.size) > _SMALLEST_SIDE:
        image.thumbnail((0.85 * max(image.size),) * 2)
    return text
