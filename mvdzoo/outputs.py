"""Writing results where other programs will open them."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from mvdzoo.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path | None, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV, in a file or on stdout. Text that a spreadsheet would run gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    write_text(path, buffer.getvalue())


def write_text(path: Path | None, text: str) -> None:
    if path is None:
        sys.stdout.write(text)
    else:
        write_atomically(path, text.encode(errors="surrogateescape"))


def file_name(text: str) -> str:
    """An id or view name as one harmless file name. Different texts give different names."""
    name = "".join(c if c.isalnum() or c in " -_." else quote(c, safe="") for c in text)
    return "%2E" + name[1:] if name.startswith(".") else name


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
