"""Any table's header and cells, through pandas."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import IO, Any

import numpy as np
import pandas as pd

from mvdzoo.data.dataset import LABEL_WORDS, as_ids
from mvdzoo.data.readers.tables import TEXT_SUFFIXES, TableOptions
from mvdzoo.extras import require_extra
from mvdzoo.views.picture_files import is_picture_name

NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "<na>"}
PROSE = re.compile(r"(read.?me|licen[cs]e|notes?|legend|changelog|requirements|citation)\b", re.I)
# These match a header's `key`.
ID = re.compile(
    r"ids?|.*_ids?|item|name|sku|handle|barcode|"
    r"(sample|patient|subject|participant|donor|case|item)_?(id|name|barcode|no|number)?|"
    r"cell_?(id|name|barcode)?|entrez|(entrez|gene|probe)_?id|gene"
)
ROW_NUMBER = re.compile(r"|index|idx|row|no|nr|unnamed:_0(_1)?|level_0")
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(inf(inity)?|(\d+|[1-9]\d?\d?([{other}\s']\d\d\d)+|(?=.\d))([{mark}]\d*)?"
        r"(e[-+]?\d+)?)",
        re.I,
    )
    for mark, other in (".,", ",.")
}
_DIGITS = {
    ".": str.maketrans("−", "-", ",' \xa0\u202f"),
    ",": str.maketrans("−,", "-.", ".' \xa0\u202f"),
}
_HEAD_CHARACTERS, _HEAD_COLUMNS = 100_000, 200  # enough to see the layout, and quick beside pandas
_BROKEN = (csv.Error, pd.errors.ParserError, EOFError, zlib.error, gzip.BadGzipFile)


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # for messages
    header: list[str]
    frame: Any  # its columns are numbered, and its index holds the line numbers
    has_header: bool = True
    index_width: int = 0  # how many of the first columns were a DataFrame's index
    decimal: str = "."
    doubt: str | None = None  # a cell whose mark may be decimal, or part thousands
    is_guessed: bool = False  # whether it has a header
    _texts: dict[int, list[str]] = field(default_factory=dict)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(key, self.header))

    @cached_property
    def is_parsed(self) -> list[bool]:
        """Which columns pandas holds as numbers."""
        return [dtype.kind in "biuf" for dtype in self.frame.dtypes]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: column for column, name in reversed(list(enumerate(self.keys)))}

    def find(self, names: Iterable[str]) -> list[int]:
        """The columns of these names, in the names' order."""
        return [self._places[name] for name in map(key, names) if name in self._places]

    def text(self, column: int) -> list[str]:
        if column not in self._texts:
            cells = self.frame.iloc[:, column].astype(object)
            filled = cells.where(cells.notna(), "").tolist()
            lines = (
                "\n".join(as_ids(c)) if isinstance(c, list | np.ndarray) else c for c in filled
            )
            self._texts[column] = list(map(str.strip, as_ids(lines)))
        return self._texts[column]

    def is_text(self, column: int) -> bool:
        """As against numbers with some faulty cells, which `numbers` names."""
        if self.is_parsed[column]:
            return False
        filled = list(islice((c for c in self.text(column) if c.casefold() not in NO_VALUE), 200))
        return 5 * sum(map(_is_number, filled)) < len(filled)

    def numbers(self, columns: Sequence[int]) -> Any:
        if self.doubt:
            raise ValueError(
                f"{self.name}: {self.doubt!r} is not a plain number, as its mark may be decimal or "
                "part thousands. Say which mark is decimal, with decimal= or --decimal."
            )
        dtypes = self.frame.dtypes.tolist()
        # pandas hands only the stored values to SciPy, whatever stands in for the rest.
        if all(getattr(dtypes[column], "fill_value", 1) == 0 for column in columns):
            return self.frame.iloc[:, columns].sparse.to_coo()
        # Picking thousands of columns takes pandas as long as parsing them. So NumPy picks, and
        # the text, which `text` keeps, is blanked.
        for column in (column for column, is_parsed in enumerate(self.is_parsed) if not is_parsed):
            self.text(column)
            self.frame.isetitem(column, np.nan)
        matrix = self.frame.to_numpy(float)[:, columns]
        for place, column in ((p, c) for p, c in enumerate(columns) if not self.is_parsed[c]):
            values = [_number(cell, self.decimal) for cell in self.text(column)]
            if None in values:
                row, name = values.index(None), self.header[column] or column
                raise ValueError(
                    f"{self.where(row)}: {self.text(column)[row]!r:.40} in column {name!r} is not "
                    f"a plain number such as 1234{self.decimal}5. Mend or empty the cell, remove "
                    "rows of units and notes, or pass ignore= (--ignore) or decimal= (--decimal)."
                )
            matrix[:, place] = values
        return matrix

    def where(self, row: int) -> str:
        return f"{self.name}, line {self.frame.index[row]}"


def key(header: str) -> str:
    """`Sample ID`, `SampleID` and `sample.id` as `sample_id`."""
    if header.isalnum() and header[-1] not in "Dd":  # as most of a wide table's are
        return header.casefold()
    return re.sub(r"[ .-]+|(?<=[a-z])(?=I[Dd]$)", "_", header.strip("# ")).casefold()


def open_tables(source: Any, name: str, options: TableOptions) -> dict[str, Any]:
    """By view name, a `Table` or an AnnData object: one, or one for each sheet or modality."""
    if not isinstance(source, Path):
        if not hasattr(source, "obs_names"):
            return {name: from_frame(source, f"The table {name!r}")}
        if hasattr(source, "mod"):
            return {**source.mod, "metadata": from_frame(source.obs, "The MuData's obs")}
        return {name: source}
    suffix = source.suffix.lower()
    if source.name.lower().endswith(TEXT_SUFFIXES):
        opener: Any = gzip.open if suffix == ".gz" else open
        return {name: _parse(partial(opener, source, "rt", encoding="utf-8-sig"), source, options)}
    require_extra({".xlsx": "excel", ".parquet": "parquet"}.get(suffix, "anndata"))
    try:
        if suffix == ".parquet":
            return {name: from_frame(pd.read_parquet(source), str(source))}
        if suffix != ".xlsx":
            import anndata
            import mudata

            read = anndata.read_h5ad if suffix == ".h5ad" else mudata.read_h5mu
            return open_tables(read(source), name, options)
        book = pd.read_excel(source, None, header=None, dtype=object, na_filter=False)
    except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {source}: {error}") from error
    # A sheet has titles and blank rows just as its CSV has.
    sheets = {
        title: sheet.to_csv(header=False, index=False)
        for title, sheet in book.items()
        if sheet.size and not PROSE.match(title)
    }
    return {
        title if len(sheets) > 1 else name: _parse(
            partial(io.StringIO, text, None), f"{source}, sheet {title}", options, True
        )
        for title, text in (sheets or {name: ""}).items()
    }


def from_frame(frame: Any, name: str) -> Table:
    if not hasattr(frame, "iloc"):  # Polars, whose own conversion needs pyarrow
        frame = pd.DataFrame({column: frame[column].to_numpy() for column in frame.columns})
    header, levels = list(map(str, frame.columns)), frame.index.names
    has_header = any(isinstance(column, str) for column in frame.columns)
    is_plain = levels == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    index = [] if is_plain else [str(level or "") for level in levels]
    frame = frame.set_axis(range(len(header)), axis=1).rename_axis([None] * len(levels))
    frame = frame.reset_index(drop=is_plain).set_axis(range(2, len(frame) + 2))
    return Table(name, index + header, frame, has_header, len(index))


def _parse(
    opened: Callable[[], IO[str]], name: Any, options: TableOptions, is_sheet: bool = False
) -> Table:
    try:
        with opened() as file:
            lines = file.readlines(_HEAD_CHARACTERS) + list(islice(file, 4))
        separator, records = _split(lines)
        rows = {n: row for n, row in enumerate(records) if any(row) and row[0][:3] != "```"}
        if not rows:
            raise ValueError(f"{name} is empty.")
        header, skipped = _find_header(rows, options.header)
        body = [row for number, row in rows.items() if number >= skipped]
        if not body:
            raise ValueError(f"{name} has a header but no rows.")
        if {*map(len, body)} == {len(header) + 1} and any(row[-1] for row in body):
            # R leaves out the header of its row names. But under one name, 1,5 is one number.
            header = ["", *header] if header[separator == "," :] else header
        width = max(map(len, [header, *body]))
        head = [row[:_HEAD_COLUMNS] for row in body]
        decimal, doubt = _decimal_mark(head, separator)
        if options.decimal or (is_sheet and "." in (doubt or "")):
            decimal, doubt = options.decimal or ".", None
        # What may be an id or a label keeps its leading zeros, as does all of a manifest.
        named = {*LABEL_WORDS, *map(key, options.id_column + options.label_column + options.text)}
        texts = [i for i, k in enumerate(map(key, header)) if k in named or ID.fullmatch(k)]
        is_manifest = options.text or any(map(_names_picture, head))
        texts += range(width if is_manifest and width < _HEAD_COLUMNS else 1)
        texts += {1 for row in head if row[1:] and re.match(r"0\d|\d{15}", row[1])}
        with opened() as file:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                skiprows=skipped,
                converters=dict.fromkeys(texts, str.strip),
                decimal=decimal,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except _BROKEN as error:
        raise ValueError(f"Cannot read {name} as a table: {error}") from error
    frame.index += skipped + 1
    frame = _without_fillers(frame, header)
    for column in range(len(header) or width, width):
        if len(extra := frame[column].replace("", None).dropna()):
            raise ValueError(f"{name}, line {extra.index[0]}: more cells than the header names.")
    padded = header + [""] * (width - len(header))
    return Table(str(name), padded, frame, bool(header), 0, decimal, doubt, options.header is None)


def _without_fillers(frame: Any, header: list[str]) -> Any:
    """Without blank rows, rules, code fences and repeats of the header."""
    first = frame[0].fillna("")
    suspects = frame.index[first.isin(["", "-", "```", *header[:1]])]
    rows = frame.loc[suspects].to_numpy(object, na_value="").tolist() if len(suspects) else []
    cells = ([str(cell).strip("`- ") for cell in row] for row in rows)
    names = [name.strip("`- ") for name in header]
    is_filler = [not any(row) or row[: len(names) or None] == names for row in cells]
    return frame.drop(index=suspects[is_filler]) if any(is_filler) else frame


def _split(lines: list[str]) -> tuple[str, list[list[str]]]:
    """By the separator that gives most rows one length. Commas come late: they may be decimal."""
    words = "".join(lines[-2:]).split()
    are_numbers = 2 * sum(map(_is_number, words[:_HEAD_COLUMNS])) > len(words[:_HEAD_COLUMNS])
    most, best = 0, ","
    for separator in "\t;|," + " " * are_numbers:
        if sum(separator in line for line in lines) > most and (separator != " " or not most):
            try:
                rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                lengths = Counter(len(row) for row in rows if any(map(str.strip, row)))
            except csv.Error:  # a long line is one huge cell
                continue
            alike = max((count for length, count in lengths.items() if length > 1), default=0)
            if alike > most and lengths[1] <= 2 * lengths.total() / 3:
                most, best = alike, separator
    if best == " ":  # NumPy writes its header as a comment
        lines = [line.removeprefix("# ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=best, skipinitialspace=True)
    return best, [list(map(str.strip, row)) for row in rows]


def _find_header(rows: dict[int, list[str]], has_header: bool | None) -> tuple[list[str], int]:
    """The header, empty if there is none, and how many lines stand above the first item."""
    filled = {number: len(row) - row[1:].count("") for number, row in rows.items()}
    usual = median_high(list(filled.values())[len(rows) // 2 :])
    full = [number for number in rows if filled[number] >= usual]
    pictured = [n for n, row in rows.items() if _names_picture(row)]
    numeric = (n for n in full if any(map(_is_number, rows[n][:_HEAD_COLUMNS])))
    end = min([*pictured[:1], *islice(numeric, 1)], default=full[0])

    def likeness(number: int) -> tuple[int, ...]:
        cells = rows[number][:_HEAD_COLUMNS]
        is_comment = cells[0].startswith("#") and filled[number] < usual
        return (
            number not in pictured[:1] and 2 * filled[number] > usual and not is_comment,
            any(cell and ID.fullmatch(key(cell)) for cell in cells),
            len({cell for cell in (cells[0], *filter(None, cells)) if not _is_number(cell)}),
            filled[number],
        )

    start = max((number for number in rows if number <= end), key=likeness)
    if has_header is None:
        below = [row[:_HEAD_COLUMNS] for number, row in rows.items() if number > start]
        has_header = start not in pictured and _is_header(rows[start][:_HEAD_COLUMNS], below)
    if has_header:
        return rows[start], start + 1
    return [], next((n for n in rows if n < start and any(map(_is_number, rows[n][1:]))), start)


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    corner, names = first[0], first[1:] or first
    if ID.fullmatch(key(corner)) or first == list(map(str, range(len(first) + (len(first) < 2)))):
        return True
    if any(_number(name, ".") is None and not _is_number(name) for name in names):
        # But a list of labels has its first label again.
        return not any(
            row[-1] == first[-1] != "" and (row != first or not row[1:]) for row in below
        )

    def traits(row: list[str]) -> tuple[bool, ...]:
        values = [_number(cell, ".") or 0 for cell in row[1:]]
        is_long = len(values) > 7  # or else numbers are often so by chance
        return (
            row[0] != "" and not re.search(r"\d", row[0]) and _number(row[0], ".") is None,
            is_long and not re.search(r"[.,]", "".join(row[1:])),
            is_long and values in (sorted(set(values)), sorted(set(values), reverse=True)),
        )

    # Numbers name the columns, as wavelengths do, if their row is unlike all the others.
    others = list(map(traits, below[:20]))
    is_odd = (own and not any(rest) for own, *rest in zip(traits(first), *others, strict=True))
    are_names = len(set(first)) == len(first) and len(others) > 2 and any(is_odd)
    return are_names or not corner


def _decimal_mark(rows: list[list[str]], separator: str) -> tuple[str, str | None]:
    """The mark that the cells prove; and where they prove none, a cell that it would change."""
    marked = [cell for row in rows for cell in row if "." in cell or "," in cell]
    fits = {mark: set(filter(_NUMBER[mark].fullmatch, marked)) for mark in ".,"}
    either = fits["."] & fits[","]
    if fits["."] != fits[","]:
        return max(fits, key=lambda mark: len(fits[mark])), None
    # Three decimals are common. They are in doubt where commas are likely, or beside 935.
    columns = (column for column in zip(*rows, strict=False) if not either.isdisjoint(column))
    is_mixed = any(cell.isdigit() and cell != "0" for column in columns for cell in column)
    doubts = (cell for cell in sorted(either) if "," in cell or separator == ";" or is_mixed)
    return "," if separator == ";" else ".", next(doubts, None)


def _names_picture(row: list[str]) -> bool:
    return any(is_picture_name(cell) for cell in row[:_HEAD_COLUMNS] if cell[-1:].isalpha())


def _is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def _number(cell: str, decimal: str) -> float | None:
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_DIGITS[decimal]))
    word = cell.casefold()
    return np.nan if word in NO_VALUE else {"true": 1.0, "false": 0.0}.get(word)
