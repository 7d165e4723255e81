"""What the page shows of each group's markers, and of the items' own values and text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mvdzoo.groups.description import Scores, descriptions, score_views, suggested_words
from mvdzoo.report.findings import Findings
from mvdzoo.views.text import Text, plain
from mvdzoo.views.vector import Vectors

_MARKERS, _WORDS = 8, 3  # for a group: as many as are read at a glance
_HEAT_ROWS = 40  # about one screen
_MOST_VALUES, _MOST_CHARACTERS = 500_000, 5_000_000  # each about 5 MB of the page


def describe_markers(
    findings: Findings, words: Sequence[str] | None
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Each group's suggestions, and a table for each view of feature vectors."""
    count, columns = len(findings.groups.names), findings.survey.inputs.columns
    scores = score_views(findings.survey, findings.groups.clusters, count, words)
    found = descriptions(scores, count, _MARKERS)
    suggestions = {
        "suggested": [group.name for group in found],
        "words": [suggested_words(group.markers, scores)[:_WORDS] for group in found],
    }
    vectors = {view: column for view, column in columns.items() if isinstance(column, Vectors)}
    return suggestions, [
        {"view": view, **_table(column, scores[view], _MOST_VALUES // len(vectors))}
        for view, column in vectors.items()
    ]


def heat_columns(scores: Scores) -> list[int]:
    """Every group's strongest column, then its second, and so on; by the group that they mark."""
    ranked = list(dict.fromkeys(scores.strongest(_MARKERS).T.flatten().tolist()))
    chosen = torch.tensor(ranked[:_HEAT_ROWS])
    chosen = chosen[scores.values[:, chosen].any(0)]
    return chosen[scores.values[:, chosen].argmax(0).argsort(stable=True)].tolist()


def _table(column: Vectors, scores: Scores, most: int) -> dict[str, Any]:
    """The items' values are of as many columns as fit, the markers before others."""
    marked, width = heat_columns(scores), column.shape[1]
    wanted = dict.fromkeys([*scores.strongest(_MARKERS).T.flatten().tolist(), *range(width)])
    kept = sorted(list(wanted)[: max(1, most // len(column))])
    values = Vectors(column.matrix[:, kept], column.present).dense().tolist()
    rows = ([None if np.isnan(x) else float(f"{x:.6g}") for x in row] for row in values)
    names = [f"column {term}" if not column.names else term for term in scores.terms]
    return {
        "markers": Scores(names, scores.values).markers(_MARKERS),
        "marked": [names[place] for place in marked],
        "effects": scores.values[:, marked].double().round(decimals=2).tolist(),
        "width": width,
        "columns": [names[place] for place in kept],
        "values": [next(rows) if is_present else None for is_present in column.present],
    }


def entry_texts(findings: Findings) -> list[str | None] | None:
    """The start of each entry that is text."""
    inputs, entries = findings.survey.inputs, findings.entries
    texts = [x if isinstance(x, Text) else None for x in (inputs.columns | inputs.texts).values()]
    if not (total := sum(int(column.present.sum()) for column in texts if column)):
        return None
    pairs, room = (
        zip(entries.item.tolist(), entries.view.tolist(), strict=True),
        _MOST_CHARACTERS // total,
    )
    whole = (plain(column[item]) if (column := texts[view]) else None for item, view in pairs)
    return [text and text[:room] + "…" * (len(text) > room) for text in whole]
