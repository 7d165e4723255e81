"""The approximate index of a large gallery: USearch's HNSW graphs over a bit sketch of each code.

A graph covers a run of rows. Only the last one grows, so adding never rewrites the others.
"""

import hashlib
import secrets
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
_BREADTHS = (192, 1024, 8192)  # neighbours from each graph; the first suits most photos
_ROWS_AT_ONCE = 48  # about what a photo's ten best need


class Graphs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.last_row = 0
        self._loaded: dict[str, tuple[Any, bytes]] = {}

    def refresh(self) -> None:
        """Load the graphs that are new since the last call."""
        listed = self._listed()
        self._loaded = {t: self._loaded.get(t) or self._load(row) for row, _, t in listed}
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
            centre = self.centre() if self.store["centre"] else _mean(codes)
        for start in range(0, len(rows), LOOSE_ROWS):
            sketches = _sketch(unpack(codes[start : start + LOOSE_ROWS]) - centre)
            graph = _new_graph(8 * sketches.shape[1]) if graph is None else graph
            keys = np.array(rows[start : start + LOOSE_ROWS], np.uint64)
            graph.add(keys, sketches, threads=torch.get_num_threads())
        with self.store.transaction(write=True):
            if (listed, epoch) != (self._listed(), self.store["epoch"]):
                return False  # another writer came between, and will build in turn
            self.store["centre"] = centre.numpy().astype("<f4").tobytes()
            self.store.run("DELETE FROM graphs WHERE last_row = ?", replaced)
            if graph is not None:
                values = max(rows[-1], replaced), len(graph), secrets.token_hex(8), graph.save()
                self.store.run("INSERT INTO graphs VALUES (?, ?, ?, ?)", *values)
        return True

    def numbers_after(self, row: int) -> int:
        count = "SELECT count(*) FROM views WHERE row > ?"
        return self.store.one(f"SELECT ({count}) * length(code) / 2 FROM codes LIMIT 1", row) or 0

    def _due(self, listed: list[Any]) -> tuple[int, Any, list[int]] | None:
        """The last row of the graph to replace, the graph to add to, and the rows to add."""
        after, size = 0, GRAPH_ROWS
        count = "SELECT count(*) FROM views WHERE row > ? AND row <= ?"
        for last_row, size, _ in listed:
            if 2 * (left := self.store.one(count, after, last_row)) < size:
                return last_row, None, self.store.rows(Filter(), after, left)
            after = last_row
        if not listed and self.numbers_after(0) < EXACT_NUMBERS:
            return None
        loose = self.store.rows(Filter(), after, GRAPH_ROWS)
        if len(loose) < LOOSE_ROWS:
            return None
        if size == GRAPH_ROWS:
            return 0, None, loose
        graph = _new_graph(8)
        graph.load(self._saved(after))
        return after, graph, loose[: GRAPH_ROWS - size]

    def _listed(self) -> list[Any]:
        return self.store.run("SELECT last_row, size, token FROM graphs ORDER BY 1").fetchall()

    def _saved(self, last_row: int) -> bytes:
        return bytes(self.store.one("SELECT graph FROM graphs WHERE last_row = ?", last_row))

    def _load(self, last_row: int) -> tuple[Any, bytes]:
        """With the bytes that it points into."""
        graph, saved = _new_graph(8), self._saved(last_row)
        graph.view(saved)
        return graph, saved

    def centre(self) -> Tensor:
        return torch.tensor(np.frombuffer(self.store["centre"], "<f4"))


def _new_graph(bits: int) -> Any:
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
