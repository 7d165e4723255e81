"""Finding the view that is filed under the wrong item."""

from collections.abc import Mapping
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import most_similar

if TYPE_CHECKING:
    from mvdzoo.data.batch import Batch

_PRIOR_ITEMS = 4  # a rare view's own mean would take out what identifies its few items


class Suspicion(NamedTuple):
    """For each item that has the view."""

    margin: Tensor  # above 0, another item fits it better than its own; 0 with nothing to compare
    rival: Tensor  # that best other item; -1 if there is none

    def spread(self, has: Tensor) -> "Suspicion":
        """With a row for every item."""
        margin = self.margin.new_full(has.shape, torch.nan).masked_scatter(has, self.margin)
        return Suspicion(margin, self.rival.new_full(has.shape, -1).masked_scatter(has, self.rival))


def item_suspicions(codes: "Batch") -> dict[str, Suspicion]:
    """With a row for every item, and for `codes.text` too. Margins are NaN for a missing view."""
    if codes.text is not None and not codes.present.any():
        codes = codes.text  # the texts are compared with each other
    found = suspicions(codes.values, codes.present)
    spread = {view: found[view].spread(codes.has(view)) for view in codes.values}
    if (text := codes.text) is not None:
        pictures = codes.mean(), codes.present.any(1)
        for view, (rows, has) in zip(text.values, text.pairs(), strict=True):
            spread[view] = _text_suspicion(rows, has, *pictures).spread(has)
    return spread


def suspicions(codes: Mapping[str, Tensor], present: Tensor) -> dict[str, Suspicion]:
    """Each view's codes, of the items `present` [items, views], against items' other views.

    Every back resembles every other back, so each view is centred and never meets its own kind.
    A view whose codes are all zero is noise: it fits no item, and no view fits it.
    """
    is_telling = [bool(rows.any()) for rows in codes.values()]
    found = {
        view: Suspicion(
            rows.new_zeros(len(rows)), rows.new_full((len(rows),), -1, dtype=torch.long)
        )
        for view, rows in codes.items()
    }
    if any(is_telling):
        found |= _compared(dict(compress(codes.items(), is_telling)), present[:, is_telling])
    return found


def _text_suspicion(
    text: Tensor, has_text: Tensor, pictures: Tensor, has_pictures: Tensor
) -> Suspicion:
    """One text view's codes against `pictures`, which have a row for every item.

    A true title often fits a like product as well as its own. So the margin passes 0 only halfway
    to that of an unrelated text, whose centred cosine with its item is about 0.
    """
    owners, candidates = has_text.nonzero()[:, 0], has_pictures.nonzero()[:, 0]
    comparable = has_pictures[owners]
    if len(candidates) < 2 or comparable.sum() < 2:
        return Suspicion(text.new_zeros(len(text)), torch.full_like(owners, -1))
    text, pictures = F.normalize(text - text.mean(0)), F.normalize(pictures)
    pictures = F.normalize(pictures - pictures[candidates].mean(0))
    first, second = candidates[most_similar(text, pictures[candidates], 2)].T
    rival = first.where(first != owners, second)
    best, rivals, own = ((text * pictures[rows]).sum(1) for rows in (first, rival, owners))
    margin = rivals - own - best[comparable].median() / 2
    return Suspicion(margin * comparable, rival.where(comparable, -1))


def _compared(codes: Mapping[str, Tensor], present: Tensor) -> dict[str, Suspicion]:
    units = [F.normalize(rows) for rows in codes.values()]
    overall = torch.cat(units).mean(0)
    total = overall.new_zeros(len(present), len(overall))
    for index, has in enumerate(present.T):
        rows = units[index]
        centre = (rows.sum(0) + _PRIOR_ITEMS * overall) / (len(rows) + _PRIOR_ITEMS)
        units[index] = F.normalize(rows - centre)
        total[has] += units[index]
    counts, found = present.sum(1), {}
    for view, rows, has in zip(codes, units, present.T, strict=True):
        rest, owners = total.clone(), has.nonzero()[:, 0]
        rest[has] -= rows
        rest, comparable = F.normalize(rest), counts > has
        margin, rival = rows.new_zeros(len(rows)), torch.full_like(owners, -1)
        if len(candidates := comparable.nonzero()[:, 0]) > 1 and len(rows):
            first, second = candidates[most_similar(rows, rest[candidates], 2)].T
            rival = first.where(first != owners, second).where(comparable[owners], -1)
            margin = (rows * (rest[rival] - rest[owners])).sum(1) * comparable[owners]
        found[view] = Suspicion(margin, rival)
    return found
