"""Small copies of the user's pictures, within one budget of bytes."""

import base64
import io
import math
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.data.inputs import Inputs
from mvdzoo.report.findings import DOUBTFUL_BELOW, Findings, turns
from mvdzoo.views.picture import PictureView, raw_picture
from mvdzoo.views.picture_arrays import ARRAY_TYPES

MAX_THUMBNAILS = 8_000
_BUDGET = 20_000_000  # characters of base64
_CHARACTERS_PER_PIXEL = 0.28  # of a busy photo's WebP
_LARGEST_SIDE, _SMALLEST_SIDE = 320, 16


def webp(image: Image.Image, quality: int = 85) -> str:
    """In base64."""
    buffer = io.BytesIO()
    image.save(buffer, "webp", quality=quality, method=2)
    return base64.b64encode(buffer.getvalue()).decode()


def thumbnails(inputs: Inputs, findings: Findings, pictures: Tensor, progress: bool) -> list[str]:
    """One for each entry, or "". `pictures` says which entries are pictures."""
    entries, names = findings.entries, list(inputs.columns)
    ranked = _most_wanted_first(findings, pictures)[:MAX_THUMBNAILS]
    chosen = torch.stack([ranked, entries.item[ranked], entries.view[ranked]], 1).tolist()
    made, left = [""] * len(pictures), _BUDGET
    bar = tqdm(chosen, "thumbnails", delay=1, disable=not progress)
    for done, (entry, item, view) in enumerate(bar):
        share = left / (len(chosen) - done)
        side = min(_LARGEST_SIDE, math.isqrt(int(share / _CHARACTERS_PER_PIXEL)))
        image = _picture(inputs, names[view], item, side)
        while len(text := webp(image, 60)) > share and max(image.size) > 1:
            image.thumbnail((0.8 * max(image.size),) * 2)
        made[entry], left = text, left - len(text)
    return made


def _most_wanted_first(findings: Findings, pictures: Tensor) -> Tensor:
    """The best of those to check, then a picture of every item, then their other views."""
    entries, confidence = findings.entries, findings.groups.confidence
    rows = pictures.nonzero()[:, 0]
    owners = entries.item[rows]
    place = turns(owners)
    rank = findings.typical_first().argsort()
    most = MAX_THUMBNAILS // 16
    doubtful = confidence.argsort()[: min(most, int((confidence < DOUBTFUL_BELOW).sum()))]
    misfiled = entries.misfiled()[:most]
    involved = torch.cat([doubtful, entries.item[misfiled], entries.rival[misfiled]])
    urgent = (torch.isin(owners, involved) & (place < 3)) | torch.isin(rows, misfiled)
    return rows[((place + 1) * ~urgent * len(rank) + rank[owners]).argsort(stable=True)]


def _picture(inputs: Inputs, view: str, item: int, side: int) -> Image.Image:
    """In its own colours and proportions, which the model's prepared value may have lost."""
    column: Any = inputs.columns[view]
    is_array = isinstance(column, ARRAY_TYPES)
    raw = column[item : item + 1] if is_array else raw_picture(column[item], at_least=side)
    height, width = raw.shape[2:]
    side = max(_SMALLEST_SIDE, min(side, max(height, width)))
    white_level = getattr(inputs.config.view(view), "white_level", None)
    plain = PictureView(view, channels=3, size=side, white_level=white_level)
    square = Image.fromarray(plain.prepare(raw, torch.device("cpu"))[0].permute(1, 2, 0).numpy())
    scale = side / max(height, width)
    return square.resize((math.ceil(width * scale), math.ceil(height * scale)))
