"""Items that are encoded once, and then searched many times."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import rows_at_once
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import examples
from mvdzoo.devices import DeviceLike
from mvdzoo.files import PathLike
from mvdzoo.gallery.store import Contents, read_gallery, write_gallery
from mvdzoo.inference import Inference
from mvdzoo.model import MultiViewDisentangler

_QUERIES_AT_ONCE = 256  # enough to share the cost of reading the codes


class Gallery:
    """Ids with their consistent codes, tied to one model.

    An item with several views has a code for each beside its own, and is found by any of them.
    """

    def __init__(self, model: MultiViewDisentangler) -> None:
        self.model = model
        self._ids: list[str] = []
        self._known: set[str] | None = None
        # Unit codes, item after item, and how many each item has. `add` only appends a block.
        counts = torch.empty(0, dtype=torch.int32, device=model.device)
        self._blocks = [
            (counts.new_empty(0, model.config.encoder.dim, dtype=torch.float32), counts)
        ]
        self._ends: Tensor | None = None

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def ids(self) -> list[str]:
        return list(self._ids)

    @torch.no_grad()
    def add(self, x: Any, ids: Iterable[Any] | str | None = None) -> None:
        """Encode these items. A known id is replaced.

        Ids default to the data set's. Input that has none gets the next unused numbers.
        """
        items = Inference(self.model, x, self.model.show_progress)
        if ids is None:
            ids = items.inputs.ids or self._unused_numbers(len(items))
        names = _texts(ids)
        if len(names) != len(items):
            raise ValueError(f"There are {len(names)} ids for {len(items)} items.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Each item needs an id of its own. Repeated: {examples(repeated)}")
        blocks = [_item_codes(items, features) for _, features in items]
        self.remove(self._id_set().intersection(names))
        self._blocks += blocks
        self._ids += names
        self._id_set().update(names)
        self._ends = None

    def remove(self, ids: Iterable[Any] | str) -> None:
        leaving = set(_texts(ids))
        if unknown := leaving - self._id_set():
            raise KeyError(f"The gallery has no item {examples(sorted(unknown))}.")
        if leaving:
            codes, counts = self._joined()
            stays = counts.new_tensor([name not in leaving for name in self._ids], dtype=torch.bool)
            self._blocks = [(codes[stays.repeat_interleave(counts)], counts[stays])]
            self._ids = [name for name in self._ids if name not in leaving]
            self._known, self._ends = None, None

    def search(self, x: Any, top: int = 5) -> tuple[Tensor, list[list[str]]]:
        """Cosine similarities [queries, top] and the ids that they belong to, best first."""
        if top < 1:
            raise ValueError(f"top must be at least 1, not {top}.")
        queries, (codes, counts) = F.normalize(self.model.encode_consistent(x)), self._joined()
        top = min(top, len(self))
        if not top or not len(queries):
            return queries.new_empty(len(queries), top), [[] for _ in queries]
        if self._ends is None:
            self._ends = counts.cumsum(0)
        # The best codes may all be of a few items, so enough are taken to hold `top` items.
        taken = min(top * int(counts.max()), len(codes))
        scores, items = [], []
        for block in queries.to(codes.device).split(_QUERIES_AT_ONCE):
            similarities, rows = _best_rows(block, codes, taken)
            owners = torch.searchsorted(self._ends, rows, right=True)
            places = _first_places(owners)[:, :top]
            scores.append(similarities.gather(1, places))
            items += owners.gather(1, places).tolist()
        return torch.cat(scores), [[self._ids[item] for item in row] for row in items]

    def save(self, path: PathLike) -> None:
        """Write one file, atomically. It replaces only another gallery."""
        write_gallery(Path(path).expanduser(), Contents(self.model, self._ids, *self._joined()))

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: MultiViewDisentangler | None = None,
        *,
        device: DeviceLike = "cpu",
    ) -> "Gallery":
        """Open a gallery with the model that made it, found by itself unless it is given."""
        contents = read_gallery(Path(path).expanduser(), model, device)
        gallery = cls(contents.model)
        gallery._ids, gallery._blocks = contents.ids, [(contents.codes, contents.counts)]
        return gallery

    def _joined(self) -> tuple[Tensor, Tensor]:
        if len(self._blocks) > 1:
            codes, counts = zip(*self._blocks, strict=True)
            self._blocks = [(torch.cat(codes), torch.cat(counts))]
        return self._blocks[0]

    def _id_set(self) -> set[str]:
        """Built on first use, because searching does not need it."""
        if self._known is None:
            self._known = set(self._ids)
        return self._known

    def _unused_numbers(self, wanted: int) -> list[str]:
        known, names, number = self._id_set(), list[str](), len(self)
        while len(names) < wanted:
            if str(number) not in known:
                names.append(str(number))
            number += 1
        return names


def _texts(ids: Any) -> list[str]:
    listed = ids.tolist() if hasattr(ids, "tolist") else ids
    return [listed] if isinstance(listed, str) else [str(name) for name in listed]


def _item_codes(items: Inference, features: Batch) -> tuple[Tensor, Tensor]:
    """Each item's own code, then one per view if it was given several; and their number."""
    rows, owners = (
        items.network.consistent(features),
        torch.arange(len(features), device=features.present.device),
    )
    if len(items.inputs.columns) > 1:
        several = (features.present.sum(1) > 1)[features.owners()]
        rows = torch.cat([rows, items.network.consistent_by_view(features).stacked()[several]])
        owners = torch.cat([owners, features.owners()[several]])
    codes = F.normalize(rows[owners.argsort(stable=True)])
    return codes, owners.bincount().int()


def _best_rows(queries: Tensor, codes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    step = max(count, rows_at_once(len(queries), codes.device))
    scores, rows = [], []
    for start in range(0, len(codes), step):
        similarities = queries @ codes[start : start + step].T
        best = similarities.topk(min(count, similarities.shape[1]))
        scores.append(best.values)
        rows.append(best.indices + start)
    best = torch.cat(scores, 1).topk(count)
    return best.values, torch.cat(rows, 1).gather(1, best.indices)


def _first_places(owners: Tensor) -> Tensor:
    """For each row, the places where a value first appears, in order, and then the others."""
    values, order = owners.sort(dim=1, stable=True)
    repeats = F.pad((values[:, 1:] == values[:, :-1]).int(), (1, 0))
    return torch.empty_like(repeats).scatter_(1, order, repeats).argsort(dim=1, stable=True)
