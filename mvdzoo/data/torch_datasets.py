"""A map-style torch `Dataset` seen as columns, read only when asked for."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming
from mvdzoo.views.picture_files import PICTURE_TYPES, is_picture_name

_LABEL_KEYS = ("label", "labels", "target", "y")


class _LazyColumn(Sequence[Any]):
    def __init__(self, length: int, entry: Callable[[int], Any]) -> None:
        self.length, self.entry = length, entry

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.entry(range(self.length)[index])


def read_torch_dataset(dataset: Any) -> MultiViewDataset:
    """Samples are a picture, a tuple or list of views, or a dict, each with or without a label."""
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise ValueError("A torch Dataset must have a length above 0, and be indexed by number.")
    length = len(dataset)
    sample = lru_cache(maxsize=64)(lambda index: _unpack(dataset[index]))
    first = [sample(index) for index in range(min(length, 32))]
    keys = list(dict.fromkeys(key for views, _ in first for key in views))
    if not keys:
        raise ValueError("The Dataset's samples hold no pictures. Feature vectors cannot be used.")
    naming: Naming = "ordered" if len(keys) > 1 else "single"
    names = [f"view{index}" for index in range(len(keys))] if len(keys) > 1 else [SINGLE_VIEW]
    if isinstance(keys[0], str):
        naming, names = "named", keys

    def column(key: Any) -> _LazyColumn:
        return _LazyColumn(length, lambda index: sample(index)[0].get(key))

    return MultiViewDataset(
        ids=[str(index) for index in range(length)],
        views={name: column(key) for name, key in zip(names, keys, strict=True)},
        labels=None if first[0][1] is None else _LazyColumn(length, lambda i: sample(i)[1]),
        naming=naming,
    )


def _unpack(sample: Any) -> tuple[dict[Any, Any], str | None]:
    label = None
    if isinstance(sample, tuple | list) and sample[-1] is not None and not _is_picture(sample[-1]):
        *sample, label = sample
        if len(sample) == 1:
            sample = sample[0]
    if isinstance(sample, Mapping):
        label = next((sample[key] for key in _LABEL_KEYS if key in sample), label)
        entries = dict(sample)
    else:
        entries = dict(enumerate(sample if isinstance(sample, tuple | list) else [sample]))
    views = {key: entry for key, entry in entries.items() if entry is None or _is_picture(entry)}
    return views, None if label is None else str(
        label.tolist() if hasattr(label, "tolist") else label
    )


def _is_picture(entry: Any) -> bool:
    if isinstance(entry, str):
        return is_picture_name(entry)
    return isinstance(entry, PICTURE_TYPES) or getattr(entry, "ndim", 0) >= 2
