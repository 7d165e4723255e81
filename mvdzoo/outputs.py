"""Writing results where other programs will open them."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mvdzoo.files import atomic_path, write_atomically

# The report's files.js has the same. Spreadsheets skip spaces, and some take full-width signs.
FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_SPECIAL_NAME = re.compile(r"\.|(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.I)  # hidden, or a device


def write_table(path: Path | None, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV, in a file or on stdout. Text that a spreadsheet would run gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    text = buffer.getvalue()
    # Without a byte order mark, Excel reads a file in the machine's own code page.
    write_text(path, text if path is None or text.isascii() else f"\ufeff{text}")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """As `.npz`, under exactly this file name."""
    import numpy as np

    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def write_text(path: Path | None, text: str) -> None:
    if path is None:
        sys.stdout.write(text)
    else:
        write_atomically(path, text.encode(errors="surrogateescape"))


def file_name(text: str) -> str:
    """An id or view name as one harmless file name. Different texts give different names."""
    name = "".join(c if c.isalnum() or c in " -_." else quote(c, safe="") for c in text)
    if _SPECIAL_NAME.match(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    # Windows drops a last dot or space.
    return f"{name[:-1]}%{ord(name[-1]):02X}" if name.endswith((".", " ")) else name


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
