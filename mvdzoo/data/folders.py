"""Reading a folder of pictures."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

from mvdzoo.data.dataset import (
    SINGLE_VIEW,
    MultiViewDataset,
    Naming,
    Row,
    examples,
    from_rows,
    natural_order,
)
from mvdzoo.data.layouts import Layout, detect_layout
from mvdzoo.views.picture_files import SUFFIXES, is_picture_name

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_FIELDS = ("item", "view", "pose", "label")


def read_folder(root: Path, pattern: str | None = None) -> MultiViewDataset:
    files = _visible_files(root)
    names: list[str] = []
    others: list[str] = []
    for name in files:
        (names if is_picture_name(name) else others).append(name)
    if not names:
        seen = f" (saw {examples(others)})" if others else ""
        raise ValueError(
            f"{root} holds no pictures{seen}. These count: {' '.join(sorted(SUFFIXES))}"
        )
    naming: Naming
    rows: list[Row | None]
    if pattern is not None:
        naming, rows = _rows_by_pattern(root, names, pattern)
    elif layout := detect_layout([_parts(name) for name in names]):
        naming, rows = layout.naming, _rows_by_layout(root, names, layout)
    else:
        naming = "single"
        rows = [Row(n, SINGLE_VIEW, root / n, n.rpartition("/")[0] or None) for n in names]
    unplaced = [name for name, row in zip(names, rows, strict=True) if row is None]
    notes = [
        f"Left out {len(group)} file(s) that {why}: {examples(group)}"
        for group, why in ((unplaced, "fit no item and view"), (others, "are not pictures"))
        if group
    ]
    placed = [row for row in rows if row]
    if [row.item for row in placed] != names:  # the names are in order already
        placed.sort(key=lambda row: natural_order(row.item))
    dataset = from_rows(placed, naming, notes)
    order = sorted(dataset.views, key=lambda v: (v not in ("image", "front"), natural_order(v)))
    views = {name: dataset.views[name] for name in order}
    return MultiViewDataset(dataset.ids, views, dataset.labels, naming, dataset.notes)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(unicodedata.normalize("NFC", name).rpartition(".")[0].split("/"))


def _visible_files(root: Path) -> list[str]:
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
    return sorted(found, key=natural_order)


def _rows_by_layout(root: Path, names: list[str], layout: Layout) -> list[Row | None]:
    items = layout.items
    short_ids = len({item[-1] for item in items}) == len(items)
    rows: list[Row | None] = []
    for name, split in zip(names, layout.splits, strict=True):
        if split is None:
            rows.append(None)
            continue
        item, view = split
        label = item[0] if len(item) > 1 else None
        rows.append(Row(item[-1] if short_ids else "/".join(item), view, root / name, label))
    return rows


def _rows_by_pattern(root: Path, names: list[str], pattern: str) -> tuple[Naming, list[Row | None]]:
    expression = _compile(pattern)
    fields = expression.groupindex
    rows: list[Row | None] = []
    for name in names:
        stem = str(PurePosixPath(name).with_suffix(""))
        match = expression.fullmatch(name if is_picture_name(pattern) else stem)
        found = match.groupdict() if match else {}
        item, view = found.get("item", name), found.get("view", SINGLE_VIEW)
        rows.append(Row(item, view, root / name, found.get("label")) if match else None)
    if not any(rows):
        raise ValueError(f"The pattern {pattern!r} matches no picture (saw {examples(names)}).")
    return "named" if "view" in fields else "poses" if "pose" in fields else "single", rows


def _compile(pattern: str) -> re.Pattern[str]:
    expression, seen = "", set()
    for token in re.split(r"(\{\w*\}|\*\*/?|\*)", pattern.replace("\\", "/")):
        if token.startswith("{"):
            field = token[1:-1]
            if field not in _FIELDS:
                raise ValueError(f"The pattern has {token}; its fields may be {_FIELDS}.")
            expression += f"(?P={field})" if field in seen else f"(?P<{field}>[^/]+?)"
            seen.add(field)
        else:
            expression += {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}.get(token, re.escape(token))
    if seen & {"view", "pose"} and "item" not in seen:
        raise ValueError("A pattern with {view} or {pose} needs {item} too.")
    return re.compile(expression, re.IGNORECASE)
