"""Encoding an input piece by piece, in one process or in all that torchrun started."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import distributed

from mvdzoo.config import ModelConfig, View
from mvdzoo.data.dataset import MultiViewDataset, take
from mvdzoo.data.inputs import Inputs
from mvdzoo.devices import process_group, resolve_device
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.views.picture_files import UnreadablePictureError, map_pictures

logger = logging.getLogger("mvdzoo")
T = TypeVar("T")


class Processes:
    """The first process hands out pieces and collects the results. The others `serve`."""

    def __init__(self, model: MultiViewDisentangler, count: int = 1) -> None:
        self.model, self.count = model, count

    def shares(self, rows: Sequence[int]) -> list[Sequence[int]]:
        """At most one run of rows for each process, and at least one in all."""
        size = max(1, -(-len(rows) // self.count))
        return [rows[start : start + size] for start in range(0, len(rows) or 1, size)]

    def map(self, work: Callable[[MultiViewDisentangler, Any], T], shares: list[Any]) -> list[T]:
        if self.count == 1:
            return [work(self.model, share) for share in shares]
        tasks = [(work, share) for share in shares] + [()] * (self.count - len(shares))
        results = self._round(tasks)
        assert results is not None
        return results[: len(shares)]

    def serve(self) -> None:
        while self._round(None) is not None:
            pass

    def _round(self, tasks: list[Any] | None) -> list[Any] | None:
        """Each process does its task: () is none, and None ends the work."""
        own, results = [None], [None] * self.count
        distributed.scatter_object_list(own, tasks)
        if (task := own[0]) is None:
            return None
        result = task[0](self.model, task[1]) if task else None
        distributed.gather_object(result, results if tasks else None)
        return results


@contextmanager
def launched(
    load: Callable[[str], MultiViewDisentangler], device: str | None
) -> Iterator[Processes | None]:
    """Under torchrun, all but the first process serve until it is done, and then yield None."""
    with process_group(resolve_device(device), "gloo") as own:  # only paths and codes are sent
        joined = distributed.is_available() and distributed.is_initialized()
        processes = Processes(load(str(own)), distributed.get_world_size() if joined else 1)
        if joined and distributed.get_rank():
            processes.serve()
            yield None
        else:
            yield processes
            if processes.count > 1:
                processes._round([None] * processes.count)


def piece_of(inputs: Inputs, rows: Sequence[int], view: str | None = None) -> MultiViewDataset:
    """Some items, with their rows as ids. `view` is another name for the one view they have."""
    views = {name: take(column, rows) for name, column in (inputs.columns | inputs.texts).items()}
    if view is not None:
        views = {view: next(x for name, x in views.items() if inputs.present(name)[rows[0]])}
    derives = view is None and len(inputs.view_names) > len(inputs.columns)
    return MultiViewDataset(list(map(str, rows)), views, naming="single" if derives else "named")


def without_unreadable(piece: MultiViewDataset, config: ModelConfig) -> MultiViewDataset:
    """With the files decoded, so that none is read twice. An item left with no view is dropped."""
    views = dict(piece.views)
    for name, column in piece.views.items():
        if isinstance(column, list):
            views[name] = map_pictures(partial(_decoded, config.view(name)), column)
    decoded = replace(piece, views=views)
    lacking = Counter(name for names in decoded.missing().values() for name in names)
    return decoded.subset([row for row, name in enumerate(piece.ids) if lacking[name] < len(views)])


def _decoded(view: View, entry: Any) -> Any:
    try:
        return None if entry is None else view.prepare([entry], torch.device("cpu"))[0]
    except UnreadablePictureError as error:
        logger.warning(f"Skipped. {error}")
        return None
