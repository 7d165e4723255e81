"""The findings as the JSON that the page's script reads: lists with a row per item or entry."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from mvdzoo import __version__
from mvdzoo.clustering.neighbours import nearest_neighbours
from mvdzoo.data import MultiViewDataset
from mvdzoo.evaluation.scores import clustering_scores
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.findings import UNFAMILIAR_BELOW, Findings
from mvdzoo.report.map import FEWEST_ITEMS, map_coordinates
from mvdzoo.report.markers import entry_texts

_NEAREST = 6
_CURVE_POINTS = 100
_HELD_OUT = (
    "Fitting held {queries:,} pictures out. Each was searched among {gallery:,}, and found its own "
    "item first in {after:.0f}% of the cases, against {before:.0f}% before the fit (Recall@1)."
)


def describe_items(dataset: MultiViewDataset, findings: Findings) -> dict[str, Any]:
    entries, misfiled = findings.entries, findings.entries.misfiled()
    items = {
        "id": dataset.ids,
        "label": dataset.labels and list(dataset.labels),
        "group": findings.groups.clusters.tolist(),
        "confidence": _numbers(findings.groups.confidence),
        "familiarity": _numbers(findings.familiarity),
        "nearest": nearest_neighbours(findings.unit, _NEAREST).tolist(),
    }
    if len(dataset) >= FEWEST_ITEMS:
        items["x"], items["y"] = map(_numbers, map_coordinates(findings.unit).T)
    return {
        "items": items,
        "entries": {
            "item": entries.item.tolist(),
            "view": entries.view.tolist(),
            "mismatch": _numbers(entries.margin),
            "text": entry_texts(findings),
        },
        "misfiled": list(zip(misfiled.tolist(), entries.rival[misfiled].tolist(), strict=True)),
        "flags_misfiled": entries.can_flag and not entries.margin.isnan().all(),
        "disputed": [
            (item, to) for item, to in enumerate(findings.groups.favoured.tolist()) if to >= 0
        ],
        "typical_first": findings.typical_first().tolist(),
        "unfamiliar_below": UNFAMILIAR_BELOW,
        "doubtful_below": findings.doubtful_below,
    }


def describe_model(
    model: MultiViewDisentangler,
    dataset: MultiViewDataset,
    findings: Findings,
    losses: Mapping[str, Sequence[float]],
    held_out: Mapping[str, Any] | None,
) -> dict[str, Any]:
    known = {index: label for index, label in enumerate(dataset.labels or ()) if label is not None}
    scores = None
    if len(set(known.values())) > 1:
        scores = clustering_scores(list(known.values()), findings.groups.clusters[list(known)])
    encoder = model.config.encoder
    technical = {
        "Made by": f"mvdzoo {__version__}",
        "Model": isinstance(model.source, str) and model.source,
        "Encoder": encoder.backbone or encoder.kind,
        "Consistent code (what the views share)": f"{findings.unit.shape[1]} numbers",
        "Specific code (style)": model.decoders and f"{model.decoders.dim} numbers per view",
        "Similar items and map": "Cosine similarity and t-SNE of the consistent code",
        "Against the labels": scores and ", ".join(f"{k.upper()} {v}%" for k, v in scores.items()),
    }
    curves = ((stage, _curve(values)) for stage, values in losses.items())
    return {
        "scores": scores,
        "pairs": held_out and _HELD_OUT.format_map(held_out),
        "view_weights": model.view_weights or None,
        "technical": [(term, value) for term, value in technical.items() if value],
        "curves": [(stage, curve) for stage, curve in curves if curve],
    }


def _numbers(values: Tensor) -> list[float | None] | None:
    """JSON has no NaN. None stands for it, and for a column that has nothing else."""
    if values.isnan().all():
        return None
    return [None if math.isnan(value) else round(value, 4) for value in values.tolist()]


def _curve(losses: Sequence[float]) -> list[float]:
    finite = [loss for loss in losses if math.isfinite(loss)]
    parts = np.array_split(finite, _CURVE_POINTS)
    return [float(part.mean()) for part in parts if len(part)]
