"""`write_report`: the findings and the files in `assets/`, as one page."""

import logging
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import torch
from markupsafe import Markup

from mvdzoo.clustering.grouping import require_clusters_fit
from mvdzoo.data import read_dataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.files import PathLike, write_atomically
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.content import describe_items, describe_model
from mvdzoo.report.drawings import describe_drawing
from mvdzoo.report.findings import Features, examine
from mvdzoo.report.locations import Locations
from mvdzoo.report.map import spread_evenly
from mvdzoo.report.names import describe_groups
from mvdzoo.report.thumbnails import thumbnails
from mvdzoo.views.picture import PictureView

logger = logging.getLogger("mvdzoo")
MAX_ITEMS = 250_000


def write_report(
    model: MultiViewDisentangler,
    data: Any,
    path: PathLike,
    *,
    n_clusters: int | None = None,
    losses: Mapping[str, Sequence[float]] | None = None,
    source: PathLike | None = None,
    features: Features | None = None,
) -> None:
    """Write one self-contained HTML page.

    Args:
        n_clusters: Group these items among themselves, as `model.cluster` does.
        losses: Training curves, from a run's `training.json`.
        source: The folder or file that `data` was read from, if `data` is not that path.
        features: `fit` passes those that it kept, to spare the encoder's pass.
    """
    dataset = read_dataset(data)
    if not (total := len(dataset)):
        raise ValueError("There are no items to report on.")
    if n_clusters is not None:
        require_clusters_fit(total, n_clusters)
    if total > MAX_ITEMS:
        logger.warning("The report covers %d of the %d items, taken evenly.", MAX_ITEMS, total)
        dataset = dataset.subset(rows := spread_evenly(total, MAX_ITEMS))
        if kept := features:
            chosen = torch.tensor(rows, device=model.device)
            features = lambda items: kept(chosen[items])  # noqa: E731
    inputs = Inputs(dataset, model.config)
    findings = examine(model, inputs, n_clusters, features)
    entries, columns = findings.entries, list(inputs.columns.values())

    listed = [column if isinstance(column, list | tuple) else None for column in columns]
    pairs = zip(entries.item.tolist(), entries.view.tolist(), strict=True)
    raw = [(column := listed[view]) and column[item] for item, view in pairs]
    locations = Locations(raw, data if isinstance(data, str | os.PathLike) else source)
    are_pictures = [isinstance(model.config.view(view), PictureView) for view in inputs.columns]
    pictures = torch.tensor(are_pictures)[entries.view]

    report = {
        "title": locations.title,
        "folder": locations.folder_seen_from(path),
        "notes": [locations.shorten(note) for note in dataset.notes],
        "total": total,
        "pictures": int(pictures.sum()),
        "views": list(inputs.columns),
        "picture_views": are_pictures,
        "poses": dataset.naming == "poses",
        "groups": describe_groups(model, findings, dataset.ids),
        "drawing": describe_drawing(model, dataset, findings),
        **describe_items(dataset, findings),
        **describe_model(model, dataset, findings, losses or {}),
    }
    report["entries"]["file"] = locations.files
    page = _render(report, thumbnails(inputs, findings, pictures, model.show_progress))
    write_atomically(path, page.encode(errors="replace"))


def _render(report: dict[str, Any], thumbnails: list[str]) -> str:
    def asset(name: str) -> Markup:
        return Markup(files("mvdzoo.report").joinpath(f"assets/{name}").read_text("utf-8"))

    environment = jinja2.Environment(autoescape=True)
    compact = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    environment.policies["json.dumps_kwargs"] = compact
    template = environment.from_string(str(asset("page.html")))
    return template.render(report=report, thumbnails=thumbnails, asset=asset)
