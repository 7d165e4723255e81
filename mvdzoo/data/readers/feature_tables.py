"""One view's feature vectors from a CSV file or a DataFrame, with their ids and labels."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdzoo.data.readers.tables import NO_VALUE, Record, filled_records
from mvdzoo.views.picture_files import is_picture_name
from mvdzoo.views.vector import Vectors

SUFFIXES = (".csv", ".tsv", ".txt")
LABEL_WORDS = ("labels", "label", "class", "gt", "gnd", "truth", "truelabel", "target")
_ID = re.compile(r"|ids?|item|sample|name|index|unnamed: 0|.*[_ .-]id|(item|sample|cell)id", re.I)
_NOT_IDS = {"", "total", "totals", "grand total", "sum", "mean", "average"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FIRST_ROWS = 50
_FIRST_CELLS = 50_000  # enough to tell numbers from a shop's export


@dataclass(frozen=True)
class FeatureTable:
    vectors: Vectors | None  # None if the table has only ids and labels
    ids: list[str] | None
    labels: list[str | None] | None


def is_feature_file(path: Any, *, with_numbers: bool = False) -> bool:
    """Whether it is a table of numbers or labels, and not a manifest of pictures."""
    if not isinstance(path, str | Path) or Path(path).suffix.lower() not in SUFFIXES:
        return False
    head: list[list[str]] = []
    for _, cells in islice(_records(Path(path).expanduser()), 20 * _FIRST_ROWS):
        head.append(cells)
        if len(head) * len(cells) > _FIRST_CELLS and len(head) > 2:
            break
    if with_numbers and not any(c and _is_value(c) for row in head for c in row[1:] or row):
        return False
    return bool(head) and not any("://" in c or is_picture_name(c) for row in head for c in row)


def read_feature_file(path: Path) -> FeatureTable:
    records = _records(path)
    head = list(islice(records, _FIRST_ROWS))
    header, body = _split_header(head)
    width = len(header or body[0][1])
    texts = {i for _, cells in body for i, cell in enumerate(cells) if not _is_value(cell)}
    item, label = _roles(header, texts)
    kept = [index for index in range(width) if index not in (item, label)]
    if header:  # spreadsheets leave empty columns behind
        kept = [i for i in kept if header[i] or any(any(row[i : i + 1]) for _, row in body)]
    names = tuple(header[index] for index in kept) if header else ()
    commas = [cell for _, cells in body for cell in cells if _DECIMAL_COMMA.fullmatch(cell)]
    decimal = "." if all(map(_THOUSANDS.fullmatch, commas)) else ","
    ids, labels, rows = [], [], []
    for line, cells in chain(body, records):
        if cells == header or cells[0].startswith("```"):
            continue
        if any(cells[width:]):
            raise ValueError(f"{path}, line {line}: there are more than {width} cells.")
        cells += [""] * (width - len(cells))
        if item is not None and cells[item].casefold() in _NOT_IDS:
            raise ValueError(
                f"{path}, line {line}: the id is {cells[item]!r}. Every row below the header must "
                "be an item: remove rows of units and totals."
            )
        ids.append("" if item is None else cells[item])
        labels.append("" if label is None else cells[label])
        rows.append(_numbers([cells[i] for i in kept], decimal, names, f"{path}, line {line}"))
    if not rows:
        raise ValueError(f"{path} has a header but no rows.")
    return FeatureTable(
        Vectors.of(np.stack(rows), path.stem, _distinct(names)) if kept else None,
        None if item is None else as_ids(ids),
        None if label is None else as_labels(labels),
    )


def read_feature_frame(frame: Any, view: str) -> FeatureTable:
    """A pandas or Polars table. Its ids are an id column, or else an index that is not 0, 1, …"""
    header = list(map(str, frame.columns))
    first = np.asarray(frame[frame.columns[0]]).tolist() if header else []
    item, label = _roles(header, {0} if any(isinstance(v, str) for v in first) else set())
    ids = None if item is None else as_ids(frame[frame.columns[item]])
    index = getattr(frame, "index", range(len(frame)))
    if ids is None and list(index) != list(range(len(frame))):
        ids = as_ids(index)
    kept = [column for i, column in enumerate(frame.columns) if i not in (item, label)]
    numbers = frame if len(kept) == len(header) else frame[kept]
    names = tuple(map(str, kept)) if any(isinstance(name, str) for name in kept) else ()
    return FeatureTable(
        Vectors.of(_frame_matrix(numbers, view), view, _distinct(names)) if kept else None,
        ids,
        None if label is None else as_labels(frame[frame.columns[label]]),
    )


def _frame_matrix(frame: Any, view: str) -> Any:
    if not hasattr(frame, "select_dtypes"):
        return frame.to_numpy()
    if len(others := frame.select_dtypes(exclude=["number", "bool"]).columns):
        raise ValueError(
            f"The column {others[0]!r} of the view {view!r} does not hold numbers. "
            "Drop it, or encode it with pandas.get_dummies."
        )
    # pandas hands only the stored values to SciPy, whatever stands in for the rest.
    if hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in frame.dtypes):
        return frame.sparse.to_coo()
    return frame.to_numpy(float, na_value=np.nan)


def as_ids(values: Any) -> list[str]:
    listed = values.tolist() if hasattr(values, "tolist") else values
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in listed)
    return [unicodedata.normalize("NFC", str(value)) for value in whole]


def as_labels(values: Any) -> list[str | None]:
    return [None if text.casefold() in ("", "nan", "<na>") else text for text in as_ids(values)]


def _records(path: Path) -> Iterator[Record]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(filter(str.strip, file), _FIRST_ROWS)) or [""]
            # Commas come last, because they may be decimal.
            usual = (d for d in "\t;|, " if median_high(line.count(d) for line in lines))
            file.seek(0)
            yield from filled_records(file, next(usual, ","), str(path))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _split_header(head: list[Record]) -> tuple[list[str] | None, list[Record]]:
    """Titles and comments above the header have far fewer cells than the rows have."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    usual = median_high(filled)
    start = next(
        row
        for row, (count, (_, cells)) in enumerate(zip(filled, head, strict=True))
        if count >= usual or (count > usual / 2 and cells[0][:1] != "#") or cells[0] == ""
    )
    first, body = head[start][1], head[start + 1 :]
    is_header = (
        not all(map(_is_value, first[1:] or first))
        or (_ID.fullmatch(first[0]) and not _is_value(first[0]))
        or first[0] == ""
        or first == list(map(str, range(len(first))))  # as pandas numbers unnamed columns
    )
    if not is_header:
        return None, head[start:]
    # R leaves out the header of its row names.
    lacks_one = body and all(len(cells) == len(first) + 1 and cells[-1] for _, cells in body)
    return [""] * bool(lacks_one) + first, body


def _roles(header: Sequence[str] | None, texts: set[int]) -> tuple[int | None, int | None]:
    """The columns of the ids and of the labels. `texts` are those that do not hold numbers."""
    keys = [name.casefold() for name in header or ()]
    label = next((keys.index(word) for word in LABEL_WORDS if word in keys), None)
    if label is None and len(keys) == 2 and keys[1] == "y" and _ID.fullmatch(keys[0]):
        label = 1
    named = [
        i for i, key in enumerate(keys) if key in ("id", "ids") or (not i and _ID.fullmatch(key))
    ]
    item = next(iter(named), 0 if 0 in texts and label != 0 else None)
    return item, label


def _is_value(cell: str) -> bool:
    try:
        _number(cell, ",")
    except ValueError:
        return False
    return True


def _number(cell: str, decimal: str) -> float:
    word = cell.casefold()
    if word in NO_VALUE:
        return np.nan
    if word in ("true", "false"):
        return word == "true"
    if "_" in cell:  # Python reads 1_2 as 12
        raise ValueError(cell)
    return float(cell.replace(decimal, ".").replace("−", "-"))


def _numbers(cells: list[str], decimal: str, names: tuple[str, ...], where: str) -> NDArray[Any]:
    if decimal == "." and "_" not in "".join(cells):
        with suppress(ValueError):  # most rows hold plain numbers alone
            return np.fromiter(map(float, cells), np.float64, len(cells))
    row = np.empty(len(cells), np.float64)
    for index, cell in enumerate(cells):
        try:
            if decimal == "," and "." in cell:
                raise ValueError(cell)
            row[index] = _number(cell, decimal)
        except ValueError:
            raise ValueError(
                f"{where}: {cell!r:.40} in column {repr(names[index]) if names else index} is not "
                "a plain number. Write numbers as 1234.5, and leave out columns of text."
            ) from None
    return row


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Names serve to match columns, so they count only if no two are alike."""
    listed = tuple(names)
    return listed if len(set(listed)) == len(listed) else ()
