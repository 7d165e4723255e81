"""The report page."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.evaluation.scores import clustering_scores
from mvdzoo.files import PathLike, write_atomically
from mvdzoo.generation import targets
from mvdzoo.grids import to_image
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report import plots
from mvdzoo.report.findings import Findings, examine

# Everything shown is capped, so the page's size does not grow with the data.
_GALLERY_CLUSTERS, _GALLERY_ITEMS = 100, 8
_SLIDER_CLUSTERS, _SLIDERS = 12, 6
_DISAGREEING, _VIEWS_PER_ITEM = 18, 4
_SAMPLED_ITEMS = 20_000


def write_report(
    model: MultiViewDisentangler,
    data: Any,
    path: PathLike,
    *,
    losses: Mapping[str, Sequence[float]] | None = None,
    sample: bool = False,
    features: Callable[[Tensor], Batch] | None = None,
) -> None:
    """Write one self-contained HTML page. With `sample`, it examines at most 20,000 items.

    `fit` passes `features`, which maps item indices to the encoder's features per view.
    """
    dataset = whole = read_dataset(data)
    if not len(dataset):
        raise ValueError("There are no items to report on.")
    rows: Sequence[int] = range(len(dataset))
    if sample and len(dataset) > _SAMPLED_ITEMS:
        dataset = dataset.subset(rows := plots.spread_evenly(len(dataset), _SAMPLED_ITEMS))
    inputs = Inputs(dataset, model.config)
    known = features(torch.tensor(rows, device=model.device)) if features else None
    findings = examine(model, inputs, known)

    sizes = findings.clusters.bincount(minlength=len(model.cluster_names)).tolist()
    largest = sorted(range(len(model.cluster_names)), key=lambda cluster: -sizes[cluster])
    filled = [cluster for cluster in largest if sizes[cluster]]
    galleries = {
        cluster: findings.typical_and_doubtful(cluster, _GALLERY_ITEMS)
        for cluster in sorted(filled[:_GALLERY_CLUSTERS])
    }
    mapped = plots.spread_evenly(len(dataset), plots.MAP_ITEMS)
    shown = sorted({*mapped, *(i for pair in galleries.values() for part in pair for i in part)})
    disagreeing = findings.disagreeing(_DISAGREEING)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mvdzoo.report", "."), autoescape=True
    )
    environment.filters |= {"uri": _data_uri, "colour": plots.cluster_colour}
    page = environment.get_template("page.html").render(
        summary=whole.summary().splitlines(),
        examined=len(dataset),
        total=len(whole),
        views=inputs.view_names,
        names=model.cluster_names,
        sizes=sizes,
        hidden_clusters=len(filled) - len(galleries),
        scores=_scores(dataset, findings),
        galleries=galleries,
        items=_items(model, dataset, findings, shown, 1),
        points=list(
            zip(mapped, plots.map_coordinates(findings.consistent[mapped]).tolist(), strict=True)
        ),
        suspects=list(_items(model, dataset, findings, disagreeing, _VIEWS_PER_ITEM).values()),
        reconstructions=plots.reconstructions(model, dataset),
        swaps=plots.style_swaps(model, dataset),
        traversals={
            c: plots.traversals(model, c, _SLIDERS) for c in sorted(filled[:_SLIDER_CLUSTERS])
        },
        sliders=min(_SLIDERS, model.require_decoders().dim),
        steps=len(plots.TRAVERSAL_STEPS),
        curves=plots.plot_losses(losses) if losses else None,
    )
    write_atomically(path, page.encode(errors="replace"))


def _items(
    model: MultiViewDisentangler,
    dataset: MultiViewDataset,
    findings: Findings,
    indices: list[int],
    views: int,
) -> dict[int, dict[str, Any]]:
    """What the page shows of these items, with thumbnails of their first `views` views."""
    inputs = Inputs(dataset.subset(indices), model.config)
    clusters, confidence = findings.clusters, findings.confidence
    items: dict[int, dict[str, Any]] = {
        index: {
            "id": dataset.ids[index],
            "cluster": int(clusters[index]),
            "confidence": float(confidence[index]),
            "agreement": float(findings.agreement[index]),
            "views": [],
        }
        for index in indices
    }
    for column, view in enumerate(inputs.view_names):
        wanting = [index for index in indices if len(items[index]["views"]) < views]
        wanting = [index for index in wanting if findings.view_clusters[index, column] >= 0]
        if wanting:
            pictures = targets(model, dataset.subset(wanting), view)
            for index, picture in zip(wanting, torch.unbind(pictures), strict=True):
                cluster = int(findings.view_clusters[index, column])
                items[index]["views"].append(
                    {"name": view, "cluster": cluster, "image": to_image(picture)}
                )
    return items


def _scores(dataset: MultiViewDataset, findings: Findings) -> dict[str, float] | None:
    known = {index: label for index, label in enumerate(dataset.labels or ()) if label is not None}
    if len(set(known.values())) < 2:
        return None
    return clustering_scores(list(known.values()), findings.clusters[list(known)])


def _data_uri(picture: Image.Image | Figure) -> str:
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(buffer, format="webp", dpi=150)
    else:
        picture.save(buffer, "webp", quality=85, method=2)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
