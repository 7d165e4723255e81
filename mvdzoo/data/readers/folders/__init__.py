"""Reading a folder of pictures."""

import os
import unicodedata
from dataclasses import replace
from functools import cache
from itertools import filterfalse, groupby
from pathlib import Path

from mvdzoo.data.dataset import (
    SINGLE_VIEW,
    Column,
    MultiViewDataset,
    Naming,
    Row,
    examples,
    from_rows,
    natural_order,
)
from mvdzoo.data.readers.folders.layouts import (
    SPLIT_FOLDER,
    Item,
    UnclearLayoutError,
    evident_views,
)
from mvdzoo.data.readers.folders.patterns import compile_pattern, rivals
from mvdzoo.views.picture_files import SUFFIXES, is_picture_name

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_FIRST_VIEWS = (SINGLE_VIEW, "main", "front")

Place = tuple[str, str, str | None]  # a file's item (with its folders), view and label


def read_folder(
    root: Path, names: list[str], others: list[str], pattern: str | None
) -> MultiViewDataset:
    """`names` and `others` are what `list_folder` found."""
    if not names:
        seen = f" (saw {examples(others)})" if others else ""
        raise ValueError(
            f"{root} holds no pictures{seen}. These count: {' '.join(sorted(SUFFIXES))}"
        )
    paths = [unicodedata.normalize("NFC", name).rpartition(".")[0] for name in names]
    notes: list[str] = []
    if pattern is None:
        naming, places = _by_names(names, paths, notes)
    else:
        naming, places = _by_pattern(names, paths, pattern)
    unplaced = [name for name, place in zip(names, places, strict=True) if place is None]
    notes += [
        f"Left out {len(group)} file(s) that {why}: {examples(group)}"
        for group, why in ((unplaced, "fit no item and view"), (others, "are not pictures"))
        if group
    ]
    placed = [(name, place) for name, place in zip(names, places, strict=True) if place]
    if naming == "single" and "{item}" not in (pattern or ""):  # there is nothing to join
        ids = [unicodedata.normalize("NFC", name) for name, _ in placed]
        prefix, labels = os.path.join(root, ""), [place[2] for _, place in placed]
        views: dict[str, Column] = {SINGLE_VIEW: [prefix + name for name, _ in placed]}
        return MultiViewDataset(
            ids, views, labels if any(labels) else None, naming, tuple(notes), id_source="files"
        )
    rows = [Row(item, view, root / name, label) for name, (item, view, label) in placed]
    rows = sorted(_with_short_ids(rows), key=lambda row: natural_order(row.item))
    dataset = from_rows(rows, naming, notes)
    order = sorted(dataset.views, key=lambda v: (v.lower() not in _FIRST_VIEWS, natural_order(v)))
    return replace(dataset, views={name: dataset.views[name] for name in order}, id_source="files")


def list_folder(root: Path) -> tuple[list[str], list[str]]:
    """The relative paths of its pictures, and of its other visible files."""

    def visible(name: str) -> bool:
        return not name.startswith(".") and name.casefold() not in _SYSTEM_NAMES

    def fail(error: OSError) -> None:
        raise error

    found = []
    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        # A link to a parent folder would never end.
        here = Path(folder).resolve()
        folders[:] = [
            name
            for name in filter(visible, folders)
            if not here.is_relative_to(Path(folder, name).resolve())
        ]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [prefix + name for name in filter(visible, files)]
    found.sort(key=natural_order)
    return list(filter(is_picture_name, found)), list(filterfalse(is_picture_name, found))


def _by_names(
    names: list[str], paths: list[str], notes: list[str]
) -> tuple[Naming, list[Place | None]]:
    label_of = cache(_label)
    try:
        evident, doubt = evident_views(paths), None
    except UnclearLayoutError as error:
        evident, doubt = None, str(error)
    if evident:
        naming, cuts = evident
        places = [cut and (_item_path(cut[0]), cut[1] or SINGLE_VIEW) for cut in cuts]
        return naming, [p and (*p, label_of(p[0].rpartition("/")[0])) for p in places]

    others = rivals(paths)
    offers = "; ".join(f"pattern {rival.pattern!r} gives {rival.items} items" for rival in others)
    if doubt or any(rival.is_likely for rival in others):
        offers = offers or "a pattern such as '{item}_{view}' or '{item}/{pose}' joins them"
        raise ValueError(
            f"The layout is ambiguous: {doubt or 'the names do not tell items from classes'} "
            f"(saw {examples(names[:2] + names[2:][-1:])}). Choose with --pattern or pattern=: "
            f"{offers}; pattern '**' gives {len(names)} single pictures."
        )
    if others:
        notes.append(f"The names tell no views, so each file is an item. To join them, {offers}.")
    return "single", [(name, SINGLE_VIEW, label_of(name.rpartition("/")[0])) for name in names]


def _by_pattern(
    names: list[str], paths: list[str], pattern: str
) -> tuple[Naming, list[Place | None]]:
    texts = names if is_picture_name(pattern) else paths
    expression = compile_pattern(unicodedata.normalize("NFC", pattern), texts)
    fields, label_of = expression.groupindex, cache(_label)
    naming: Naming = "named" if "view" in fields else "poses" if "pose" in fields else "single"

    def place(name: str, found: dict[str, str]) -> Place:
        item, label = found.get("item", name), found.get("label")
        if not fields:
            label = label_of(name.rpartition("/")[0])
        elif label and naming != "single":
            item = f"{label}/{item}"  # each class may have its own item 001
        return item, found.get("view", SINGLE_VIEW), label

    matches = zip(names, map(expression.fullmatch, texts), strict=True)
    places = [match and place(name, match.groupdict()) for name, match in matches]
    if not any(places):
        raise ValueError(f"The pattern {pattern!r} matches no picture (saw {examples(names)}).")
    return naming, places


def _item_path(item: Item) -> str:
    """What is left of a path without its view. `7/7_front` leaves `7`."""
    names = (name.strip("_") for name in "_".join(item).split("/"))
    return "/".join(name for name, _ in groupby(filter(None, names)))


def _label(folders: str) -> str | None:
    return "/".join(f for f in folders.split("/") if not SPLIT_FOLDER.fullmatch(f)) or None


def _with_short_ids(rows: list[Row]) -> list[Row]:
    """Ids without their folders, if that keeps them apart."""
    short = {row.item: row.item.rpartition("/")[2] for row in rows}
    if len(set(short.values())) < len(short):
        return rows
    return [Row(short[row.item], *row[1:]) for row in rows]
