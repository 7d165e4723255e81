"""The approximate index of a large gallery: USearch's HNSW graphs over a bit sketch of each code.

A graph covers a run of the codes of one kind. Only the last grows, so adding rewrites no other.
"""

import hashlib
import secrets
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.gallery.items import unpack
from mvdzoo.gallery.store import Filter, Store

EXACT_NUMBERS = 1 << 25  # up to here all codes fit in 128 MB, and a product with them takes 5 ms
GRAPH_ROWS = 1 << 16  # at most 26 MB for `photos`, which is what one commit may rewrite
LOOSE_ROWS = 1024  # so many may wait outside the graphs, and are searched exactly
_FEWEST_BITS = 1024  # narrow codes lie closer together than their own width in bits can tell
_BUILD_EFFORT = 64  # HNSW's ef: half of USearch's default, since the exact codes decide the order
_BREADTHS = (96, 1024, 8192)  # neighbours from each graph; the first suits most photos
_ROWS_AT_ONCE = 48  # about what a photo's ten best need


class Graphs:
    def __init__(self, store: Store, kind: str) -> None:
        self.store, self.kind = store, kind
        self.last_row = 0
        self._loaded: dict[str, tuple[Any, bytes]] = {}

    def refresh(self) -> None:
        """Load the graphs that are new since the last call."""
        listed = self._listed()
        self._loaded = {t: self._loaded.get(t) or self._load(t) for _, _, t in listed}
        self.last_row = listed[-1][0] if listed else 0

    def nearest_first(self, query: Tensor) -> Iterator[dict[int, float]]:
        """A few rows at a time, with their sketches' distances in standard errors.

        Some of the rows may no longer exist.
        """
        # Leaving out the shared direction, rather than subtracting the mean, also suits text.
        axis = F.normalize(self.centre(), dim=0)
        sketch = _sketch((query - (query @ axis) * axis)[None])[0]
        error, seen = (8 * len(sketch)) ** 0.5 / 2, np.empty(0, np.uint64)
        for breadth in _BREADTHS:
            found = [graph.search(sketch, breadth, threads=1) for graph, _ in self._loaded.values()]
            rows = np.concatenate([matches.keys for matches in found])
            distances = np.concatenate([matches.distances for matches in found])
            reach = min((m.distances[-1] for m in found if len(m) == breadth), default=np.inf)
            (fresh,) = ((distances <= reach) & ~np.isin(rows, seen)).nonzero()
            fresh = fresh[distances[fresh].argsort(kind="stable")]
            for start in range(0, len(fresh), _ROWS_AT_ONCE):
                some = fresh[start : start + _ROWS_AT_ONCE]
                yield dict(
                    zip(rows[some].tolist(), (distances[some] / error).tolist(), strict=True)
                )
            seen = np.concatenate([seen, rows[fresh]])

    def build_next(self) -> bool:
        """Extend the last graph, or renew one that has lost half its rows. False if none is due.

        It builds outside any transaction, so that other processes go on meanwhile.
        """
        with self.store.transaction():
            listed, epoch = self._listed(), self.store["epoch"]
            if (due := self._due(listed)) is None:
                return False
            replaced, graph, rows = due
            codes = [code for *_, code in self.store.codes(rows, Filter())]
            centre = self.centre() if self.store[f"centre of {self.kind}"] else _mean(codes)
        for start in range(0, len(rows), LOOSE_ROWS):
            sketches = _sketch(unpack(codes[start : start + LOOSE_ROWS]) - centre)
            graph = _new_graph(8 * sketches.shape[1]) if graph is None else graph
            keys = np.array(rows[start : start + LOOSE_ROWS], np.uint64)
            graph.add(keys, sketches, threads=torch.get_num_threads())
        with self.store.transaction(write=True):
            if (listed, epoch) != (self._listed(), self.store["epoch"]):
                return False  # another writer came between, and will build in turn
            self.store[f"centre of {self.kind}"] = centre.numpy().astype("<f4").tobytes()
            self.store.run("DELETE FROM graphs WHERE token = ?", replaced)
            if graph is not None:
                values = secrets.token_hex(8), self.kind, rows[-1], len(graph), graph.save()
                self.store.run("INSERT INTO graphs VALUES (?, ?, ?, ?, ?)", *values)
        return True

    def numbers_after(self, row: int) -> int:
        dim = self.store.one("SELECT length(code) / 2 FROM codes LIMIT 1") or 0
        return int(dim * self._count(row, sys.maxsize))

    def _due(self, listed: list[Any]) -> tuple[str | None, Any, list[int]] | None:
        """The token of the graph to replace, the graph to add to, and the rows to add."""
        after = 0
        for last_row, size, token in listed:
            if 2 * (left := self._count(after, last_row)) < size:
                return token, None, self.store.rows(self.kind, {}, after, left)
            after = last_row
        if not listed and self.numbers_after(0) < EXACT_NUMBERS:
            return None
        if len(loose := self.store.rows(self.kind, {}, after, GRAPH_ROWS)) < LOOSE_ROWS:
            return None
        if not listed or size == GRAPH_ROWS:
            return None, None, loose
        graph = _new_graph()
        graph.load(self._saved(token))
        return token, graph, loose[: GRAPH_ROWS - size]

    def _count(self, after: int, last_row: int) -> int:
        select = "SELECT count(*) FROM views WHERE kind = ? AND row > ? AND row <= ?"
        return int(self.store.one(select, self.kind, after, last_row))

    def _listed(self) -> list[Any]:
        select = "SELECT last_row, size, token FROM graphs WHERE kind = ? ORDER BY last_row"
        return self.store.run(select, self.kind).fetchall()

    def _saved(self, token: str) -> bytes:
        return bytes(self.store.one("SELECT graph FROM graphs WHERE token = ?", token))

    def _load(self, token: str) -> tuple[Any, bytes]:
        """With the bytes that it points into."""
        graph, saved = _new_graph(), self._saved(token)
        graph.view(saved)
        return graph, saved

    def centre(self) -> Tensor:
        return torch.tensor(np.frombuffer(self.store[f"centre of {self.kind}"], "<f4"))


def _new_graph(bits: int = 8) -> Any:
    """Loading a saved graph sets its width."""
    from usearch.index import Index  # only large galleries need it

    return Index(
        ndim=bits,
        metric="hamming",
        dtype="b1",
        expansion_add=_BUILD_EFFORT,
        enable_key_lookups=False,
    )


def _mean(codes: list[bytes]) -> Tensor:
    return unpack(codes[:: max(1, len(codes) // LOOSE_ROWS)]).mean(0)


def _sketch(codes: Tensor) -> NDArray[np.uint8]:
    """The signs of a random rotation: the share of bits that differ tells the angle (SimHash).

    Random signs and a Fourier transform rotate at a small part of a matrix product's cost.
    """
    dim = codes.shape[1]
    bits = max(_FEWEST_BITS, 1 << (dim - 1).bit_length())
    spectrum = torch.fft.rfft(codes.repeat(1, -(-bits // dim))[:, :bits] * _signs(bits))[:, 1:]
    return np.packbits((torch.view_as_real(spectrum).flatten(1) > 0).numpy(), 1)


@cache
def _signs(count: int) -> Tensor:
    """From a hash, since stored sketches outlive any library's random numbers."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"mvdzoo").digest(count // 8), np.uint8))
    return torch.from_numpy(bits) * 2.0 - 1
