"""An input as a gallery sees it before encoding: each item's origin, columns and stamps."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from mvdzoo.data.dataset import MultiViewDataset, examples
from mvdzoo.data.inputs import Inputs
from mvdzoo.gallery.codes import kind_of
from mvdzoo.gallery.items import DIGEST_BYTES, Item, StoredView


def as_texts(values: Any) -> list[str]:
    """One value, or several."""
    listed = values.tolist() if hasattr(values, "tolist") else values
    is_one = isinstance(listed, str) or not hasattr(listed, "__iter__")
    return [str(listed)] if is_one else [str(value) for value in listed]


def source_of(data: MultiViewDataset | None) -> str | None:
    return os.path.realpath(data.source) if data is not None and data.source else None


def describe(
    inputs: Inputs, data: MultiViewDataset | None, ids: list[str], given: bool
) -> list[Item]:
    if len(ids) != len(inputs):
        raise ValueError(f"There are {len(ids)} ids for {len(inputs)} items.")
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"Each item needs an id of its own. Repeated: {examples(repeated)}")
    source, locate = source_of(data), _locator(data)
    views = zip(
        *(_views(inputs, name, locate) for name in inputs.columns | inputs.texts), strict=True
    )
    return [
        Item(
            name,
            tuple(filter(None, found)),
            source,
            None if given or data is None else name,
            {} if data is None else _cells(data, row),
        )
        for row, (name, found) in enumerate(zip(ids, views, strict=True))
    ]


def _cells(data: MultiViewDataset, row: int) -> dict[str, str | None]:
    label = data.labels[row] if data.labels else None
    return {name: cells[row] for name, cells in data.columns.items()} | (
        {"label": label} if label else {}
    )


def _locator(data: MultiViewDataset | None) -> Callable[[str], str]:
    """Links are followed as far as the source, so that it is the same by any name."""
    if data is None or not data.source:
        return os.path.abspath
    folder = data.source if data.source.is_dir() else data.source.parent
    given, real = os.path.join(os.path.abspath(folder), ""), os.path.join(folder.resolve(), "")

    def locate(path: str) -> str:
        path = os.path.abspath(path)
        return real + path[len(given) :] if path.startswith(given) else path

    return locate


def _views(inputs: Inputs, name: str, locate: Callable[[str], str]) -> Iterator[StoredView | None]:
    column, kind = (inputs.columns | inputs.texts)[name], kind_of(inputs, name)
    # A torch Dataset would decode each picture for this alone.
    is_lazy = kind == "picture" and not (
        isinstance(column, list | tuple) or hasattr(column, "shape")
    )
    for row in range(len(inputs)):
        if is_lazy:
            yield StoredView(name, kind)
        elif (entry := column[row]) is None:
            yield None
        elif kind == "picture" and isinstance(entry, str | os.PathLike):
            yield StoredView(name, kind, path := locate(os.fspath(entry)), _stamp(path))
        else:
            digest = _digest(entry)
            yield StoredView(name, kind, None, digest.hex() if digest else "", digest)


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""  # reading it as a picture will name the cause
    # Archives and copies keep a file's time of change, but not that of its status.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(entry: Any) -> bytes | None:
    if isinstance(entry, torch.Tensor):
        entry = entry.detach().cpu()
        entry = (entry.float() if entry.is_floating_point() else entry).numpy()
    if isinstance(entry, np.ndarray):
        entry = f"{entry.shape} {entry.dtype}".encode() + entry.tobytes()
    elif isinstance(entry, str):
        entry = entry.encode(errors="surrogatepass")
    return hashlib.sha256(entry).digest()[:DIGEST_BYTES] if isinstance(entry, bytes) else None
