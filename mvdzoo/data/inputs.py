"""Matching the user's input to a model's views, and serving it prepared, a chunk at a time."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from mvdzoo.config import ModelConfig
from mvdzoo.data.columns import ARRAY_TYPES, Column, holds_paths, load_rows
from mvdzoo.data.dataset import MultiViewDataset, Naming, common_length
from mvdzoo.data.preprocess import edge_view
from mvdzoo.data.reading import columns_of, read_dataset
from mvdzoo.devices import pictures_per_call

_FEWEST_PICTURES = 64  # in a chunk, so that threads have files to share


@dataclass(frozen=True)
class Chunk:
    """Consecutive items. A view holds only the pictures that exist."""

    start: int
    length: int
    pictures: dict[str, Tensor]  # uint8
    present: dict[str, Tensor]  # masks, only for the views with gaps

    def rows_of(self, view: str, values: Tensor) -> Tensor:
        """Those of the chunk's per-item `values` whose item has `view`."""
        return values[self.present[view]] if view in self.present else values

    def spread(self, view: str, values: Tensor, fill: float) -> Tensor:
        """Per-picture `values` as one row per item."""
        if view not in self.present:
            return values
        rows = values.new_full((self.length, *values.shape[1:]), fill)
        rows[self.present[view]] = values
        return rows


class Inputs:
    def __init__(self, x: Any, config: ModelConfig) -> None:
        self.config = config
        self.ids: list[str] | None = None
        if isinstance(x, str | os.PathLike | MultiViewDataset | Dataset):
            dataset = read_dataset(x)
            columns, naming, self.ids = dataset.views, dataset.naming, dataset.ids
        else:
            columns, naming = columns_of(x, config.channels)
        self.columns = _by_model_view(columns, naming, config)
        self.length = common_length(self.columns)
        first = config.views[0].name
        self.derived = [v.name for v in config.views if naming == "single" and v.edge_of == first]

    @property
    def view_names(self) -> list[str]:
        return [*self.columns, *self.derived]

    def rows_without(self, view: str) -> Sequence[int]:
        """The items that were given without `view`."""
        column = self.columns.get(view)
        if column is None or isinstance(column, ARRAY_TYPES):
            return range(self.length if column is None else 0)
        return [row for row, entry in enumerate(column) if entry is None]

    def chunks(self, device: torch.device) -> Iterator[Chunk]:
        """At least one chunk, so that empty input gives results of the right shape."""
        pictures_at_once = max(_FEWEST_PICTURES, pictures_per_call(self.config.size, device))
        step = max(1, pictures_at_once // len(self.view_names))
        chunks = self._chunks(step, device)
        # Only paths go to another thread: tensors and a user's Dataset may be tied to this one.
        ahead = self.length > step and all(map(holds_paths, self.columns.values()))
        return _read_ahead(chunks) if ahead and device.type == "cpu" else chunks

    def _chunks(self, step: int, device: torch.device) -> Iterator[Chunk]:
        config = self.config
        for start in range(0, max(self.length, 1), step):
            pictures, present = {}, {}
            for name, column in self.columns.items():
                rows = slice(start, start + step)
                pictures[name], mask = load_rows(
                    column, rows, config.view(name), config.size, device
                )
                if mask is not None:
                    present[name] = mask
            if len(present) == len(pictures):
                self._require_a_view(torch.stack(list(present.values())).any(0), start)
            for name in self.derived:
                pictures[name] = edge_view(pictures[config.views[0].name])
            yield Chunk(start, min(step, self.length - start), pictures, present)

    def _require_a_view(self, has_view: Tensor, start: int) -> None:
        if not has_view.all():
            index = start + int((~has_view).nonzero()[0])
            name = repr(self.ids[index]) if self.ids else index
            raise ValueError(f"Item {name} has no view at all. Give it a picture, or leave it out.")


def _read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Pillow mostly holds the GIL and the layers do not, so one chunk is read as the last runs."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, chunks, None)
        while (chunk := pending.result()) is not None:
            pending = reader.submit(next, chunks, None)
            yield chunk


def _by_model_view(
    columns: dict[str, Column], naming: Naming, config: ModelConfig
) -> dict[str, Column]:
    names = config.view_names
    if naming == "named":
        folded = {name.casefold(): name for name in names}
        renamed = {
            n if n in names else folded.get(str(n).casefold(), n): c for n, c in columns.items()
        }
        if len(renamed) < len(columns):
            raise ValueError(f"A view is given twice among {list(columns)}.")
        # The model's order, so that the order of a mapping cannot change a sum's rounding.
        return dict(sorted(renamed.items(), key=lambda entry: config.vae_index(entry[0])))
    if naming == "single":
        return dict(zip(names, columns.values(), strict=False))
    if config.poses:
        return columns
    if naming == "poses" or len(columns) != len(names):
        raise ValueError(
            f"Got {len(columns)} unnamed views, and this model's views are {names}. "
            "Name them, as {'view': batch} or with a pattern that has {view}."
        )
    return dict(zip(names, columns.values(), strict=True))
