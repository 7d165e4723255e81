"""Tables of measurements: which column is the id, which the label, and which are the view."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, permutations, product
from operator import ne
from typing import Any

from mvdzoo.data.dataset import LABEL_WORDS, as_ids, as_labels, examples
from mvdzoo.data.readers.joining import Piece
from mvdzoo.data.readers.tables import TableOptions
from mvdzoo.data.readers.tables.cells import ID, ROW_NUMBER, Table, from_frame
from mvdzoo.views.text import Text
from mvdzoo.views.vector import Vectors

# Names of tables that describe the items. The second kind do only if they have one column.
_NO_VIEW = re.compile(
    r"(.*[\W_])?(labels?|subtypes?|meta_?(data)?|annotations?|coldata|(sample|cell)[\W_]?(info|sheet))",
    re.I,
)
_LABELS = re.compile(
    rf"(.*[\W_])?({'|'.join(LABEL_WORDS)}|y|classes|groups?|clusters?)([\W_].*)?", re.I
)
_NOT_IDS = {"", "total", "totals", "grand total", "sum", "mean", "average"}
_FEATURE_WORD = re.compile(
    r"(.*_)?(gene|probe(set)?|feature|symbol|ensembl|transcript|protein|peptide|metabolite|otu|asv|"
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
    ids = _id_columns(described, options)
    pieces, corners = [], {}
    for name, table in described.items():
        is_view = len(tables) == 1 or not (
            _NO_VIEW.fullmatch(name) or _has_labels_only(name, table, ids[name], are_named)
        )
        if tables[name] is not table:
            piece = _piece(name, table, 0 if table.index_width else None, options, None)
            piece.views[name] = _annotated_matrix(tables[name], name)
        elif is_view and (options.transpose is True or name in (options.transpose or ())):
            piece = _transposed(name, table, ids[name], options)
        else:
            piece = _piece(name, table, ids[name], options, is_view)
            if is_view and piece.ids and (column := ids[name]) is not None:
                corners[name] = table.keys[column]
        pieces.append(piece)
    if check and options.transpose is None:
        _require_items_in_rows(pieces, corners)
    return pieces


def has_measurements(table: Any, items: int) -> bool:
    """Whether it has numbers, beside an id and a label, for more than so many items."""
    if not isinstance(table, Table):
        return True
    numeric = (c for c in range(1, len(table.header)) if not table.is_text(c))
    return max(table.frame.shape) > items and next(numeric, None) is not None and any(numeric)


def _id_columns(tables: Mapping[str, Table], options: TableOptions) -> dict[str, int | None]:
    """A column that all the tables have comes first, and one that only numbers the rows last."""
    found = {name: _id_candidates(table, options) for name, table in tables.items()}
    # Whole numbers under a name of the user's own, `mouse`, are ids if two tables share them.
    leading = {name: _leading_numbers(table) for name, table in tables.items()}
    for name, other in permutations(tables, 2):
        for header in leading[name].keys() & leading[other].keys():
            if _overlap(leading[name][header], leading[other][header]):
                found[name] += tables[name].find([header])
    keys = [{tables[name].keys[c] for c in columns} for name, columns in found.items() if columns]
    # Beside an `id` that is 1, 2, 3 in each table, `patient_id` shows that their rows differ.
    reordered = set()
    for name, other in combinations(tables, 2):
        for column, twin in product(found[name], found[other]):
            own, theirs = tables[name].text(column), tables[other].text(twin)
            if tables[name].keys[column] == tables[other].keys[twin] and _overlap(own, theirs):
                reordered |= {tables[name].keys[column]} if any(map(ne, own, theirs)) else set()

    def best(table: Table, columns: list[int]) -> int | None:
        def rank(column: int) -> tuple[bool, ...]:
            is_shared = all(table.keys[column] in own for own in keys)
            return _is_row_number(table, column), not is_shared, table.keys[column] not in reordered

        return min(table.find(options.id_column)[:1] or columns, key=rank, default=None)

    return {name: best(table, found[name]) for name, table in tables.items()}


def _overlap(first: Collection[Any], second: Collection[Any]) -> bool:
    return 2 * len({*first} & {*second}) > min(len(first), len(second))


def _leading_numbers(table: Table) -> dict[str, set[int]]:
    """The first column, or the first after a count, if it has another whole number in each row."""
    if not table.has_header or not table.header:
        return {}
    count = 1 + (_is_row_number(table, 0) or _is_count(table.text(0)))
    whole = (c for c in range(len(table.header))[:count] if _are_whole_and_distinct(table, c))
    return {table.keys[column]: set(map(int, table.text(column))) for column in whole}


def _id_candidates(table: Table, options: TableOptions) -> list[int]:
    taken = table.find((*LABEL_WORDS, *options.label_column, *options.text, *options.ignore))
    named = [c for c in range(len(table.header)) if _is_id_named(table, c)]
    words = [c for c, is_parsed in enumerate(table.is_parsed) if not is_parsed and table.is_text(c)]
    first = int(_is_row_number(table, 0))

    def share(column: int) -> float:
        return len(set(table.text(column))) / max(1, len(table.frame))

    exact = [column for column in named if table.keys[column] in ("id", "ids")]
    # A few repeats are a fault to name. Many make it a column of batches or classes.
    likely = [
        column
        for column in sorted({*named, *words[:1]} - {*taken})
        if (column in named or column <= (first or _is_count(table.text(0))))
        and not _is_row_number(table, column)
        if share(column) > 0.5 or (column == 0 and column in named)
    ]
    others = (c for c in words if c not in taken and share(c) == 1 and " " not in table.text(c)[0])
    return [*(exact + likely or others), *[0] * first]


def _is_id_named(table: Table, column: int) -> bool:
    """Or a DataFrame's index, which has no name in its CSV."""
    if column < table.index_width or (column == 0 and table.has_header and not table.header[0]):
        return any(table.text(column))
    if not ID.fullmatch(table.keys[column]):
        return False
    return table.is_text(column) or not any(re.search(r"\.\d*[1-9]", c) for c in table.text(column))


def _is_row_number(table: Table, column: int) -> bool:
    """As R and pandas write them, or read them back. They survive sorting and filtering."""
    if column >= min(2, len(table.header)) or not (table.has_header or column < table.index_width):
        return False
    name = table.keys[column]
    if name in ("x", "_1"):
        return _is_count(table.text(column)) and len(table.frame) > 9
    return bool(ROW_NUMBER.fullmatch(name)) and _are_whole_and_distinct(table, column)


def _are_whole_and_distinct(table: Table, column: int) -> bool:
    cells = table.text(column)
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _is_count(ids: Sequence[str]) -> bool:
    start = int(ids[:1] == ["1"])
    return all(item == str(number) for number, item in enumerate(ids, start))


def _others(
    table: Table, item: int | None, ignored: Sequence[int] = ()
) -> tuple[list[int], list[int]]:
    """Beside the id: the columns of numbers, and the others that hold anything."""
    numeric, words = [], []
    for column, name in enumerate(table.header):
        is_blank = not name and table.has_header and not any(table.text(column))
        if column == item or is_blank or _is_row_number(table, column):
            continue
        is_word = column in ignored or _is_id_named(table, column)
        (words if is_word or table.is_text(column) else numeric).append(column)
    return numeric, words


def _has_labels_only(name: str, table: Table, item: int | None, is_named: bool) -> bool:
    if len(table.header) > 3:
        return False
    numeric, words = _others(table, item)
    if len(numeric + words) != 1 or words:
        return len(words) == 1 and not numeric
    cells = table.text(numeric[0])
    are_classes = all(map(str.isdecimal, set(cells) - {"", "NA"})) and 5 * len(set(cells)) <= len(
        cells
    )
    is_called_so = _LABELS.fullmatch(name) or _NO_VIEW.fullmatch(table.keys[numeric[0]])
    return bool(is_called_so) or (are_classes and not is_named)


def _piece(
    name: str, table: Table, item: int | None, options: TableOptions, is_view: bool | None
) -> Piece:
    """`is_view` is None for an AnnData's obs, which goes with its matrix."""
    piece, texts = Piece(name, {}), table.find(options.text)
    label = next(iter(table.find(options.label_column or LABEL_WORDS)), None)
    ignored = [*table.find(options.ignore), *table.find(LABEL_WORDS), *texts]
    numeric, words = _others(table, item, ignored if label is None else [*ignored, label])
    if not is_view:
        numeric, words = [], sorted(numeric + words)
    if (
        is_view is False
        and label is None
        and len(words) == 1
        and not options.label_column
        and not texts
    ):
        label = words[0]
        piece.notes.append(f"{name} gives the labels, and is no view.")
    if item is not None:
        piece.ids = table.text(item)
        piece.is_counted = _is_row_number(table, item) and _is_count(piece.ids)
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
    if unused and is_view:
        piece.notes.append(f"Left out the ids and text in {name}'s columns {examples(unused)}.")
    elif unused and is_view is False:
        hint = " Choose labels with label_column= or --label-column." * (label is None)
        piece.notes.append(f"{name} describes the items, and is no view: {examples(unused)}.{hint}")
    if (
        not table.has_header
        and item is not None
        and not table.index_width
        and options.header is None
    ):
        piece.notes.append(
            f"{name} seems to have no header, so {table.text(item)[0]!r} is an item. "
            "If it has one, pass header=True or --header."
        )
    return piece


def _transposed(name: str, table: Table, item: int | None, options: TableOptions) -> Piece:
    numeric, words = _others(table, item, table.find(options.ignore))
    piece = Piece(name, {}, as_ids(table.header[c] for c in numeric) if table.has_header else None)
    names = [] if item is None or _is_row_number(table, item) else table.text(item)
    piece.views[name] = _vectors(table.numbers(numeric).T, name, names, piece.notes)
    if words:
        piece.notes.append(f"Left out {name}'s columns {examples(table.header[c] for c in words)}.")
    return piece


def _annotated_matrix(data: Any, name: str) -> Vectors:
    matrix = (data.to_memory() if data.isbacked else data).X
    if matrix is None:
        raise ValueError(f"The AnnData {name!r} has no X. Pass a layer, as data.to_df(layer).")
    return _vectors(matrix, name, as_ids(data.var_names), [])


def _vectors(matrix: Any, view: str, names: Sequence[str], notes: list[str]) -> Vectors:
    """Repeated names are numbered, as pandas numbers them."""
    counts, distinct, taken = Counter[str](), [], set(names)
    for name in names:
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
    return Vectors.of(matrix, view, tuple(distinct))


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
