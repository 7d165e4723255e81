"""`write_report`: the findings and the files in `assets/`, as one page."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

import jinja2
import torch
from markupsafe import Markup

from mvdzoo.clustering.grouping import require_clusters_fit
from mvdzoo.clustering.guided import turns
from mvdzoo.data import read_dataset
from mvdzoo.files import PathLike, write_atomically
from mvdzoo.groups.description import own_words
from mvdzoo.groups.guidance import Guidance
from mvdzoo.groups.survey import Survey
from mvdzoo.inference import KnownFeatures
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.content import describe_items, describe_model
from mvdzoo.report.drawings import describe_drawing
from mvdzoo.report.findings import examine
from mvdzoo.report.locations import Locations
from mvdzoo.report.map import spread_evenly
from mvdzoo.report.markers import describe_markers
from mvdzoo.report.names import describe_groups
from mvdzoo.report.thumbnails import thumbnails
from mvdzoo.views.picture import PictureView

logger = logging.getLogger("mvdzoo")
MAX_ITEMS = 250_000  # a browser still opens the page in seconds


def write_report(
    model: MultiViewDisentangler,
    data: Any,
    path: PathLike,
    *,
    n_clusters: int | None = None,
    names: Sequence[str] | None = None,
    hints: Any = None,
    words: Sequence[str] | None = None,
    losses: Mapping[str, Sequence[float]] | None = None,
    held_out: Mapping[str, Any] | None = None,
    source: PathLike | None = None,
    features: KnownFeatures | None = None,
    fitted_with: Guidance | None = None,
) -> None:
    """Write one self-contained HTML page.

    Args:
        n_clusters, names, hints: As in `model.cluster`.
        words: As in `model.describe`.
        losses, held_out: The entries of these names in a run's `training.json`.
        source: The folder or file that `data` was read from, if `data` does not know it.
        features: `fit` passes those that it kept, to spare the encoder's pass.
        fitted_with: `fit` passes its hints, so that the page saves them with any new ones.
    """
    dataset = read_dataset(data)
    if not (total := len(dataset)):
        raise ValueError("There are no items to report on.")
    if names is not None:
        model.encoder.require_text()
    if (
        guidance := Guidance.of(dataset.ids, names, hints, n_clusters)
    ) is None and n_clusters is not None:
        require_clusters_fit(total, n_clusters)
    told = guidance or fitted_with
    given = told.hints if told else torch.full((total,), -1)
    if total > MAX_ITEMS:
        logger.warning("The report covers %d of the %d items, taken evenly.", MAX_ITEMS, total)
        is_wanted = (given >= 0) & (turns(given) < MAX_ITEMS // (10 * (2 + given.max())))
        is_wanted[spread_evenly(total, MAX_ITEMS - int(is_wanted.sum()))] = True
        rows = is_wanted.nonzero()[:, 0]
        dataset, given = dataset.subset(rows.tolist()), given[rows]
        guidance = guidance and replace(guidance, hints=given, ids=dataset.ids)
        if kept := features:
            features = lambda items: kept(rows.to(items)[items])  # noqa: E731
    survey = Survey(model, dataset, model.show_progress, features)
    words = own_words(survey, words)
    findings, inputs = examine(survey, n_clusters, guidance), survey.inputs
    entries, columns = findings.entries, inputs.columns | inputs.texts

    listed = [column if isinstance(column, list | tuple) else None for column in columns.values()]
    pairs = zip(entries.item.tolist(), entries.view.tolist(), strict=True)
    raw = [(column := listed[view]) and column[item] for item, view in pairs]
    locations = Locations(raw, source or dataset.source)
    are_pictures = [
        view in inputs.columns and isinstance(model.config.view(view), PictureView)
        for view in columns
    ]
    pictures = torch.tensor(are_pictures)[entries.view]
    suggestions, tables = describe_markers(findings, words)
    groups = describe_groups(model, findings, dataset.ids)

    report = {
        "title": locations.title,
        "folder": locations.folder_seen_from(path),
        "notes": [locations.shorten(note) for note in dataset.notes],
        "total": total,
        "pictures": int(pictures.sum()),
        "views": list(columns),
        "picture_views": are_pictures,
        "poses": dataset.naming == "poses",
        "groups": groups | suggestions | {"guided": bool(told)},
        "tables": tables,
        "hinted": [(item, to) for item, to in enumerate(given.tolist()) if to >= 0],
        "drawing": describe_drawing(model, dataset, findings),
        **describe_items(dataset, findings),
        **describe_model(model, dataset, findings, losses or {}, held_out),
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
