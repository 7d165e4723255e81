"""Grouping items that have text beside their pictures."""

import logging
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import filled, nearest_neighbours, smooth

if TYPE_CHECKING:
    from mvdzoo.data.batch import Batch

logger = logging.getLogger("mvdzoo")
_NEIGHBOURS, _SAMPLE = 10, 2000  # about a small group; and few enough to search in a second
# Shuffled titles agree with the photos by 0, colour words by 0.1, and real titles by 0.65.
_BY_CHANCE, _IN_FULL = 0.1, 0.6


def joined_points(pictures: Tensor, texts: "Batch", codes: Tensor) -> Tensor:
    """Unit rows in which each text view counts by how far it agrees with the pictures.

    A row of `pictures` is zero if the item has none. What an item lacks is taken from its
    neighbours among the `codes`.
    """
    among, has_pictures = F.normalize(codes), pictures.any(1)
    unseen = 1 - float(has_pictures.float().mean())
    weights, words = [], []
    for view, (vectors, has) in zip(texts.values, texts.pairs(), strict=True):
        if has.sum() > 1:
            words.append(filled(_centred(vectors), has, among))
            both = has & has_pictures
            agreement = _agreement(pictures[both], words[-1][both])
            earned = min(1, (agreement - _BY_CHANCE) / (_IN_FULL - _BY_CHANCE))
            weights.append(max(earned, unseen))
            if not weights[-1]:
                logger.warning(
                    "The text %r does not agree with the pictures, so it does not count.", view
                )
    if not any(weights):
        return among if unseen else pictures
    text = F.normalize(
        torch.stack([w * rows for w, rows in zip(weights, words, strict=True)]).sum(0)
    )
    if not has_pictures.any():
        return text
    seen = filled(_centred(pictures[has_pictures]), has_pictures, among)
    return F.normalize(torch.cat([(1 - unseen) * seen, max(weights) * text], 1))


def _agreement(first: Tensor, second: Tensor) -> float:
    """How much of its own neighbours' likeness each view finds in the other's. The less counts."""
    if len(first) < 4:
        return 0
    views = [_centred(rows[:: 1 + len(rows) // _SAMPLE]) for rows in (first, second)]
    links = [nearest_neighbours(rows, min(_NEIGHBOURS, len(rows) // 4)) for rows in views]
    shares = []
    for rows, own, other in zip(views, links, reversed(links), strict=True):
        best, found = (float((smooth(rows, near) * rows).sum()) for near in (own, other))
        shares.append(found / best if best > 0 else 0)
    return min(shares)


def _centred(rows: Tensor) -> Tensor:
    """Unit rows, but zero where they differ from their mean by rounding alone."""
    return F.normalize(rows - rows.mean(0), eps=1e-2)
