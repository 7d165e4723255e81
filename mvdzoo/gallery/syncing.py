"""Bringing a gallery in line with an input, by encoding only what it does not hold yet."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.gallery.codes import Code, stored_codes, with_whole
from mvdzoo.gallery.contents import Change, Contents
from mvdzoo.gallery.items import WHOLE, Item, StoredView
from mvdzoo.gallery.matching import Match, Matching
from mvdzoo.gallery.processes import Processes, piece_of, without_unreadable
from mvdzoo.model import MultiViewDisentangler

_PIECE_SECONDS = 1.0
_FIRST_PIECE, _LARGEST_PIECE = 8, 256  # items for each process: the latter fills a GPU's batch
_MOST_TWINS = 8  # to look at: one placeholder picture may stand in thousands of items


class Counts(NamedTuple):
    added: int = 0
    replaced: int = 0
    moved: int = 0
    unchanged: int = 0
    skipped: int = 0  # no view of theirs can be read
    gone: int = 0  # from the source


class Update:
    def __init__(
        self, matching: Matching, inputs: Inputs, processes: Processes, code: Code, skip: bool
    ) -> None:
        self.matching, self.inputs, self.processes = matching, inputs, processes
        self.contents: Contents = matching.contents
        self.code, self.skip = code, skip
        self.due = [match for match in matching.matches if not _is_unchanged(match, skip)]
        self.counts = Counter(unchanged=len(inputs) - len(self.due))

    def pieces(self) -> Iterator[list[tuple[Match, Sequence[StoredView]]]]:
        """Due items with their codes, about a second's work at a time."""
        start, size = 0, _FIRST_PIECE
        while matches := self.due[start : start + size * self.processes.count]:
            began = time.monotonic()
            for match in matches:
                match.read_digests()
            with self.contents.held():
                codes = {match.row: self._stored_codes(match) for match in matches}
            lacking = [match for match in matches if codes[match.row] is None]
            for view, group in groupby(lacking, lambda match: match.view):
                codes |= self._encode([match.row for match in group], view)
            yield [(match, codes[match.row] or ()) for match in matches]
            start += len(matches)
            if lacking:  # the pace of items that only moved says nothing of the next ones'
                pace = len(lacking) / self.processes.count / max(time.monotonic() - began, 1e-3)
                size = int(max(1, min(pace * _PIECE_SECONDS, 2 * size, _LARGEST_PIECE)))

    def apply(self, encoded: Iterable[tuple[Match, Sequence[StoredView]]]) -> None:
        """Call it under `held`."""
        changes: dict[str | int, Change] = {}
        for match, codes in encoded:
            if not codes:
                self.counts["skipped"] += 1
                continue
            new, old = match.new, match.old
            self.counts[_outcome(match)] += 1
            given = {x.name: x for x in _only(match.views, {view.name for view in codes})}
            views = [given.get(x.name, x)._replace(kind=x.kind, code=x.code) for x in codes]
            item = new._replace(views=tuple(views))
            if old is None:
                changes[match.row] = Change(item, new.id if self.matching.has_given_ids else None)
            elif match.is_part:  # several pictures may each bring a part of one item
                earlier = changes[old.id].item if old.id in changes else self._whole(old)
                changes[old.id] = Change(self._merged(earlier, item), old.id)
            else:
                # An id stays while its item does, and follows a file that moves.
                stays = old.key in (None, new.key) or not old.paths or old.paths & new.paths
                key = new.key if old.key is not None or not old.paths else None
                item = item._replace(id=old.id if stays else new.id, key=key)
                changes[old.id] = Change(item, old.id)
        twins = self.contents.apply(list(changes.values()))
        self.counts.update(added=-twins, unchanged=twins)

    def _whole(self, old: Item) -> Item:
        return self.contents.get([old.id], codes=True).get(old.id, old._replace(views=()))

    def _merged(self, old: Item, part: Item) -> Item:
        views = list({view.name: view for view in (*old.given, *part.given)}.values())
        if len(views) == len(part.given):
            codes = list(part.views)
        elif part.digests and part.digests <= old.digests:
            codes = [view for view in old.views if view.name == WHOLE] + views
        else:
            codes = with_whole([x for x in part.views if x.name == WHOLE] + views, self.code)
        columns = {**old.columns, **part.columns} if part.key is None else old.columns
        return old._replace(views=tuple(codes), columns=columns)

    def _stored_codes(self, match: Match) -> Sequence[StoredView] | None:
        """The codes of the same content, if the gallery has them."""
        if not match.new.digests:
            return None
        content = {(view.name, view.digest) for view in match.views}
        ids, digest = [match.old.id] if match.old else [], min(match.new.digests)
        for store in (self.contents.saved, self.contents.draft):
            ids += store.ids_with(digest, _MOST_TWINS)
        found = self.contents.get(ids, codes=True).values() if ids else ()
        twins = [x for x in found if content == {(view.name, view.digest) for view in x.given}]
        for twin in twins if match.new.key is not None else ():
            self.matching.by_content(match, twin)
        return twins[0].views if twins else None

    def _encode(self, rows: list[int], view: str | None) -> dict[int, Sequence[StoredView]]:
        shares = self.processes.shares(rows)
        pieces = [piece_of(self.inputs, share, view) for share in shares]
        found = self.processes.map(partial(_encode_piece, self.code, self.skip), pieces)
        return {
            row: codes.get(row, ())
            for share, codes in zip(shares, found, strict=True)
            for row in share
        }


def _encode_piece(
    code: Code, skip: bool, model: MultiViewDisentangler, piece: MultiViewDataset
) -> dict[int, list[StoredView]]:
    piece = without_unreadable(piece, model.config) if skip else piece
    found = stored_codes(model, Inputs(piece, model.config), code)
    return dict(zip(map(int, piece.ids), found, strict=True))


def _only(views: Sequence[StoredView], readable: Collection[str]) -> list[StoredView]:
    """The stamps of the others join theirs, so that a file is not tried again until it changes."""
    others = "".join(f", not {view.stamp}" for view in views if view.name not in readable)
    return [x._replace(stamp=x.stamp and x.stamp + others) for x in views if x.name in readable]


def _is_unchanged(match: Match, skip: bool) -> bool:
    new, old = match.new, match.old
    if old is None or not all(view.stamp for view in new.views):
        return match.is_copy
    views = _only(match.views, {view.name for view in old.given}) if skip else match.views
    ours = {(view.name, view.path, view.stamp) for view in views or match.views}
    theirs = {(view.name, view.path, view.stamp) for view in old.given}
    if match.is_part:
        has_no_new_cell = new.key is not None or new.columns.items() <= old.columns.items()
        return ours <= theirs and has_no_new_cell
    is_at_home = new.source == old.source and old.key in (None, new.key)
    return ours == theirs and is_at_home and new.columns == old.columns


def _outcome(match: Match) -> str:
    new, old = match.new, match.old
    if old is None:
        return "added"
    is_same = new.digests <= old.digests if match.is_part else new.digests == old.digests
    if not (new.digests and is_same):
        return "replaced"
    if not match.is_part and new.paths != old.paths:
        return "moved"
    return "unchanged" if match.is_part or new.columns == old.columns else "replaced"
