"""A table that names pictures or holds text: one row a picture, or one row an item."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, Row, examples, from_rows
from mvdzoo.data.readers.folders.layouts import VIEW_WORD
from mvdzoo.data.readers.tables import TableOptions
from mvdzoo.data.readers.tables.cells import NO_VALUE, ROW_NUMBER, Table
from mvdzoo.views.picture_files import SUFFIXES, is_picture_name
from mvdzoo.views.text import Text

# Each role's headers, from the likeliest down.
_ITEM = (
    *("id", "item", "item_id", "handle", "url_handle", "sku", "item_sku", "product"),
    *("product_id", "object", "object_id", "name"),
)
_VIEW = ("view", "view_name", "angle")
_LABEL = ("label", "class", "category", "categories", "product_category")
_PATH = ("path", "file", "filename", "file_name", "filepath", "file_path", "image_path")
_MAYBE_CLASSES = ("item", "product", "object", "name")
_HANDLES = ("handle", "url_handle")  # Shopify gives a product several rows
_SUFFIX = "|".join(map(re.escape, sorted(SUFFIXES)))
_LIST_BREAK = re.compile(rf"({_SUFFIX})\s*[,;|\n]\s*", re.I)
_ADDRESS = re.compile(r"(https?|ftp|s3|gs)://", re.I)
_PICTURE_ADDRESS = re.compile(rf"{_ADDRESS.pattern}\S+({_SUFFIX})\b", re.I)
_MOST_NUMBERS = 7  # columns of them: a shop has prices, weights and stock


class _Columns(NamedTuple):
    pictures: list[int]
    texts: list[int]
    item: int | None
    view: int | None
    label: int | None


def is_manifest(table: Table, folder: Path, options: TableOptions) -> bool:
    """As against measurements, which may name the file or the link that they came from."""
    ignored = table.find(options.ignore)
    words = [c for c in range(len(table.header)) if c not in ignored and table.is_text(c)]
    cells = (cell for c in words for cell in islice(filter(None, table.text(c)), 1000))
    if any(_find(folder, name) for cell in cells for name in _pictures_in(cell)):
        return True
    if len(table.header) - len(words) > max(_MOST_NUMBERS, 2 * len(words)):
        return False
    return (
        bool(options.text)
        or any(any(_names(table, column)) for column in words)
        or len(words) == len(table.header)
    )


def read_manifest(table: Table, folder: Path, options: TableOptions) -> MultiViewDataset:
    notes: list[str] = []
    texts = table.find(options.text)
    pictures = _picture_columns(table, folder, texts, table.find(options.ignore), notes)
    if not table.has_header:
        raise ValueError(f"{table.name} has no header. Add one, such as id,front,side.")
    view = next((c for c in table.find(_VIEW) if pictures and c not in pictures + texts), None)
    label = next((c for c in table.find(options.label_column or _LABEL) if c not in pictures), None)
    columns = _Columns(pictures, texts, None, view, label)
    item = next(iter(table.find(options.id_column) or _id_columns(table, columns)), None)
    if view is not None and item is None:
        raise ValueError(f"{table.name} has a view column, so it needs an id: {table.header}.")
    columns = columns._replace(item=item)
    owners, rows = _rows(table, columns, folder, notes)
    items = list(dict.fromkeys(row.item for row in rows))
    spellings = Counter(map(str.casefold, items))
    if alike := [item for item in items if spellings[item.casefold()] > 1]:
        notes.append(f"Ids that differ only in case are separate items: {examples(alike)}")
    naming = _naming(table, columns, [row for row in rows if row.path])
    if naming == "poses":  # an export names one file as main picture, thumbnail and variant's
        rows = list({(row.item, row.path): row for row in rows}.values())
        most = max(Counter(row.item for row in rows if row.path).values())
        naming = "single" if most == len(pictures) == 1 else "poses"

    def by_item(column: int) -> list[list[str]]:
        found: dict[str, dict[str, None]] = {}
        for owner, cell in zip(owners, table.text(column), strict=True):
            found.setdefault(owner, {})[cell] = None
        return [list(filter(None, found[item])) for item in items]

    words = {table.header[column].casefold(): Text(by_item(column)) for column in texts}
    if naming == "single" and len(words) > (not pictures):
        naming = "named"
    others = {
        name: [cells[0] if cells else None for cells in by_item(column)]
        for column, name in enumerate(table.header)
        if name and column not in (*pictures, item, view)
    }
    is_named_by_path = item is None and len(pictures) == 1 and is_picture_name(items[0])
    return replace(
        from_rows(rows, naming, notes, words),
        columns=others,
        id_source="files" if is_named_by_path else "rows" if item is None else "user",
    )


def _rows(
    table: Table, columns: _Columns, folder: Path, notes: list[str]
) -> tuple[list[str], list[Row]]:
    """The item of each of the table's rows; and a row for each picture, or for text alone."""
    pictures, texts, item, view, label = columns
    is_export = len(list(filter(None, table.header))) > len({*pictures, item, label} - {None})
    owners: list[str] = []
    rows: list[Row] = []
    labels: dict[str, str] = {}  # an export may give it on an item's first row alone
    empty: dict[str, None] = {}
    has_words = [Text(table.text(column)).present for column in texts]
    for row in range(len(table.frame)):
        names = [(c, name) for c in pictures for name in _pictures_in(table.text(c)[row], True)]
        has_text = any(present[row] for present in has_words)
        owner = names[0][1] if len(pictures) == len(names) == 1 else str(row)
        owners.append(owner := owner if item is None else table.text(item)[row])
        if ((names or has_text) and not owner) or (
            names and view is not None and not table.text(view)[row]
        ):
            raise ValueError(f"{table.where(row)}: the id or the view is empty.")
        if not names and not is_export:
            raise ValueError(f"{table.where(row)}: item {owner!r} has no picture. Remove the row.")
        if label is not None and table.text(label)[row]:
            labels[owner] = table.text(label)[row]
        for column, name in names:
            file = _find(folder, name) or _refuse(table.where(row), folder, name)
            rows.append(Row(owner, _view(table, columns, row, column), file, labels.get(owner)))
        if has_text and not names:
            rows.append(Row(owner, "", None, labels.get(owner)))
        elif not names:
            empty[owner or f"line {table.frame.index[row]}"] = None
    items, what = {row.item for row in rows}, "picture" + " or text" * bool(texts)
    if not items:
        raise ValueError(f"No row of {table.name} has a {what}.")
    if without := [owner for owner in empty if owner not in items]:
        notes.append(f"Left out {len(without)} item(s) that have no {what}: {examples(without)}")
    return owners, rows


def _view(table: Table, columns: _Columns, row: int, column: int) -> str:
    name, is_alone = table.header[column] or f"view{column}", len(columns.pictures) == 1
    if columns.view is not None:
        name = table.text(columns.view)[row] + ("" if is_alone else f"_{name}")
    elif is_alone and table.keys[column] in _PATH:
        name = SINGLE_VIEW
    return unicodedata.normalize("NFC", name).casefold()


def _naming(table: Table, columns: _Columns, rows: list[Row]) -> Naming:
    if columns.view is not None:
        return "named"
    repeats = len({row[:2] for row in rows}) < len(rows)
    if len(columns.pictures) <= 1:
        # In `id,front,side` with no front yet, the pictures are still sides.
        views = [i for i, name in enumerate(table.header) if VIEW_WORD.fullmatch(name)]
        has_gap = {*columns.pictures} & {*views} and not all(any(table.text(i)) for i in views)
        return "poses" if repeats else "named" if has_gap else "single"
    # Otherwise a view that an item has twice is a mistake, which `from_rows` names.
    cells = (cell for column in columns.pictures for cell in table.text(column))
    has_handles = columns.item is not None and table.keys[columns.item] in _HANDLES
    is_export = has_handles or any(len(_pictures_in(cell)) > 1 for cell in cells)
    return "poses" if repeats and is_export else "named"


def _picture_columns(
    table: Table, folder: Path, texts: list[int], ignored: list[int], notes: list[str]
) -> list[int]:
    """Beside columns of files or text, one that names no file at all is an id or an address."""
    free = [c for c in range(len(table.header)) if c not in texts + ignored]
    columns = [column for column in free if any(_names(table, column))]
    if not columns and not texts:
        if any(_ADDRESS.match(cell) for column in free for cell in table.text(column)):
            raise ValueError(f"{table.name} has web addresses (URLs), not files. Download them.")
        raise ValueError(
            f"{table.name} has no column of picture files or of numbers, only "
            f"{examples(table.header, 8)}. Name columns of text with text= or --text-column."
        )
    found = [c for c in columns if any(_find(folder, name) for name in _names(table, c))]
    addresses = [c for c in columns if _ADDRESS.match(next(_names(table, c)))]
    if not found and not (texts and addresses == columns):
        return columns
    ids = table.find(_ITEM)
    kept = [c for c in columns if c in found or (found and VIEW_WORD.fullmatch(table.header[c]))]
    for column in (c for c in columns if c not in kept + ids):
        why = "holds web addresses" if column in addresses else "names no file here"
        notes.append(f"Left out the column {table.header[column]!r}, which {why}.")
    return [column for column in kept if column not in ids] or kept


def _id_columns(table: Table, columns: _Columns) -> list[int]:
    """Those that may hold the ids, from the likeliest down."""
    pictures, texts, _, view, label = columns
    cells = zip(*map(table.text, pictures or texts), strict=True)
    used = [any(map(_pictures_in if pictures else bool, row)) for row in cells]

    def values(column: int) -> list[str]:
        return [cell for cell, is_used in zip(table.text(column), used, strict=True) if is_used]

    def repeats(column: int) -> bool:
        return len(set(values(column))) < sum(used)

    def tells_rows_apart(column: int) -> bool:
        views = values(column if view is None else view)
        return len(set(zip(values(column), views, strict=True))) == sum(used)

    named = [c for c in table.find(_ITEM) if c not in pictures + texts and any(values(c))]
    named.sort(key=lambda column: not all(values(column)))
    # Otherwise the ids have a name of the user's own. A caption, after the pictures, has spaces.
    own = [
        column
        for column in range(len(table.header) if pictures else min(texts))
        if column not in (*pictures, *texts, view, label)
        if not (ROW_NUMBER.fullmatch(table.keys[column]) and all(map(str.isdigit, values(column))))
        if all(values(column)) and tells_rows_apart(column)
        if column < min(pictures or texts) or not any(" " in value for value in values(column))
    ]
    # In a row per picture, an `id` that never repeats only numbers the rows.
    joining = []
    if view is not None:
        joining = [column for column in named + own if repeats(column) and tells_rows_apart(column)]
    elif len(pictures) == 1:
        own = []
        if named and table.keys[named[0]] == "id":
            joining = [c for c in named if repeats(c) and table.keys[c] not in _MAYBE_CLASSES]
    return [column for column in joining if all(values(column))] + named + own


def _pictures_in(cell: str, expected: bool = False) -> list[str]:
    """The pictures that a cell names. Where one is `expected`, any value is taken for one."""
    if is_picture_name(cell):
        return _LIST_BREAK.sub("\\1\0", cell).split("\0")
    is_picture = cell.casefold() not in NO_VALUE if expected else _PICTURE_ADDRESS.match(cell)
    return [cell] if is_picture else []


def _names(table: Table, column: int) -> Iterator[str]:
    return (name for cell in table.text(column) for name in _pictures_in(cell))


def _find(folder: Path, name: str) -> Path | None:
    if _ADDRESS.match(name):
        return None
    name = name.replace("\\", "/")
    # macOS spells accents in file names differently from spreadsheets, and Magento starts a
    # relative path with a slash.
    for spelling in (name, unicodedata.normalize("NFD", name), name.lstrip("/")):
        if os.path.isfile(file := folder / spelling):
            return file
    return None


def _refuse(where: str, folder: Path, name: str) -> Path:
    if _ADDRESS.match(name):
        raise ValueError(
            f"{where}: {name:.80} is a web address (URL), and mvdzoo fetches nothing. Download the "
            "pictures and give their paths, or leave the column out with ignore= or --ignore."
        )
    raise FileNotFoundError(
        f"{where}: there is no file {folder / name}. If that column is no view, leave it out "
        "with ignore= or --ignore."
    )
