"""Reading a table that names pictures: one row a picture, or one row an item."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, Row, examples, from_rows
from mvdzoo.data.readers.layouts import VIEW_WORD
from mvdzoo.data.readers.tables import HEADERS, Table, is_address, parse_table, pictures_in

_ROW_NUMBERS = {"", "#", "index", "idx", "row", "no", "no.", "nr", "unnamed:_0", "level_0"}
_MAYBE_CLASSES = ("item", "product", "object", "name")
_HANDLES = ("handle", "url_handle")  # Shopify gives a product several rows


class _Columns(NamedTuple):
    pictures: list[int]
    item: int | None
    view: int | None
    label: int | None


def read_manifest(path: Path) -> MultiViewDataset:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    return _read(parse_table(text, str(path)), path.parent)


def is_data_frame(source: Any) -> bool:
    return hasattr(source, "columns") and (
        hasattr(source, "to_csv") or hasattr(source, "write_csv")
    )


def read_data_frame(frame: Any) -> MultiViewDataset:
    """A pandas or Polars table, as its CSV in the working folder would be read."""
    text = frame.to_csv() if hasattr(frame, "to_csv") else frame.write_csv()
    return _read(parse_table(text, "The DataFrame"), Path())


def _read(table: Table, folder: Path) -> MultiViewDataset:
    notes: list[str] = []
    pictures = _picture_columns(table, folder, notes)
    view, label = (next(table.find(role, pictures), None) for role in ("view", "label"))
    columns = _Columns(pictures, _id_column(table, pictures, view, label), view, label)
    if view is not None and columns.item is None:
        raise ValueError(f"{table.name} has a view column, so it needs an id: {table.header}.")
    rows = _rows(table, columns, folder, notes)
    items = list(dict.fromkeys(row.item for row in rows))
    spellings = Counter(map(str.casefold, items))
    if alike := [item for item in items if spellings[item.casefold()] > 1]:
        notes.append(f"Ids that differ only in case are separate items: {examples(alike)}")
    naming = _naming(table, columns, rows)
    if naming == "poses":  # an export names one file as main picture, thumbnail and variant's
        rows = list({(row.item, row.path): row for row in rows}.values())
        naming = "single" if len(rows) == len(items) and len(pictures) == 1 else "poses"
    dataset = from_rows(rows, naming, notes)
    owners = [_identity(columns, n, cells) for n, (_, cells) in enumerate(table.records)]
    others = {}
    for column, name in enumerate(table.header):
        if name and column not in (*pictures, columns.item, view, label):
            cells = zip(owners, table.column(column), strict=True)
            first = {item: cell for item, cell in reversed(list(cells)) if cell}
            others[name] = [first.get(item) for item in dataset.ids]
    source = "user" if columns.item is not None else "files" if naming == "single" else "rows"
    return replace(dataset, columns=others, id_source=source)


def _identity(columns: _Columns, number: int, cells: list[str]) -> str:
    if columns.item is not None:
        return unicodedata.normalize("NFC", cells[columns.item])
    names = pictures_in(cells[columns.pictures[0]], True)
    return (
        unicodedata.normalize("NFC", names[0])
        if len(columns.pictures) == len(names) == 1
        else str(number)
    )


def _rows(table: Table, columns: _Columns, folder: Path, notes: list[str]) -> list[Row]:
    pictures, item, view, label = columns
    is_export = len(table.header) > len({*pictures, item, label} - {None})
    rows: list[Row] = []
    labels: dict[str, str] = {}  # an export may give it on an item's first row alone
    unpictured: dict[str, None] = {}
    for number, (line, cells) in enumerate(table.records):
        where = f"{table.name}, line {line}"
        names = [(column, name) for column in pictures for name in pictures_in(cells[column], True)]
        identity = _identity(columns, number, cells)
        if names and (not identity or (view is not None and not cells[view])):
            raise ValueError(f"{where}: the id or the view is empty.")
        if not names and not is_export:
            raise ValueError(f"{where}: item {identity!r} has no picture. Remove the row.")
        if not names:
            unpictured[identity or f"line {line}"] = None
        if label is not None and cells[label]:
            labels[identity] = unicodedata.normalize("NFC", cells[label])
        for column, name in names:
            file = _find(folder, name) or _refuse(where, folder, name)
            rows.append(
                Row(identity, _view(table, columns, cells, column), file, labels.get(identity))
            )
    items = {row.item for row in rows}
    if without := [identity for identity in unpictured if identity not in items]:
        notes.append(f"Left out {len(without)} item(s) that have no picture: {examples(without)}")
    return rows


def _view(table: Table, columns: _Columns, cells: list[str], column: int) -> str:
    name, is_alone = table.header[column] or f"view{column}", len(columns.pictures) == 1
    if columns.view is not None:
        name = cells[columns.view] if is_alone else f"{cells[columns.view]}_{name}"
    elif is_alone and table.keys[column] in HEADERS["path"]:
        name = SINGLE_VIEW
    return unicodedata.normalize("NFC", name).casefold()


def _naming(table: Table, columns: _Columns, rows: list[Row]) -> Naming:
    if columns.view is not None:
        return "named"
    repeats = len({row[:2] for row in rows}) < len(rows)
    if len(columns.pictures) == 1:
        # In `id,front,side` with no front yet, the pictures are still sides.
        views = [i for i, name in enumerate(table.header) if VIEW_WORD.fullmatch(name)]
        has_gap = columns.pictures[0] in views and not all(any(table.column(i)) for i in views)
        return "poses" if repeats else "named" if has_gap else "single"
    # Otherwise a view that an item has twice is a mistake, which `from_rows` names.
    cells = (cell for column in columns.pictures for cell in table.column(column))
    has_handles = columns.item is not None and table.keys[columns.item] in _HANDLES
    is_export = has_handles or any(len(pictures_in(cell)) > 1 for cell in cells)
    return "poses" if repeats and is_export else "named"


def _picture_columns(table: Table, folder: Path, notes: list[str]) -> list[int]:
    """Beside columns of files, one that names no file at all is text: an id or an address."""

    def names(column: int) -> Iterator[str]:
        return (name for cell in table.column(column) for name in pictures_in(cell))

    columns = [column for column in range(len(table.header)) if any(names(column))]
    found = [column for column in columns if any(_find(folder, name) for name in names(column))]
    if not found:
        return columns
    ids = set(table.find("item"))
    kept = [c for c in columns if c in found or VIEW_WORD.fullmatch(table.header[c])]
    for column in (c for c in columns if c not in kept and c not in ids):
        why = "holds web addresses" if is_address(next(names(column))) else "names no file here"
        notes.append(f"Left out the column {table.header[column]!r}, which {why}.")
    return [column for column in kept if column not in ids] or kept


def _id_column(
    table: Table, pictures: list[int], view: int | None, label: int | None
) -> int | None:
    pictured = [cells for _, cells in table.records if any(pictures_in(cells[c]) for c in pictures)]

    def values(column: int) -> list[str]:
        return [cells[column] for cells in pictured]

    def repeats(column: int) -> bool:
        return len(set(values(column))) < len(pictured)

    def is_row_number(column: int) -> bool:
        return table.keys[column] in _ROW_NUMBERS and all(map(str.isdigit, values(column)))

    def tells_rows_apart(column: int) -> bool:
        views = values(column if view is None else view)
        return len(set(zip(values(column), views, strict=True))) == len(pictured)

    named = [column for column in table.find("item", pictures) if any(values(column))]
    named.sort(key=lambda column: not all(values(column)))
    # Otherwise the ids have a name of the user's own. A caption, after the pictures, has spaces.
    own = [
        column
        for column in range(len(table.header))
        if column not in (*pictures, view, label) and not is_row_number(column)
        if all(values(column)) and tells_rows_apart(column)
        if column < pictures[0] or not any(" " in value for value in values(column))
    ]
    # In a row per picture, an `id` that never repeats only numbers the rows.
    joining = []
    if view is not None:
        joining = [column for column in named + own if repeats(column) and tells_rows_apart(column)]
    elif len(pictures) == 1:
        own = []
        if named and table.keys[named[0]] == "id":
            joining = [c for c in named if repeats(c) and table.keys[c] not in _MAYBE_CLASSES]
    return next(iter([c for c in joining if all(values(c))] + named + own), None)


def _find(folder: Path, name: str) -> Path | None:
    if is_address(name):
        return None
    name = name.replace("\\", "/")
    # macOS spells accents in file names differently from spreadsheets, and Magento starts a
    # relative path with a slash.
    spellings = (unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    for spelling in (name, *spellings, name.lstrip("/")):
        if (file := folder / spelling).is_file():
            return file
    return None


def _refuse(where: str, folder: Path, name: str) -> Path:
    if is_address(name):
        raise ValueError(
            f"{where}: {name:.80} is a web address (URL), and mvdzoo fetches nothing. "
            "Download the pictures, and put their paths in the table."
        )
    raise FileNotFoundError(f"{where}: there is no file {folder / name}.")
