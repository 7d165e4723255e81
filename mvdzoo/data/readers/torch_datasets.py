"""A map-style torch `Dataset` seen as columns, read only when asked for."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from PIL import Image
from torch.utils.data import Dataset

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, examples
from mvdzoo.views.picture_files import is_picture_name
from mvdzoo.views.vector import Vectors

_LABEL_KEYS = ("label", "labels", "target", "targets", "class", "category", "y")
_ANY_PICTURE_KEYS = ("img", "pixel_values", "x", "data", "input", "jpg", "png")
_SURVEYED = 32  # samples
_SHORTEST_SIDE = 5  # a matrix that is narrower holds boxes or points

Place = tuple[Any, ...]  # the keys and positions that lead to an entry of a sample


class _LazyColumn(Sequence[Any]):
    def __init__(self, length: int, entry: Callable[[int], Any]) -> None:
        self.length, self.entry = length, entry

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.entry(range(self.length)[index])


def is_dataset(source: Any) -> bool:
    """A torch `Dataset`, or one of Hugging Face's, which is indexed like it."""
    return isinstance(source, Dataset) or (
        hasattr(source, "features") and hasattr(source, "select")
    )


def read_torch_dataset(dataset: Any) -> MultiViewDataset:
    """Samples hold views and a label, in tuples or dicts. An index or a file's name is skipped."""
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise ValueError("A torch Dataset must have a length above 0, and be indexed by number.")
    length = len(dataset)
    sample = lru_cache(maxsize=2 * _SURVEYED)(lambda index: dict(_entries(dataset[index])))
    first = [sample(index) for index in range(min(length, _SURVEYED))]
    places = list(dict.fromkeys(place for entries in first for place in entries))

    def holding(kind: Callable[[Any], bool]) -> list[Place]:
        return [place for place in places if any(kind(entries.get(place)) for entries in first)]

    def column(place: Place, convert: Callable[[Any], Any] = lambda entry: entry) -> _LazyColumn:
        return _LazyColumn(length, lambda index: convert(sample(index).get(place)))

    # Beside pictures in memory, a file's name only tells where one came from.
    files = holding(_is_file)
    vectors = holding(_is_vector)
    if vectors and vectors[-1] == places[-1] and all(_is_one_hot(e.get(places[-1])) for e in first):
        vectors.pop()  # that is a label
    pictures, vectors = (
        [place for place in found if place[-1] not in _LABEL_KEYS]
        for found in (holding(_is_picture) or files, vectors)
    )
    if not (views := pictures or vectors):
        raise ValueError("The Dataset's samples hold neither pictures nor feature vectors.")
    indices = [str(index) for index in range(len(first))]
    unnamed = (
        place
        for place in holding(lambda entry: entry is not None and not _is_picture(entry))
        if place not in files + views and len(place) == 1 and not isinstance(place[0], str)
        if [_text(entries.get(place)) for entries in first] != indices
    )
    named = (place for key in _LABEL_KEYS for place in places if place[-1] == key)
    label = next(chain(named, unnamed), None)

    naming: Naming = "named"
    names = [place[-1] for place in views]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        naming = "ordered" if len(views) > 1 else "single"
        names = (
            [f"view{index}" for index in range(len(views))]
            if views[1:]
            else [SINGLE_VIEW if pictures else "features"]
        )
    elif len(pictures) == 1 and names[0] in _ANY_PICTURE_KEYS:
        naming, names = "single", [SINGLE_VIEW]
    columns: dict[str, Any] = {
        name: column(place) for name, place in zip(names, views, strict=True)
    }
    if not pictures:
        rows = [[entries.get(place) for place in views] for entries in map(sample, range(length))]
        columns = {name: Vectors.of([row[i] for row in rows], name) for i, name in enumerate(names)}
    unused = [place[-1] for place in vectors if place not in views and isinstance(place[-1], str)]
    return MultiViewDataset(
        ids=[str(index) for index in range(length)],
        views=columns,
        labels=None if label is None else column(label, _text),
        naming=naming,
        notes=(f"Left out the vectors beside the pictures: {examples(unused)}",) if unused else (),
        id_source="rows",
    )


def _entries(sample: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """What a sample holds, however it is nested."""
    if isinstance(sample, Mapping | tuple | list):
        parts = sample.items() if isinstance(sample, Mapping) else enumerate(sample)
        for key, part in parts:
            yield from _entries(part, (*place, key))
    else:
        yield place or (0,), sample


def _is_file(entry: Any) -> bool:
    return isinstance(entry, str | os.PathLike) and is_picture_name(entry)


def _is_picture(entry: Any) -> bool:
    sides = [side for side in getattr(entry, "shape", ()) if side >= _SHORTEST_SIDE]
    return isinstance(entry, Image.Image) or len(sides) >= 2


def _is_vector(entry: Any) -> bool:
    return getattr(entry, "ndim", 0) == 1 and len(entry) > 1


def _is_one_hot(vector: Any) -> bool:
    return vector is not None and bool((vector != 0).sum() == vector.sum() == 1)


def _text(label: Any) -> str | None:
    if hasattr(label, "tolist"):
        label = label.squeeze().tolist()
    return None if label is None else str(label)
