"""A set of items: their ids, and a column of raw entries per view."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mvdzoo.config import MAX_VIEWS
from mvdzoo.views.column import TypedColumn, holds_vectors
from mvdzoo.views.picture_arrays import ARRAY_TYPES, Array
from mvdzoo.views.picture_files import (
    UnreadablePictureError,
    is_picture_name,
    map_pictures,
    read_picture,
)
from mvdzoo.views.text import Text

Column = Array | TypedColumn | Sequence[Any]  # one view's raw entry for each item
# How the views meet a model's: by name; by position; as interchangeable poses; or as one
# picture that is the model's first view.
Naming = Literal["named", "ordered", "poses", "single"]
# Where the ids are from: the user's table, the names of files and folders, or our own count.
IdSource = Literal["user", "files", "rows"]
SINGLE_VIEW = "image"
LABEL_WORDS = ("labels", "label", "class", "gt", "gnd", "truth", "truelabel", "target")
_NUMBER = re.compile(r"(\d+)")


class Row(NamedTuple):
    item: str
    view: str
    path: Path | None
    label: str | None = None


@dataclass(frozen=True, repr=False, eq=False)
class MultiViewDataset:
    ids: list[str]
    views: dict[str, Column]
    labels: Sequence[str | None] | None = None
    naming: Naming = "named"
    notes: tuple[str, ...] = ()  # what was left out, and why
    columns: dict[str, list[str | None]] = field(default_factory=dict)  # a manifest's others
    id_source: IdSource = "user"
    source: Path | None = None  # the folder or file that was read
    tables: tuple[Path, ...] = ()  # those of that folder that were read

    def __post_init__(self) -> None:
        common_length(self.views)
        if self.labels is not None and len(self.labels) != len(self):
            raise ValueError(f"There are {len(self.labels)} labels for {len(self)} items.")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def view_names(self) -> tuple[str, ...]:
        return tuple(self.views)

    @property
    def has_vectors(self) -> bool:
        return any(map(holds_vectors, self.views.values()))

    def rows(self) -> Iterator[Row]:
        """The table of item, view, path and label. A picture in memory has no path."""
        for index, item in enumerate(self.ids):
            for view, column in self.views.items():
                if (entry := column[index]) is not None:
                    is_file = isinstance(entry, str | Path) and not isinstance(column, TypedColumn)
                    path = Path(str(entry)) if is_file else None
                    yield Row(item, view, path, self.labels[index] if self.labels else None)

    def subset(self, indices: Sequence[int]) -> "MultiViewDataset":
        return replace(
            self,
            ids=[self.ids[index] for index in indices],
            views={name: take(column, indices) for name, column in self.views.items()},
            labels=self.labels and [self.labels[index] for index in indices],
            columns={name: [cells[i] for i in indices] for name, cells in self.columns.items()},
        )

    def missing(self) -> dict[str, list[str]]:
        """The ids of the items that lack each view."""
        gaps = {
            view: [item for item, entry in zip(self.ids, column, strict=True) if entry is None]
            for view, column in self.views.items()
            if isinstance(column, list)
        }
        for view, column in self.views.items():
            if isinstance(column, TypedColumn):
                gaps[view] = [self.ids[row] for row in (~column.present).nonzero()[0]]
        return {view: items for view, items in gaps.items() if items}

    def without_unreadable(self) -> "MultiViewDataset":
        """Unreadable files become missing views; an item left with no view is dropped."""
        views, notes = dict(self.views), list(self.notes)
        for name, column in self.views.items():
            if isinstance(column, list):
                faults = map_pictures(_fault, column)
                views[name] = [None if f else e for e, f in zip(column, faults, strict=True)]
                notes += [f"Skipped. {fault}" for fault in faults if fault]
        kept = [
            index
            for index in range(len(self))
            if any(isinstance(c, ARRAY_TYPES) or c[index] is not None for c in views.values())
        ]
        cleaned = replace(self, views=views, notes=tuple(notes))
        return cleaned if len(kept) == len(self) else cleaned.subset(kept)

    def headline(self) -> str:
        """One line: how many items, their views, and the first item."""
        line = f"{len(self)} item{'s' * (len(self) != 1)} "
        if self.naming == "poses":
            texts = [name for name, column in self.views.items() if isinstance(column, Text)]
            line += f"in up to {len(self.views) - len(texts)} unnamed poses"
            line += f", with the text {examples(texts, 8)}" if texts else ""
        elif self.naming == "single":
            line += "with one view" + " each" * (len(self) != 1)
        else:
            line += f"with the views {examples(self.views, 8)}"
        if not len(self):
            return line
        shown = examples(filter(None, map(_describe_first, self.views.values())), 3)
        is_named_so = self.naming == "single" and is_picture_name(self.ids[0])
        line += f"; the first is {self.ids[0]!r}" + ("" if is_named_so else f" ({shown})")
        line += f", labelled {self.labels[0]!r}" if self.labels and self.labels[0] else ""
        unused = [
            name
            for name, cells in self.columns.items()
            if name.casefold() not in self.views and cells != self.labels
        ]
        return line + (f"; columns not used as views: {examples(unused, 12)}" if unused else "")

    def summary(self) -> str:
        """What was found, what is missing and what was left out."""
        gaps = {} if self.naming == "poses" else self.missing()
        missing = (
            f"{view} is missing from {len(ids)}: {examples(ids)}" for view, ids in gaps.items()
        )
        return "\n".join([self.headline(), *missing, *self.notes])

    def __repr__(self) -> str:
        return f"<MultiViewDataset: {self.summary()}>"


def take(column: Column, indices: Sequence[int]) -> Column:
    if isinstance(column, (*ARRAY_TYPES, TypedColumn)):
        return column[list(indices)]
    return [column[index] for index in indices]


def common_length(views: dict[str, Column]) -> int:
    lengths = {name: len(column) for name, column in views.items()}
    if not lengths:
        raise ValueError("No view was given. Pass at least one, as {'name': batch}.")
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"The views differ in length: {lengths}. Give each view one entry per item, "
            "with None in a list where it is missing."
        )
    return max(lengths.values())


def from_rows(
    rows: Iterable[tuple[str, str, Path | str | None, str | None]],
    naming: Naming,
    notes: Sequence[str] = (),
    texts: Mapping[str, Text] | None = None,
) -> MultiViewDataset:
    """Join rows by item id. Items, and named views, keep the order in which they first appear.

    A row without a path stands for an item that has only `texts`.
    """
    items: dict[str, dict[str, Path | str]] = {}
    labels: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for name, view, path, label in rows:
        # macOS and Windows spell accents differently, and people vary the case of "front".
        item = unicodedata.normalize("NFC", name)
        pictures = items.setdefault(item, {})
        if label and labels.setdefault(item, label) != label:
            raise ValueError(f"Item {item!r} has two labels: {labels[item]!r} and {label!r}.")
        if path is None:
            continue
        view = f"view{len(pictures)}" if naming == "poses" else view
        view = spellings.setdefault(view.casefold(), view)
        if view in pictures:
            raise ValueError(
                f"Item {item!r} has the view {view!r} twice: {pictures[view]} and {path}. "
                "Remove one of the duplicates."
            )
        pictures[view] = path
    if len(spellings) > MAX_VIEWS:
        raise ValueError(f"Found {len(spellings)} views of an item; the limit is {MAX_VIEWS}.")
    views = {view: [found.get(view) for found in items.values()] for view in spellings.values()}
    return MultiViewDataset(
        ids=list(items),
        views={**views, **(texts or {})},
        labels=[labels.get(item) for item in items] if labels else None,
        naming=naming,
        notes=tuple(notes),
    )


def as_ids(values: Any) -> list[str]:
    listed = values.tolist() if hasattr(values, "tolist") else values
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in listed)
    return [unicodedata.normalize("NFC", str(value)) for value in whole]


def as_labels(values: Any) -> list[str | None]:
    return [None if text.casefold() in ("", "nan", "<na>") else text for text in as_ids(values)]


def natural_order(text: str) -> list[Any]:
    """A sort key that puts 2 before 10."""
    runs: list[Any] = _NUMBER.split(text)
    runs[1::2] = map(int, runs[1::2])
    return runs


def examples(names: Iterable[str], most: int = 4) -> str:
    listed = list(islice(names, most + 1))
    return ", ".join(listed[:most]) + (", …" if len(listed) > most else "")


def _describe_first(column: Column) -> str | None:
    if (entry := column[0]) is None:
        return None
    if isinstance(column, Text):
        return repr(f"{entry:.40}" + "…" * (len(entry) > 40))
    if isinstance(entry, str | Path):
        return "/".join(Path(entry).parts[-2:])
    if getattr(entry, "ndim", 0) == 1:
        return f"{len(entry)} numbers"
    return "×".join(map(str, entry.shape)) if hasattr(entry, "shape") else type(entry).__name__


def _fault(entry: Any) -> str | None:
    try:
        if isinstance(entry, str | Path | bytes):
            read_picture(entry, at_least=1)
    except UnreadablePictureError as error:
        return str(error)
    return None
