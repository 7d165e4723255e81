"""Reading a table that names pictures: one row a picture, or one row an item."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, Row, examples, from_rows
from mvdzoo.data.layouts import VIEW_WORD
from mvdzoo.data.tables import HEADERS, Table, is_address, parse_table, pictures_in

_ROW_NUMBERS = {"", "#", "index", "idx", "row", "no", "no.", "nr", "unnamed:_0", "level_0"}
_HANDLES = ("handle", "url_handle")  # Shopify gives a product several rows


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
    columns = _picture_columns(table, folder, notes)
    view, label = (next(table.find(role, columns), None) for role in ("view", "label"))
    item = _id_column(table, columns, view, label)
    if view is not None and item is None:
        raise ValueError(f"{table.name} has a view column, so it needs an id: {table.header}.")

    def view_name(cells: list[str], column: int) -> str:
        own = table.header[column] or f"view{columns.index(column)}"
        if view is not None:
            return cells[view] if len(columns) == 1 else f"{cells[view]}_{own}"
        return SINGLE_VIEW if len(columns) == 1 and table.keys[column] in HEADERS["path"] else own

    rows: list[Row] = []
    labels: dict[str, str] = {}
    empty: dict[str, None] = {}
    has_lists = False
    for number, (line, cells) in enumerate(table.records):
        where = f"{table.name}, line {line}"
        names = [(column, name) for column in columns for name in pictures_in(cells[column], True)]
        has_lists |= len(dict(names)) < len(names)
        identity = str(number) if item is None else cells[item]
        if item is None and len(columns) == len(names) == 1:
            identity = names[0][1]
        if names and (not identity or (view is not None and not cells[view])):
            raise ValueError(f"{where}: the id or the view is empty.")
        if label is not None and cells[label]:
            labels.setdefault(identity, cells[label])
        if (
            not names
            and view is None
            and len(table.header) <= len({*columns, item, label} - {None})
        ):
            raise ValueError(f"{where}: item {identity!r} has no picture. Remove the row.")
        if not names:  # a shop's export lists products that have no photo yet
            empty[identity or f"line {line}"] = None
        for column, name in names:
            file = _find(folder, name) or _refuse(where, folder, name)
            own_label = None if label is None else cells[label] or labels.get(identity)
            rows.append(Row(identity, view_name(cells, column).casefold(), file, own_label))

    items = {row.item for row in rows}
    if without := [identity for identity in empty if identity not in items]:
        notes.append(f"Left out {len(without)} item(s) that have no picture: {examples(without)}")
    naming: Naming = "named"
    if view is None and len(columns) == 1:
        naming = "poses" if len(items) < len(rows) else "single"
    elif view is None and (has_lists or (item is not None and table.keys[item] in _HANDLES)):
        naming = "poses" if len({row[:2] for row in rows}) < len(rows) else "named"
    if naming == "poses":  # an export names one file as main picture, thumbnail and variant's
        rows = list({(row.item, row.path): row for row in rows}.values())
        naming = "single" if len(rows) == len(items) and len(columns) == 1 else "poses"
    return from_rows(rows, naming, notes)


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
    # Otherwise the ids stand before the pictures, under a name of the user's own.
    own = [
        column
        for column in range(pictures[0])
        if column not in (view, label) and not is_row_number(column)
        if all(values(column)) and tells_rows_apart(column)
    ]
    if view is None and len(pictures) == 1:
        own = []
    # In a row per picture, an `id` that never repeats only numbers the rows.
    joining = [column for column in named if repeats(column) and table.keys[column] != "name"]
    if view is not None:
        joining = [column for column in named + own if repeats(column) and tells_rows_apart(column)]
    elif len(pictures) > 1 or not named or table.keys[named[0]] != "id":
        joining = []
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
