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
    # Paths stay text: making a `Path` takes as long as all the rest.
    placed = [(name, place) for name, place in zip(names, places, strict=True) if place]
    prefix = os.path.join(root, "")
    if naming == "single" and "{item}" not in (pattern or ""):  # there is nothing to join
        ids = [unicodedata.normalize("NFC", name) for name, _ in placed]
        labels = [place[2] for _, place in placed]
        views: dict[str, Column] = {SINGLE_VIEW: [prefix + name for name, _ in placed]}
        known = labels if any(labels) else None
        return MultiViewDataset(ids, views, known, naming, tuple(notes), id_source="files")
    short = _short_ids({place[0] for _, place in placed})
    rows = ((short[item], view, prefix + name, label) for name, (item, view, label) in placed)
    dataset = from_rows(rows, naming, notes)
    order = sorted(dataset.views, key=lambda v: (v.lower() not in _FIRST_VIEWS, natural_order(v)))
    dataset = replace(dataset, views={v: dataset.views[v] for v in order}, id_source="files")
    return dataset.subset(sorted(range(len(dataset)), key=lambda i: natural_order(dataset.ids[i])))


def list_folder(root: Path) -> tuple[list[str], list[str]]:
    """The relative paths of its pictures, and of its other visible files."""
    found = []
    pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(root),))]
    while pending:
        prefix, real = pending.pop()  # a folder, and the real paths of those on the way to it
        with os.scandir(os.path.join(root, prefix)) as entries:
            for entry in entries:
                name = entry.name
                if name.startswith(".") or name.casefold() in _SYSTEM_NAMES:
                    continue
                if not entry.is_dir():
                    found.append(prefix + name)
                elif not entry.is_symlink():
                    pending.append((f"{prefix}{name}/", (*real, os.path.join(real[-1], name))))
                else:  # a link to a folder on the way here would never end
                    target = os.path.realpath(entry)
                    if not any(Path(folder).is_relative_to(target) for folder in real):
                        pending.append((f"{prefix}{name}/", (*real, target)))
    found.sort(key=natural_order)
    pictures = list(filter(is_picture_name, found))
    return pictures, list(filterfalse(is_picture_name, found)) if len(pictures) < len(found) else []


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
        items = {item: _item_path(item) for item in {cut[0] for cut in cuts if cut}}
        labels = {item: label_of(path.rpartition("/")[0]) for item, path in items.items()}
        return naming, [c and (items[c[0]], c[1] or SINGLE_VIEW, labels[c[0]]) for c in cuts]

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


def _short_ids(items: set[str]) -> dict[str, str]:
    """Ids without their folders, if that keeps them apart."""
    short = {item: item.rpartition("/")[2] for item in items}
    return short if len(set(short.values())) == len(short) else {item: item for item in items}
