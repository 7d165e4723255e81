"""Reading a CSV manifest: long (one row a picture) or wide (one row an item)."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, Row, from_rows
from mvdzoo.views.picture_files import is_picture_name

_HEADERS = {
    "item": ("id", "item", "item_id", "sku", "product", "product_id", "object", "name"),
    "view": ("view", "view_name", "angle"),
    "label": ("label", "class", "category"),
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path", "image_path"),
}
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
Record = tuple[int, list[str]]  # line number, cells


def read_manifest(path: Path) -> MultiViewDataset:
    header, records = _read_table(path)
    keys = [name.casefold().replace(" ", "_").replace("-", "_") for name in header]
    columns = [i for i in range(len(header)) if any(is_picture_name(c[i]) for _, c in records)]
    item, view, label, named_path = (
        next((keys.index(name) for name in names if name in keys), None)
        for names in _HEADERS.values()
    )
    if named_path is not None:
        columns = [named_path]
    elif len(columns) > 1 and item in columns:
        columns.remove(item)
    if item is None and (view is not None or len(columns) > 1) and 0 not in (*columns, view, label):
        item = 0  # an id column under a name of the user's own
    if view is not None and (item is None or len(columns) > 1):
        raise ValueError(
            f"{path} has a view column, so it needs one id and one path column; it has {header}."
        )

    def rows() -> Iterator[Row]:
        for number, (line, cells) in enumerate(records):
            where = f"{path}, line {line}"
            identity = str(number) if item is None else cells[item]
            files = [i for i in columns if cells[i].casefold() not in _NO_VALUE]
            if not identity or (files and view is not None and not cells[view]):
                raise ValueError(f"{where}: the id or the view is empty.")
            if not files and view is None:
                raise ValueError(f"{where}: item {identity!r} has no picture. Remove the row.")
            for index in files:
                file = _existing(path.parent / cells[index].replace("\\", "/"), where)
                name = header[index] if view is None else cells[view]
                yield Row(
                    cells[index] if item is None and len(columns) == 1 else identity,
                    SINGLE_VIEW if view is None and index == named_path else name.casefold(),
                    file,
                    None if label is None else cells[label],
                )

    table = list(rows())
    naming: Naming = "named"
    if view is None and len(columns) == 1:
        naming = "poses" if len({row.item for row in table}) < len(table) else "single"
    return from_rows(table, naming)


def _existing(file: Path, where: str) -> Path:
    # macOS spells accents in file names differently from spreadsheets.
    spellings = (file, *(Path(unicodedata.normalize(form, str(file))) for form in ("NFC", "NFD")))
    if found := next(filter(Path.is_file, spellings), None):
        return found
    raise FileNotFoundError(f"{where}: there is no file {file}.")


def _read_table(path: Path) -> tuple[list[str], list[Record]]:
    """The header, and the rows below it. Title rows and blank rows are dropped."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    # The right delimiter is the one that leaves the most cells that name a picture.
    records = max(
        (_parse(text, delimiter) for delimiter in ",;\t|"),
        key=lambda rows: sum(len(cells) for _, cells in rows[:200] if _has_picture(cells)),
    )
    first = next((i for i, (_, cells) in enumerate(records) if _has_picture(cells)), None)
    if first is None:
        raise ValueError(
            f"{path} names no picture files. mvdzoo reads pictures, not feature vectors: "
            "give a table with the columns id, view and path."
        )
    if first == 0:
        raise ValueError(f"{path} has no header. Add one, such as id,view,path or id,front,side.")
    above = [cells for _, cells in records[:first]]
    header = max(reversed(above), key=lambda cells: sum(map(bool, cells)))
    body = [record for record in records[above.index(header) + 1 :] if record[1] != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise ValueError(f"{path}, line {line}: there are more cells than the header names.")
    return header, [(line, cells + [""] * (len(header) - len(cells))) for line, cells in body]


def _parse(text: str, delimiter: str) -> list[Record]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return [(line, cells) for line, cells in stripped if any(cells)]
    except csv.Error as error:
        raise ValueError(f"The manifest is not CSV at line {reader.line_num}: {error}") from error


def _has_picture(cells: list[str]) -> bool:
    return any(map(is_picture_name, cells))
