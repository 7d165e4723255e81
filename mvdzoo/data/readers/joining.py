"""Joining tables and arrays into one data set: by id where they have ids, and else by row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from mvdzoo.data.dataset import Column, MultiViewDataset, Naming, common_length, examples
from mvdzoo.views.text import Text
from mvdzoo.views.vector import Vectors, is_sparse

# What spreadsheets and R do to ids: 070 becomes 70, 7 becomes 7.0 or X7, and A-1 becomes A.1.
_LOST = re.compile(r"^x(?=\d)|\.0$|(?<!\d)0+(?=\d)")
_BREAK = re.compile(r"[\W_]+")
_ADVICE = (
    "Choose the ids with id_column= (--id-column), and their part that counts with id_pattern="
)


@dataclass
class Piece:
    """What one table or array gives."""

    name: str
    views: dict[str, Column]
    ids: list[str] | None = None
    is_counted: bool = False  # the ids only number the rows
    labels: list[str | None] | None = None
    columns: dict[str, list[str | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def join(pieces: list[Piece], naming: Naming, id_pattern: str | None = None) -> MultiViewDataset:
    notes = [note for piece in pieces for note in piece.notes]
    if not any(piece.views for piece in pieces):
        raise ValueError(" ".join(["No view was given, and no column of numbers.", *notes]))
    pieces = sorted(pieces, key=lambda piece: not piece.views)
    own = {item for piece in pieces if not piece.is_counted for item in piece.ids or ()}
    # Row numbers count as ids where another table's ids are among them, as after a shuffle.
    keyed = {
        p.name: p.ids for p in pieces if p.ids and own and (not p.is_counted or own <= {*p.ids})
    }
    if id_pattern is not None:
        keyed = {name: _parts(ids, id_pattern, name) for name, ids in keyed.items()}
    ids = next(iter(keyed.values()), pieces[0].ids)
    if any(others != ids for others in keyed.values()):
        if unkeyed := [piece.name for piece in pieces if piece.name not in keyed]:
            raise ValueError(
                f"The tables {list(keyed)} have different ids, and {unkeyed} have none to be "
                "joined by. Give every view ids (id_column= names them), or put all in one order."
            )
        keyed = _matched(keyed, id_pattern is None, notes)
        ids = list(dict.fromkeys(item for p in pieces if p.views for item in keyed[p.name]))
        pieces = [_in_order(piece, keyed[piece.name], ids, notes) for piece in pieces]
    views = {name: column for piece in pieces for name, column in piece.views.items()}
    columns = {name: cells for piece in pieces for name, cells in piece.columns.items()}
    labelled = {piece.name: piece.labels for piece in pieces if piece.labels}
    count = common_length({**columns, **labelled, **views})
    if ids and len(set(ids)) < len(ids):
        notes.append(f"The id {_repeated(ids)!r} repeats, so items are numbered by row.")
        ids, keyed = None, {}
    labels = next(iter(labelled.values()), None)
    if any(others != labels for others in labelled.values()):
        notes.append(f"The labels are those of {next(iter(labelled))}; label_column= chooses.")
    ids = ids or [str(row) for row in range(count)]
    return MultiViewDataset(
        ids, views, labels, naming, tuple(notes), columns, "user" if keyed else "rows"
    )


def _parts(ids: list[str], pattern: str, name: str) -> list[str]:
    try:
        found = list(map(re.compile(pattern).search, ids))
    except re.error as error:
        raise ValueError(f"id_pattern is not a regular expression: {error}") from error
    if None in found:
        raise ValueError(f"id_pattern does not match the id {ids[found.index(None)]!r} of {name}.")
    return [match[0] for match in found if match]


def _matched(keyed: dict[str, list[str]], mend: bool, notes: list[str]) -> dict[str, list[str]]:
    """The ids in one spelling. Stops where tables that are meant to meet do not."""
    for name, ids in keyed.items():
        if len(set(ids)) < len(ids):
            raise ValueError(f"{name!r} has the id {_repeated(ids)!r} more than once. {_ADVICE}.")
    if mend:
        keyed = _in_one_spelling(keyed, notes)
    sets = {name: set(ids) for name, ids in keyed.items()}
    for name, other in permutations(keyed, 2) if mend else ():
        lacking = {_plain(item): item for item in sets[other] - sets[name]}
        for item in (item for item in keyed[name] if item not in sets[other]):
            words = _plain(item).split("-")
            cuts = (
                words[:cut] if cut > 0 else words[cut:]
                for cut in range(1 - len(words), len(words))
                if cut
            )
            for part in filter(lacking.__contains__, map("-".join, cuts)):
                raise ValueError(
                    f"The id {item!r} of {name} holds the id {lacking[part]!r} of {other}. To join "
                    "such ids, give their part that counts as a regular expression, such as "
                    f"id_pattern='^.{{{len(lacking[part])}}}' (--id-pattern). '.*' joins none."
                )
    counts = Counter(item for ids in keyed.values() for item in ids)
    for name, ids in reversed(keyed.items()):
        if all(counts[item] == 1 for item in ids):
            shown = "; ".join(f"{table} has {examples(own, 2)}" for table, own in keyed.items())
            raise ValueError(
                f"None of the ids of {name!r} is in another table: {shown}. Is one transposed "
                f"(transpose=), or not meant (ignore=)? {_ADVICE}."
            )
    return keyed


def _in_one_spelling(keyed: dict[str, list[str]], notes: list[str]) -> dict[str, list[str]]:
    """Unless a table itself tells such spellings apart."""
    plain = {name: list(map(_plain, ids)) for name, ids in keyed.items()}
    apart = {form for forms in plain.values() for form, n in Counter(forms).items() if n > 1}
    first: dict[str, str] = {}
    mended = {}
    for name, ids in keyed.items():
        pairs = zip(plain[name], ids, strict=True)
        mended[name] = [
            item if form in apart else first.setdefault(form, item) for form, item in pairs
        ]
        if changes := [f"{a} as {b}" for a, b in zip(ids, mended[name], strict=True) if a != b]:
            notes.append(
                f"Joined {len(changes)} ids of {name} that are spelled differently: "
                f"{examples(changes, 2)}. id_pattern='.*' keeps them apart."
            )
    return mended


def _plain(item: str) -> str:
    return _BREAK.sub("-", _LOST.sub("", item.casefold()))


def _in_order(piece: Piece, own: list[str], ids: list[str], notes: list[str]) -> Piece:
    places = {item: row for row, item in enumerate(own)}
    rows = np.array([places.get(item, -1) for item in ids])
    if not piece.views and (lacking := [item for item in ids if item not in places]):
        notes.append(f"{piece.name} lacks {len(lacking)} of the items: {examples(lacking)}")

    def ordered(column: Any) -> Any:
        if not isinstance(column, Vectors):
            cells = [None if row < 0 else column[row] for row in rows]
            return Text(cells) if isinstance(column, Text) else cells
        vectors = column[rows]
        has = vectors.present & (rows >= 0)
        if not has.all() and not is_sparse(vectors.matrix):
            vectors = replace(vectors, matrix=np.where(has[:, None], vectors.matrix, np.nan))
        return replace(vectors, present=has)

    return replace(
        piece,
        views={name: ordered(column) for name, column in piece.views.items()},
        labels=piece.labels and ordered(piece.labels),
        columns={name: ordered(cells) for name, cells in piece.columns.items()},
    )


def _repeated(ids: Sequence[str]) -> str:
    return Counter(ids).most_common(1)[0][0]
