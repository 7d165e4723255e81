"""What a user knows, as names and hints: checked, and matched to the items."""

import csv
import hashlib
import io
import operator
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mvdzoo.config import MAX_CLUSTERS
from mvdzoo.data.dataset import examples
from mvdzoo.fields import require_int
from mvdzoo.outputs import FORMULA

_NO_HINT = {"None", "nan", "<NA>"}  # the last two are pandas' empty cells
_COLUMNS = (
    ("id", "item", "sku", "sample", "sample_id", ""),
    ("hint", "name", "label", "class", "group", "category"),
)
_FORMULA_GUARD = re.compile(f"^'(?={FORMULA.pattern})")


@dataclass(frozen=True)
class Guidance:
    names: tuple[str, ...]  # of the first clusters
    are_words: bool  # whether the model is to read them
    hints: Tensor  # each item's cluster, or −1
    n_clusters: int
    ids: Sequence[str]

    @classmethod
    def of(
        cls, ids: Sequence[str], names: Any, hints: Any, n_clusters: int | None
    ) -> "Guidance | None":
        """None if there are neither names nor hints."""
        if names is None and hints is None:
            return None
        values = [None] * len(ids) if hints is None else _per_item(hints, ids)
        hinted = {value for value in values if value is not None}
        is_numeric = not any(isinstance(value, str) for value in hinted)
        classes = tuple(dict.fromkeys(map(str, sorted(hinted, key=None if is_numeric else str))))
        if names is not None:
            listed = checked_words(names, "names")
            if unknown := [repr(name) for name in classes if name not in listed]:
                raise ValueError(f"The hints {examples(unknown)} are not among the names.")
            classes = listed
        if not classes:
            raise ValueError("No item has a hint. Give some a class's name, or leave hints out.")
        count = len(classes) if n_clusters is None else operator.index(n_clusters)
        require_int("n_clusters", count, 1, MAX_CLUSTERS)
        if count < len(classes):
            raise ValueError(f"n_clusters is {count}, but {len(classes)} classes are named.")
        if count > max(len(classes), len(ids)):
            raise ValueError(f"{len(ids)} items cannot fill {count} clusters. Ask for fewer.")
        places = {name: place for place, name in enumerate(classes)}
        clusters = [-1 if value is None else places[str(value)] for value in values]
        return cls(classes, names is not None, torch.tensor(clusters).long(), count, ids)

    def digest(self) -> str:
        """By which a stopped run knows its own."""
        return hashlib.sha256(
            repr((self.names, self.are_words, self.hints.tolist())).encode()
        ).hexdigest()

    @property
    def cluster_names(self) -> tuple[str, ...]:
        """An unnamed cluster goes by its number, unless that is another's name."""
        numbers = map(str, range(len(self.names), self.n_clusters))
        return (*self.names, *(f"{x} (unnamed)" if x in self.names else x for x in numbers))


def checked_words(words: Any, argument: str) -> tuple[str, ...]:
    listed = [] if isinstance(words, str | set) else list(words)
    if not listed or not all(isinstance(word, str) and word.strip() for word in listed):
        raise ValueError(f"{argument} takes a list such as ['mug', 'lamp'], not {words!r:.60}.")
    if len(set(listed)) < len(listed):
        twice = next(word for word in listed if listed.count(word) > 1)
        raise ValueError(f"{argument} has {twice!r} twice.")
    return tuple(map(str, listed))


def _per_item(hints: Any, ids: Sequence[str]) -> list[Any]:
    if isinstance(hints, str | os.PathLike):
        hints = read_hints(Path(hints).expanduser())
    elif hasattr(hints, "iloc") and all(isinstance(key, str) for key in hints.index):
        hints = hints.to_dict()  # a Series by id
    if isinstance(hints, Mapping):
        by_id = {str(key).strip(): value for key, value in hints.items()}
        known = [item.strip() for item in ids]
        if unknown := sorted(by_id.keys() - set(known)):
            raise ValueError(
                f"{len(unknown)} of the hints are for ids that are not in the data: "
                f"{examples(map(repr, unknown))}. Its ids are like {examples(map(repr, ids), 2)}."
            )
        return [_class_in(by_id.get(item)) for item in known]
    listed = hints.tolist() if hasattr(hints, "tolist") else list(hints)
    if len(listed) != len(ids):
        raise ValueError(
            f"There are {len(listed)} hints for {len(ids)} items. Give a list with None for an "
            "item without a hint, or {id: name}."
        )
    return list(map(_class_in, listed))


def _class_in(hint: Any) -> str | int | None:
    """−1 is no hint, as in scikit-learn."""
    hint = hint.tolist() if hasattr(hint, "tolist") else hint
    if isinstance(hint, str):
        return None if hint.strip() in ("", "-1") else hint.strip()
    if str(hint) in _NO_HINT or hint == -1:
        return None
    if isinstance(hint, int | float) and hint % 1 == 0:
        return hint if isinstance(hint, int) else int(hint)
    raise ValueError(f"A hint is a class's name or whole number, or None, not {hint!r:.60}.")


def read_hints(path: Path) -> dict[str, str]:
    """A table of ids and names, such as the report saves. A row without a name is no hint."""
    try:
        text = path.read_text("utf-8-sig").strip()
        separator = max(",;\t", key=text.partition("\n")[0].count)
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header = [cell.strip().casefold() for cell in next(rows, [])]
        records = [(rows.line_num, row + [""] * len(header)) for row in rows]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8. Save it as 'CSV UTF-8'.") from error
    columns = [[header.index(name) for name in names if name in header] for names in _COLUMNS]
    if not all(columns):
        raise ValueError(f"{path} needs the header id,name, and a row for each hinted item.")
    blank = {""} if '"NA"' in text else {"", "NA"}  # R writes an empty cell so, without quotes
    hints: dict[str, str] = {}
    for line, row in records:
        item, name = (_FORMULA_GUARD.sub("", row[found[0]].strip()) for found in columns)
        if name not in blank and hints.setdefault(item, name) != name:
            raise ValueError(f"{path}, line {line}: {item!r} is both {hints[item]!r} and {name!r}.")
    return hints
