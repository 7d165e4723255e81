"""Tables of measurements: which columns are the view, and which describe its items."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np

from mvdzoo.data.dataset import LABEL_WORDS, as_ids, as_labels, examples
from mvdzoo.data.readers.joining import Piece
from mvdzoo.data.readers.tables import TableOptions
from mvdzoo.data.readers.tables.cells import ID, Table, from_frame
from mvdzoo.data.readers.tables.id_columns import id_columns, is_count, is_id_named, is_row_number
from mvdzoo.views.text import Text
from mvdzoo.views.vector import Vectors

_Role = Literal["view", "description", "obs"]  # an AnnData's obs goes with its matrix
# Names of tables. The last kind holds labels only if it has one column.
_LABELS = re.compile(r"(.*[\W_])?(labels?|subtypes?)", re.I)
_METADATA = re.compile(r"(.*[\W_])?(meta_?(data)?|annotations?|coldata|sample.?(info|sheet))", re.I)
_MAYBE_LABELS = re.compile(
    rf"(.*[\W_])?({'|'.join(LABEL_WORDS)}|y|classes|groups?|clusters?)([\W_].*)?", re.I
)
_LABEL_COLUMNS = (*LABEL_WORDS, "subtype")
_NOT_IDS = {"", "total", "totals", "grand total", "sum", "mean", "average"}
_FEATURE_WORD = re.compile(
    r"(.*_)?(gene|entrez|probe(set)?|feature|symbol|ensembl|transcript|protein|peptide|metabolite|otu|asv|"
    r"taxon|mirna|cpg|peak|ref)s?(_?(id|name|symbol))?"
)
_FEATURE_NAME = re.compile(r"ENS[A-Z]*[GT]\d{11}.*|cg\d{8}|\d+\w*_at|hsa-.+|ACTB|GAPDH|Actb|Gapdh")
_SAMPLE_NAME = re.compile(
    r"TCGA\W.+|(GSM|[SE]RR|sample|patient|subject)[\W_]?\d+|[ACGT]{12,}.*", re.I
)
_NAMELESS = re.compile(r"(|[xvfc]|pc|dim|col(umn)?|feat(ure)?|emb(edding)?)[\W_]?\d+", re.I)


def read_features(
    tables: Mapping[str, Any], options: TableOptions, *, are_named: bool = False, check: bool = True
) -> list[Piece]:
    """From `Table` and AnnData objects by name. If the user named them, each is meant as a view.

    `check` looks for items in columns, which a fitted model's column names would show anyway.
    """
    described = {
        name: table if isinstance(table, Table) else from_frame(table.obs, f"The obs of {name}")
        for name, table in tables.items()
    }
    ids = id_columns(described, options)
    pieces = []
    corners: dict[str, str] = {}
    for name, table in described.items():
        item = ids[name]
        if tables[name] is not table:
            piece = _piece(name, table, 0 if table.index_width else None, options, "obs")
            piece.views[name] = _annotated_matrix(tables[name], name, piece.notes)
        elif len(tables) > 1 and _only_describes(name, table, item, are_named):
            piece = _piece(name, table, item, options, "description")
        elif options.transpose is True or name in (options.transpose or ()):
            piece = _transposed(name, table, item, options)
        else:
            piece = _piece(name, table, item, options, "view")
            corners |= {} if item is None else {name: table.keys[item]}
        pieces.append(piece)
    if check and options.transpose is None:
        _require_items_in_rows(pieces, corners)
    return pieces


def has_measurements(table: Any, items: int) -> bool:
    """Whether it has columns of numbers, more than a label needs, for more than so many items."""
    if not isinstance(table, Table):
        return True
    numeric = (c for c in range(1, len(table.header)) if not table.is_text(c))
    return len(table.frame) > items and len(list(islice(numeric, 2))) == 2


def _others(
    table: Table, item: int | None, ignored: Sequence[int] = ()
) -> tuple[list[int], list[int]]:
    """Beside the id: the columns of numbers, and the others that hold anything."""
    numeric: list[int] = []
    words: list[int] = []
    for column, name in enumerate(table.header):
        is_blank = not name and table.has_header and not any(table.text(column))
        if column == item or is_blank or is_row_number(table, column):
            continue
        is_word = column in ignored or is_id_named(table, column)
        (words if is_word or table.is_text(column) else numeric).append(column)
    return numeric, words


def _only_describes(name: str, table: Table, item: int | None, is_named: bool) -> bool:
    """Whether it holds labels or metadata, by its name or by having one column of classes."""
    if _LABELS.fullmatch(name) or (_METADATA.fullmatch(name) and not is_named):
        return True
    numeric, words = _others(table, item) if len(table.header) <= 3 else ([], [])
    if len(numeric + words) != 1 or words:
        return len(words) == 1 and not numeric
    classes = set(table.text(numeric[0])) - {"", "NA"}
    are_classes = all(map(str.isdecimal, classes)) and 5 * len(classes) <= len(table.frame)
    is_called_so = _MAYBE_LABELS.fullmatch(name) or _LABELS.fullmatch(table.keys[numeric[0]])
    return bool(is_called_so) or (are_classes and not is_named)


def _piece(name: str, table: Table, item: int | None, options: TableOptions, role: _Role) -> Piece:
    piece, texts = Piece(name, {}), table.find(options.text)
    label = next(iter(table.find(options.label_column or _LABEL_COLUMNS)), None)
    ignored = table.find((*options.ignore, *options.label_column, *_LABEL_COLUMNS)) + texts
    numeric, words = _others(table, item, ignored)
    if role != "view":
        numeric, words = [], sorted(numeric + words)
    if role == "description" and len(words) == 1 and not (ignored or options.label_column):
        label = words[0]
        piece.notes.append(f"{name} gives the labels, and is no view.")
    if item is not None:
        piece.ids = table.text(item)
        piece.is_counted = is_row_number(table, item) and is_count(piece.ids)
        for row in (row for row, cell in enumerate(piece.ids) if cell.casefold() in _NOT_IDS):
            raise ValueError(
                f"{table.where(row)}: the id is {piece.ids[row]!r}. Each row below the header must "
                "be an item: remove units and totals, or pass id_column= or transpose=."
            )
    if label is not None:
        piece.labels = as_labels(table.text(label))
    names = {c: table.header[c] or f"{name} {c}" for c in words if c != label}
    piece.columns = {title: [cell or None for cell in table.text(c)] for c, title in names.items()}
    if label is not None and piece.labels:
        piece.columns[table.header[label] or name] = piece.labels
    if numeric:
        headers = [table.header[column] for column in numeric] if table.has_header else []
        piece.views[name] = _vectors(table.numbers(numeric), name, headers, piece.notes)
    piece.views |= {table.header[column].casefold(): Text(table.text(column)) for column in texts}
    unused = [title for column, title in names.items() if column not in ignored]
    if unused and role == "view":
        piece.notes.append(f"Left out the ids and text in {name}'s columns {examples(unused)}.")
    elif unused and role == "description":
        hint = " Choose labels with label_column= or --label-column." * (label is None)
        piece.notes.append(f"{name} describes the items, and is no view: {examples(unused)}.{hint}")
    if table.is_guessed and not table.has_header and (item is not None or table.frame.index[0] > 1):
        piece.notes.append(
            f"{table.name} seems to have no header, so line {table.frame.index[0]} is an item. "
            "If it has one, pass header=True or --header."
        )
    return piece


def _transposed(name: str, table: Table, item: int | None, options: TableOptions) -> Piece:
    numeric, words = _others(table, item, table.find(options.ignore))
    piece = Piece(name, {}, as_ids(table.header[c] for c in numeric) if table.has_header else None)
    names = [] if item is None or is_row_number(table, item) else table.text(item)
    piece.views[name] = _vectors(table.numbers(numeric).T, name, names, piece.notes)
    if words:
        piece.notes.append(f"Left out {name}'s columns {examples(table.header[c] for c in words)}.")
    return piece


def _annotated_matrix(data: Any, name: str, notes: list[str]) -> Vectors:
    matrix = (data.to_memory() if data.isbacked else data).X
    if matrix is None:
        raise ValueError(f"The AnnData {name!r} has no X. Pass a layer, as data.to_df(layer).")
    return _vectors(matrix, name, as_ids(data.var_names), notes)


def _vectors(matrix: Any, view: str, names: Sequence[str], notes: list[str]) -> Vectors:
    """Repeated names are numbered, as pandas numbers them."""
    counts, distinct, taken = Counter[str](), [], set(names)
    for name in names if len(taken) < len(names) else ():
        own = f"{name}.{counts[name]}" if counts[name] else name
        while counts[name] and own in taken:
            own += ".1"
        counts[name] += 1
        taken.add(own)
        distinct.append(own)
    if repeated := [name for name, count in counts.items() if count > 1]:
        notes.append(
            f"{view} repeats the names {examples(repeated)}. Their order tells them apart."
        )
    vectors = Vectors.of(matrix, view, tuple(distinct or names))
    # A row that was cut short looks just so.
    if isinstance(matrix, np.ndarray) and (gaps := np.isnan(matrix).sum(1)[vectors.present].sum()):
        notes.append(f"{view} lacks {gaps:,} of its {matrix.size:,} cells.")
    return vectors


def _require_items_in_rows(pieces: list[Piece], corners: Mapping[str, str]) -> None:
    """`corners` has the key of each view's id column."""
    rows = {piece.name: set(piece.ids) for piece in pieces if piece.ids and not piece.is_counted}
    views = {piece.name: piece.views.get(piece.name) for piece in pieces if piece.name in corners}
    columns = {
        name: {header for header in view.names if not _NAMELESS.fullmatch(header)}
        for name, view in views.items()
        if name in rows and isinstance(view, Vectors)
    }

    def jaccard(first: set[str], second: set[str]) -> float:
        return len(first & second) / max(1, len(first | second))

    def cause(name: str) -> str | None:
        if _FEATURE_WORD.fullmatch(corners[name]) or any(map(_FEATURE_NAME.fullmatch, rows[name])):
            return "its rows are named like features"
        if 2 * sum(bool(_SAMPLE_NAME.fullmatch(c)) for c in columns[name]) > len(columns[name]):
            return "its columns are named like samples"
        if _SAMPLE_NAME.fullmatch(min(rows[name])) or any(
            map(_FEATURE_NAME.fullmatch, columns[name])
        ):
            return None
        is_plain = not ID.fullmatch(corners[name]) or corners[name] in ("id", "name")
        for other in rows.keys() - {name}:
            shared = jaccard(rows[name], rows[other])
            if jaccard(columns[name], rows[other]) > max(shared, 0.1):
                return f"its columns are the ids of {other}"
            if is_plain and jaccard(columns[name], columns.get(other, set())) > max(shared, 0.5):
                return f"it shares more columns than rows with {other}"
        return None

    if causes := {name: why for name in columns if (why := cause(name))}:
        name, why = next(iter(causes.items()))
        raise ValueError(
            f"The table {name!r} looks transposed: {why} (rows {examples(sorted(rows[name]), 2)}; "
            f"columns {examples(sorted(columns[name]), 2)}). If its items are in columns, pass "
            f"transpose={list(causes)} or --transpose {name}. Otherwise pass transpose=False or "
            "--transpose none."
        )
