"""Which column of each table of measurements holds its ids."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, permutations, product
from operator import ne
from typing import Any

from mvdzoo.data.dataset import LABEL_WORDS
from mvdzoo.data.readers.tables import TableOptions
from mvdzoo.data.readers.tables.cells import ID, ROW_NUMBER, Table


def id_columns(tables: Mapping[str, Table], options: TableOptions) -> dict[str, int | None]:
    """A column that all the tables have comes first, and one that only numbers the rows last."""
    found = {name: _id_candidates(table, options) for name, table in tables.items()}
    # Whole numbers under a name of the user's own, `mouse`, are ids if another table has them.
    leading = {name: _leading_numbers(table) for name, table in tables.items() if len(tables) > 1}
    for name, other in permutations(tables, 2):
        named = [tables[other].keys[c] for c in found[other] if not is_row_number(tables[other], c)]
        for header, numbers in leading[name].items():
            if any(_overlap(numbers, leading[other].get(key, ())) for key in (header, *named)):
                found[name] += tables[name].find([header])
    keys = [{tables[name].keys[c] for c in columns} for name, columns in found.items() if columns]
    # Beside an `id` that is 1, 2, 3 in each table, `patient_id` shows that their rows differ.
    reordered: set[str] = set()
    for name, other in combinations(tables, 2):
        for column, twin in product(found[name], found[other]):
            own, theirs = tables[name].text(column), tables[other].text(twin)
            if tables[name].keys[column] == tables[other].keys[twin] and _overlap(own, theirs):
                reordered |= {tables[name].keys[column]} if any(map(ne, own, theirs)) else set()

    def best(table: Table, columns: list[int]) -> int | None:
        def rank(column: int) -> tuple[bool, ...]:
            is_shared = all(table.keys[column] in own for own in keys)
            return is_row_number(table, column), not is_shared, table.keys[column] not in reordered

        return min(table.find(options.id_column)[:1] or columns, key=rank, default=None)

    return {name: best(table, found[name]) for name, table in tables.items()}


def _overlap(first: Collection[Any], second: Collection[Any]) -> bool:
    return 2 * len({*first} & {*second}) > min(len(first), len(second))


def _leading_numbers(table: Table) -> dict[str, set[int]]:
    """The first column, or the first after a count, if it has another whole number in each row."""
    if not table.has_header or not table.header:
        return {}
    count = 1 + (is_row_number(table, 0) or is_count(table.text(0)))
    whole = (c for c in range(len(table.header))[:count] if _are_whole_and_distinct(table, c))
    return {table.keys[column]: set(map(int, table.text(column))) for column in whole}


def _id_candidates(table: Table, options: TableOptions) -> list[int]:
    taken = table.find((*LABEL_WORDS, *options.label_column, *options.text, *options.ignore))
    named = [c for c in range(len(table.header)) if is_id_named(table, c)]
    words = [c for c, is_parsed in enumerate(table.is_parsed) if not is_parsed and table.is_text(c)]
    first = int(is_row_number(table, 0))

    def share(column: int) -> float:
        return len(set(table.text(column))) / max(1, len(table.frame))

    exact = [column for column in named if table.keys[column] in ("id", "ids")]
    # A few repeats are a fault to name. Many make it a column of batches or classes.
    likely = [
        column
        for column in sorted({*named, *words[:1]} - {*taken})
        if (column in named or column <= (first or is_count(table.text(0))))
        and not is_row_number(table, column)
        if share(column) > 0.5 or (column == 0 and column in named)
    ]
    others = (c for c in words if c not in taken and share(c) == 1 and " " not in table.text(c)[0])
    return [*(exact + likely or others), *[0] * first]


def is_id_named(table: Table, column: int) -> bool:
    """Or a DataFrame's index, which has no name in its CSV."""
    if column < table.index_width or (column == 0 and table.has_header and not table.header[0]):
        return any(table.text(column))
    if not ID.fullmatch(table.keys[column]):
        return False
    return table.is_text(column) or not any(re.search(r"\.\d*[1-9]", c) for c in table.text(column))


def is_row_number(table: Table, column: int) -> bool:
    """As R and pandas write them, or read them back. They survive sorting and filtering."""
    if column >= min(2, len(table.header)) or not (table.has_header or column < table.index_width):
        return False
    name = table.keys[column]
    if name in ("x", "_1"):  # read.csv's and readr's names for it; but x may be a measurement
        return is_count(table.text(column)) and len(table.frame) > 9
    return bool(ROW_NUMBER.fullmatch(name)) and _are_whole_and_distinct(table, column)


def _are_whole_and_distinct(table: Table, column: int) -> bool:
    cells = table.text(column)
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def is_count(ids: Sequence[str]) -> bool:
    start = int(ids[:1] == ["1"])
    return all(item == str(number) for number, item in enumerate(ids, start))
