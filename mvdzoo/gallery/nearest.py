"""The items of one store that are nearest to some codes. Every similarity is exact."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import top_k
from mvdzoo.gallery import graphs
from mvdzoo.gallery.items import unpack
from mvdzoo.gallery.store import Filter, Store

_BLOCK_ROWS = 8192  # read and compared at once: 62 MB for `photos`
_MARGIN = 2.25  # standard errors of a sketch: over 99% of a photo's ten best lie within it
_CANDIDATES, _CANDIDATES_PER_HIT = 500, 5  # the most to read for a query, in about 5 ms
_GUIDES = 10  # hits that steer a second look: 50 do no better
_FEW = 2000  # codes that a filter leaves: reading so many is quicker than walking the graphs


class Hit(NamedTuple):
    similarity: float
    id: str


class _Block(NamedTuple):
    rows: NDArray[np.int64]
    ids: list[str]  # of each row
    codes: Tensor
    most: int  # rows of one item

    @classmethod
    def of(cls, found: list[tuple[int, str, bytes]]) -> "_Block":
        rows, ids, codes = zip(*found, strict=True)
        return cls(np.array(rows), list(ids), unpack(codes), max(Counter(ids).values()))

    def only(self, kept: Iterable[bool]) -> "_Block":
        places = np.flatnonzero(np.fromiter(kept, bool))
        ids = [self.ids[place] for place in places]
        return _Block(self.rows[places], ids, self.codes[torch.from_numpy(places)], self.most)

    def hits(self, queries: Tensor, top: int) -> Iterator[list[Hit]]:
        # The best codes may all be of a few items, so enough are taken to hold `top` items.
        values, places = top_k(queries, self.codes, min(top * self.most, len(self.ids)))
        for row in zip(values.tolist(), places.tolist(), strict=True):
            yield [Hit(value, self.ids[place]) for value, place in zip(*row, strict=True)]


def best_of(hits: Iterable[Hit], top: int) -> list[Hit]:
    """Best first, and each item once."""
    best: dict[str, Hit] = {}
    for hit in sorted(hits, key=lambda hit: -hit.similarity):
        best.setdefault(hit.id, hit)
    return list(best.values())[:top]


class Searcher:
    """Of one kind of code. It keeps the graphs, and the codes outside them, between searches."""

    def __init__(self, store: Store, kind: str) -> None:
        self.store, self.kind, self.graphs = store, kind, graphs.Graphs(store, kind)
        self._blocks: list[_Block] = []
        self._state: tuple[str, int] | None = None

    def nearest(self, queries: Tensor, top: int, allowed: Filter, exact: bool) -> list[list[Hit]]:
        """Call it in a transaction."""
        self.graphs.refresh()
        indexed = self.graphs.last_row
        if indexed and (exact or self._leaves_few(allowed)):
            return _scan(self._read(allowed, 0), queries, top, allowed)
        found = _scan(self._loose(allowed), queries, top, allowed)
        unsettled = []
        for place, query in enumerate(queries if indexed else ()):
            if hits := self._through_graphs(query, top, allowed):
                found[place] = best_of(found[place] + hits, top)
            else:
                unsettled.append(place)
        if unsettled:
            scanned = _scan(self._read(allowed, 0), queries[unsettled], top, allowed)
            for place, hits in zip(unsettled, scanned, strict=True):
                found[place] = hits
        return found

    def _leaves_few(self, allowed: Filter) -> bool:
        return (
            bool(allowed.where) and len(self.store.rows(self.kind, allowed.where, 0, _FEW)) < _FEW
        )

    def _through_graphs(self, query: Tensor, top: int, allowed: Filter) -> list[Hit]:
        """None at all if the graphs do not lead to `top` items."""
        most = _CANDIDATES + _CANDIDATES_PER_HIT * top
        if not (found := self._candidates(query, top, allowed, _MARGIN, most)):
            return []
        block = _Block.of(found)
        if len(found) >= most:
            # Sketches barely tell items apart for a query that is far from all, as words are.
            # The best so far show where to look: at 100,000 codes, recall 0.98 in place of 0.91.
            best = block.codes[top_k(query[None], block.codes, _GUIDES)[1][0]]
            guide = query + F.normalize(best.mean(0) - self.graphs.centre(), dim=0) / 2
            more = self._candidates(guide, top, allowed, math.inf, 2 * most)
            block = _Block.of(sorted({*found, *more}))
        return next(block.hits(query[None], top))

    def _candidates(
        self, query: Tensor, top: int, allowed: Filter, margin: float, most: int
    ) -> list[tuple[int, str, bytes]]:
        """The codes whose sketches are within `margin` of the `top` best items'."""
        found, distance_of, limit = [], dict[str, float](), None
        for apart in self.graphs.nearest_first(query):
            within = [row for row, x in apart.items() if limit is None or x <= limit]
            found += (read := self.store.codes(within, allowed))
            for row, name, _ in read:
                distance_of[name] = min(apart[row], distance_of.get(name, math.inf))
            if limit is None and len(distance_of) >= top:
                limit = sorted(distance_of.values())[top - 1] + margin
            if limit is not None and (max(apart.values()) > limit or len(found) >= most):
                break
        return [] if limit is None else found

    def _loose(self, allowed: Filter) -> Iterable[_Block]:
        """The codes that no graph covers."""
        indexed = self.graphs.last_row
        if self._state != (state := (self.store["epoch"], indexed)):
            self._state, self._blocks = state, []
        last = int(self._blocks[-1].rows[-1]) if self._blocks else indexed
        if self.store.rows(self.kind, {}, last, 1):
            if self.store.path and self.graphs.numbers_after(indexed) > 2 * graphs.EXACT_NUMBERS:
                return self._read(allowed, indexed)  # their graphs are still being built
            self._blocks = [block for block in self._blocks if len(block.rows) == _BLOCK_ROWS]
            last = int(self._blocks[-1].rows[-1]) if self._blocks else indexed
            self._blocks += self._read(Filter(), last)
        if not allowed.where:
            return self._blocks
        rows = np.array(self.store.rows(self.kind, allowed.where, indexed), np.int64)
        return (block.only(np.isin(block.rows, rows)) for block in self._blocks)

    def _read(self, allowed: Filter, after: int) -> Iterator[_Block]:
        rows = self.store.rows(self.kind, allowed.where, after)
        for start in range(0, len(rows), _BLOCK_ROWS):
            yield _Block.of(self.store.codes(rows[start : start + _BLOCK_ROWS], Filter()))


def _scan(blocks: Iterable[_Block], queries: Tensor, top: int, allowed: Filter) -> list[list[Hit]]:
    found: list[list[Hit]] = [[] for _ in range(len(queries))]
    for block in blocks:
        if allowed.without and any(name in allowed.without for name in block.ids):
            block = block.only(name not in allowed.without for name in block.ids)
        if block.ids:
            pairs = zip(found, block.hits(queries, top), strict=True)
            found = [best_of(earlier + hits, top) for earlier, hits in pairs]
    return found
