"""Finding the header and the rows in a CSV text, as spreadsheets and shops export it."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from mvdzoo.views.picture_files import SUFFIXES, is_picture_name

# For each role, its headers from the likeliest down.
HEADERS = {
    "item": (
        *("id", "item", "item_id", "handle", "url_handle", "sku", "item_sku", "product"),
        *("product_id", "object", "object_id", "name"),
    ),
    "view": ("view", "view_name", "angle"),
    "label": ("label", "class", "category", "categories", "product_category"),
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path", "image_path"),
}
_KNOWN = {name for names in HEADERS.values() for name in names}
NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "<na>"}
_SUFFIX = "|".join(map(re.escape, sorted(SUFFIXES)))
_LIST_BREAK = re.compile(rf"({_SUFFIX})\s*[,;|\n]\s*", re.I)
_ADDRESS = re.compile(r"(https?|ftp|s3|gs)://", re.I)
_PICTURE_ADDRESS = re.compile(rf"{_ADDRESS.pattern}\S+({_SUFFIX})\b", re.I)
_FIRST_ROWS = 2000

Record = tuple[int, list[str]]  # line number, cells


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    records: list[Record]

    @cached_property
    def keys(self) -> list[str]:
        return list(map(_key, self.header))

    def column(self, index: int) -> Iterator[str]:
        return (cells[index] for _, cells in self.records)

    def find(self, role: str, without: Collection[int] = ()) -> Iterator[int]:
        """The columns whose header says that they have this role."""
        found = (self.keys.index(name) for name in HEADERS[role] if name in self.keys)
        return (column for column in found if column not in without)


def is_address(text: str) -> bool:
    return bool(_ADDRESS.match(text))


def pictures_in(cell: str, expected: bool = False) -> list[str]:
    """The pictures that a cell names. Where one is `expected`, any value is taken for one."""
    if is_picture_name(cell):
        return _LIST_BREAK.sub("\\1\0", cell).split("\0")
    is_picture = cell.casefold() not in NO_VALUE if expected else _PICTURE_ADDRESS.match(cell)
    return [cell] if is_picture else []


def parse_table(text: str, name: str) -> Table:
    """Title rows, blank rows and repeats of the header are dropped."""

    def records(delimiter: str) -> Iterator[Record]:
        return filled_records(io.StringIO(text), delimiter, name)

    def fitness(delimiter: str) -> tuple[int, ...]:
        try:
            rows = [cells for _, cells in islice(records(delimiter), _FIRST_ROWS)]
        except ValueError:
            return (-1,)
        return max(_header_scores(rows), default=(0,))[:-1]

    numbered = list(records(max(",;\t|", key=fitness)))
    rows = [cells for _, cells in numbered]
    if not any(pictures_in(cell) for cells in rows for cell in cells):
        if any(is_address(cell) for cells in rows for cell in cells):
            raise ValueError(f"{name} has web addresses (URLs) but no files. Download them first.")
        raise ValueError(
            f"{name} names no picture files. Give a table with the columns id, view and path. "
            "Feature vectors need columns of numbers."
        )
    if not (scores := _header_scores(rows)):
        raise ValueError(f"{name} has no header. Add one, such as id,view,path or id,front,side.")
    start = max(scores)[-1]
    header = rows[start]
    body = [(line, cells) for line, cells in numbered[start + 1 :] if cells != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise ValueError(f"{name}, line {line}: there are more cells than the header names.")
        cells += [""] * (len(header) - len(cells))
    return Table(name, header, body)


def _header_scores(rows: list[list[str]]) -> list[tuple[int, ...]]:
    """How like a header each row above the first picture is. A score ends in its row's index."""
    first = next((i for i, cells in enumerate(rows) if any(map(pictures_in, cells))), 0)
    pictured = [i for i, cell in enumerate(rows[first]) if pictures_in(cell)] if first else []
    return [
        (
            sum(_key(cell) in _KNOWN for cell in cells),
            all(i < len(cells) and cells[i].casefold() not in NO_VALUE for i in pictured),
            sum(map(bool, cells)),
            index,
        )
        for index, cells in enumerate(rows[:first])
    ]


def filled_records(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Record]:
    """The rows that are not blank, one at a time."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"{name} is not CSV at line {reader.line_num}: {error}") from error


def _key(header: str) -> str:
    return header.casefold().replace(" ", "_").replace("-", "_")
