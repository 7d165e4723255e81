"""The user's input, matched to a model's views and served a `Batch` at a time."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from mvdzoo.chunks import rows_at_once
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import SINGLE_VIEW, Column, Naming, common_length, take
from mvdzoo.data.reading import by_view, is_source, read_dataset, read_vectors
from mvdzoo.devices import sent
from mvdzoo.views.text import Text, TextView

_TEXT_SHARE = 0.25  # of a picture's time, for a sentence


class Inputs:
    """`columns` are of the model's own views. A photo model reads `texts` under any name too."""

    def __init__(self, x: Any, config: ModelConfig) -> None:
        self.config = config
        self.ids: list[str] | None = None
        if config.vector_views and not (is_source(x) or isinstance(x, Text)):
            x = read_vectors(x, config)
        if is_source(x):
            dataset = read_dataset(x)
            given, naming, self.ids = dataset.views, dataset.naming, dataset.ids
            if dataset.has_vectors and not config.vector_views:
                raise ValueError(
                    "This model takes pictures, and the input holds feature vectors. Fit a model "
                    "on them or, if they are flattened pictures, reshape each view to N×H×W."
                )
        else:
            given, naming = by_view(x)
        self.texts, named = _split_text(given, naming, config)
        self.columns = {name: config.view(name).column(raw) for name, raw in named.items()}
        self._length = common_length(self.columns | self.texts)
        # Named views are taken as they are: a view that is left out is missing.
        self._derives = naming == "single"
        derived = [view.name for view in config.views if self._derives and view.source in named]
        self.view_names = [*named, *derived]

    def __len__(self) -> int:
        return self._length

    def present(self, view: str) -> NDArray[np.bool_]:
        """Which items were given with `view`."""
        if view not in self.columns:
            return np.zeros(len(self), bool)
        return self.config.view(view).present(self.columns[view])

    def has_own_view(self) -> NDArray[np.bool_]:
        """Which items have more than `texts`."""
        return np.asarray(np.any([self.present(view) for view in self.columns], 0))

    def batches(
        self, device: torch.device, width: int = 0, progress: str | None = None
    ) -> Iterator[Batch]:
        """At least one batch, so that empty input gives results of the right shape.

        `width` is that of the network that they are for, and `progress` the title of a bar.
        """
        width = max(width, *(math.prod(view.shape) for view in self.config.views))
        lists = [column for column in self.columns.values() if isinstance(column, list)]
        gaps = sum(entry is None for column in lists for entry in column)
        count = len(self.view_names) - gaps / max(len(self), 1) + len(self.texts) * _TEXT_SHARE
        step, items = rows_at_once(width * count, device), range(len(self))
        # Only paths go to another thread: tensors and a user's Dataset may be tied to this one.
        ahead = len(self) > step and all(map(_paths, (self.columns | self.texts).values()))
        home = torch.device("cpu") if ahead else device
        batches = (self.batch(items[at : at + step], home) for at in range(0, len(self) or 1, step))
        return self._counted(_read_ahead(batches, device) if ahead else batches, progress)

    def _counted(self, batches: Iterator[Batch], title: str | None) -> Iterator[Batch]:
        if title is None:
            yield from batches
            return
        with tqdm(total=len(self), desc=title, unit=" items", delay=1, mininterval=0.5) as bar:
            for batch in batches:
                yield batch
                bar.update(len(batch))

    def text(self, items: Sequence[int], device: torch.device) -> Batch | None:
        """The vectors of these items' `texts`."""
        texts = {name: column[items] for name, column in self.texts.items()}
        return text_batch(texts, device) if texts else None

    def batch(self, items: Sequence[int], device: torch.device) -> Batch:
        values, has = {}, {}
        for name, column in self.columns.items():
            view = self.config.view(name)
            if isinstance(items, range) and hasattr(column, "shape"):
                rows = column[items.start : items.stop : items.step]  # which copies nothing
            else:
                rows = take(column, items)
            values[name], has[name] = view.prepare(rows, device), view.present(rows)
        if self._derives:
            values |= self.config.derived(values)
        # Derived views follow the one view that was given.
        present = np.array([has.get(name, has[self.view_names[0]]) for name in values]).T
        worded = [column[items].present for column in self.texts.values()]
        if not (has_any := np.any([present.any(1), *worded], 0)).all():
            index = items[int(has_any.argmin())]
            item = repr(self.ids[index]) if self.ids else index
            raise ValueError(f"Item {item} has no view at all. Give it one, or leave it out.")
        return Batch(values, torch.from_numpy(present).to(device), self.text(items, device))


def text_batch(texts: Mapping[str, Text], device: torch.device) -> Batch:
    present = torch.from_numpy(np.array([text.present for text in texts.values()]).T)
    vectors = {name: TextView(name).prepare(text, device) for name, text in texts.items()}
    return Batch(vectors, present.to(device))


def _paths(column: Column) -> bool:
    kinds = set(map(type, column)) - {type(None)} if isinstance(column, list) else {object}
    return all(issubclass(kind, str | os.PathLike) for kind in kinds)


def _read_ahead(batches: Iterator[Batch], device: torch.device) -> Iterator[Batch]:
    """Pillow mostly holds the GIL and the layers do not, so one batch is read as the last runs."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, batches, None)
        while (batch := pending.result()) is not None:
            pending = reader.submit(next, batches, None)
            values = {view: sent(rows, device) for view, rows in batch.values.items()}
            yield Batch(values, sent(batch.present, device))


def _split_text(
    given: dict[str, Any], naming: Naming, config: ModelConfig
) -> tuple[dict[str, Text], dict[str, Any]]:
    """The text that is no view of the model's own, and the rest by the model's views."""
    texts = {name: raw for name, raw in given.items() if isinstance(raw, Text)}
    if texts and (own := config.text_views) and naming == "single":
        return {}, dict(zip(own, texts.values(), strict=False))
    if not texts or config.text_views:
        return {}, _by_model_view(given, naming, config)
    if rest := {name: raw for name, raw in given.items() if name not in texts}:
        is_single = naming != "named" and len(rest) == 1
        return texts, _by_model_view(rest, "single" if is_single else naming, config)
    return texts, {config.view_names[0]: [None] * common_length(given)}


def _by_model_view(given: dict[str, Any], naming: Naming, config: ModelConfig) -> dict[str, Any]:
    names = config.view_names
    if config.vector_views and len(given) == len(names) == 1:
        naming = "single"  # a lone table is named after its file
    if naming == "single" and any(config.own_name(n) in names for n in {*given} - {SINGLE_VIEW}):
        naming = "named"  # a file's only array is called `edge`
    if naming == "named":
        renamed = {config.own_name(name): raw for name, raw in given.items()}
        if len(renamed) < len(given):
            raise ValueError(f"A view is given twice among {list(given)}.")
        # The model's order, so that the order of a mapping cannot change a sum's rounding.
        return dict(sorted(renamed.items(), key=lambda entry: config.vae_index(entry[0])))
    if naming == "single":
        return dict(zip(names, given.values(), strict=False))
    if config.poses:
        return given
    if naming == "poses" or len(given) != len(names):
        raise ValueError(
            f"Got {len(given)} unnamed views, and this model's views are {names}. "
            "Name them, as {'view': batch} or with a pattern that has {view}."
        )
    return dict(zip(names, given.values(), strict=True))
