"""Pictures and plots of a model. Grids are PIL images; plots are matplotlib figures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.extras import require_extra
from mvdzoo.generation import targets
from mvdzoo.grids import grid
from mvdzoo.groups.assignment import assign
from mvdzoo.groups.description import checked_clusters, score_views
from mvdzoo.groups.survey import Survey
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report.map import map_coordinates, spread_evenly
from mvdzoo.report.markers import heat_columns
from mvdzoo.views.picture import PictureView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAP_ITEMS = 1500
TRAVERSAL_STEPS = torch.linspace(-2.5, 2.5, 9)
COLUMNS, SWAP_ROWS = 12, 6
_SHOWN_VIEWS = 4


def samples(model: MultiViewDisentangler, rows: int = 4, seed: int = 0) -> Image.Image:
    """New pictures of the first view: a column per cluster."""
    clusters = spread_evenly(len(model.cluster_names), COLUMNS)
    drawn = model.generate(clusters * rows, seed=seed)[picture_views(model)[0]]
    return grid(list(drawn.split(len(clusters))))


def reconstructions(model: MultiViewDisentangler, data: Any) -> Image.Image:
    """For each view, a row of real pictures above the same pictures redrawn from their codes."""
    items = _some_items(data, COLUMNS)
    views, found = picture_views(model, items), model.encode(items)
    return redrawn(model, items, found.probs.argmax(1), found.specific, views)


def style_swaps(model: MultiViewDisentangler, data: Any, rows: int = SWAP_ROWS) -> Image.Image:
    """Each row: a real picture, then its specific code drawn in other clusters."""
    items = _some_items(data, 4 * rows)
    view = picture_views(model, items)[0]
    return swapped(model, items, model.encode_specific(items)[view], view, rows)


def traversals(
    model: MultiViewDisentangler, cluster: int = 0, dims: int = 6, view: str | None = None
) -> Image.Image:
    """Each row moves one dimension of a view's specific code from −2.5 to 2.5."""
    codes = (model.require_decoders().axes()[:dims, None] * TRAVERSAL_STEPS[:, None]).flatten(0, 1)
    drawn = _draw(model, view or picture_views(model)[0], [cluster] * len(codes), codes)
    return grid(list(drawn.split(len(TRAVERSAL_STEPS))))


def picture_views(model: MultiViewDisentangler, items: MultiViewDataset | None = None) -> list[str]:
    """The picture views of the model, or those that some of these items have."""
    model.require_decoders()
    names = list(model.view_names)
    if items is not None:
        inputs = Inputs(items, model.config)
        names = [v for v in inputs.view_names if v not in inputs.columns or inputs.present(v).any()]
    if views := [name for name in names if isinstance(model.config.view(name), PictureView)]:
        return views
    raise ValueError("There is no picture view to draw. `generate` returns feature vectors.")


def redrawn(
    model: MultiViewDisentangler,
    items: MultiViewDataset,
    clusters: Tensor,
    codes: Mapping[str, Tensor],
    views: list[str],
) -> Image.Image:
    """`reconstructions`, of items whose clusters and specific codes are known."""
    rows = []
    for view in views[:_SHOWN_VIEWS]:
        real = targets(model, items, view)
        drawn = _draw(model, view, clusters, codes[view].nan_to_num())
        rows += [real, drawn.where(real.isfinite(), torch.nan)]
    return grid(rows)


def swapped(
    model: MultiViewDisentangler, items: MultiViewDataset, codes: Tensor, view: str, rows: int
) -> Image.Image:
    """`style_swaps` of these items."""
    has_view = codes[:, 0].isfinite()
    codes, real = codes[has_view], targets(model, items, view)[has_view.cpu()]
    others = spread_evenly(len(model.cluster_names), COLUMNS - 1)
    return grid(
        [
            torch.cat([real[row, None], _draw(model, view, others, codes[row])])
            for row in spread_evenly(len(real), rows)
        ]
    )


def _draw(model: MultiViewDisentangler, view: str, clusters: Any, codes: Tensor) -> Tensor:
    own = model.config.view(view).name  # a pose may have any name in the data
    return model.generate(clusters, specific={own: codes})[own].cpu()


def plot_map(model: MultiViewDisentangler, data: Any) -> "Figure":
    """A 2-D map of the consistent codes, coloured by cluster."""
    encoding = model.encode(_some_items(data, _MAP_ITEMS), specific=False)
    figure = _figure(4.5, 4.5)
    axes = figure.subplots()
    clusters = assign(encoding, model.cluster_names).clusters.cpu()
    colours = 2 * (clusters % 10) + clusters // 10 % 2  # ten strong ones, then their light versions
    x, y = map_coordinates(F.normalize(encoding.consistent).cpu()).T
    axes.scatter(x, y, s=9, c=colours, cmap="tab20", vmin=0, vmax=19, linewidths=0)
    axes.set_axis_off()
    return figure


def plot_markers(model: MultiViewDisentangler, data: Any, clusters: Any = None) -> "Figure":
    """For each view of feature vectors, a heat map of the clusters' markers' effect sizes."""
    if not model.config.vector_views:
        raise ValueError("A heat map needs feature vectors. For photos and text, use `describe`.")
    survey = Survey(model, data)
    ids, count = checked_clusters(
        model.cluster(data) if clusters is None else clusters, len(survey)
    )
    views = {
        v: scores for v, scores in score_views(survey, ids, count).items() if not scores.are_words
    }
    marked = {view: heat_columns(scores) for view, scores in views.items()}
    height = 1.2 + 0.17 * max(map(len, marked.values()), default=0)
    figure = _figure(1 + len(views) * (1.6 + 0.3 * count), max(3, height))
    for place, (view, scores) in enumerate(views.items(), 1):
        axes, columns = figure.add_subplot(1, len(views), place), marked[view]
        cells = axes.pcolormesh(scores.values[:, columns].T.numpy(), cmap="RdBu_r", vmin=-3, vmax=3)
        axes.set_title(view, parse_math=False)
        axes.set_xticks(np.arange(count) + 0.5, [str(i) for i in range(count)])
        names = [scores.terms[column] for column in columns]
        axes.set_yticks(np.arange(len(names)) + 0.5, names, fontsize=8, parse_math=False)
        axes.set_xlabel("cluster")
        axes.invert_yaxis()
        if place == len(views):
            figure.colorbar(cells, ax=axes, extend="both", label="effect size")
    return figure


def plot_losses(losses: Mapping[str, Sequence[float]]) -> "Figure":
    """A training curve per stage, from the `losses` of a run's `training.json`."""
    columns = min(4, len(losses))
    rows = -(-len(losses) // columns)
    figure = _figure(2.8 * columns, 2.1 * rows)
    for place, (stage, values) in enumerate(losses.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.plot(np.linspace(0, 100, len(values)), values, marker="." if len(values) < 9 else "")
        axes.set_title(stage, fontsize=10, parse_math=False)
        axes.set_xlabel("% of the stage", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _figure(width: float, height: float) -> "Figure":
    require_extra("plots")
    from matplotlib.figure import Figure  # the page does without it

    return Figure(figsize=(width, height), layout="constrained")


def _some_items(data: Any, count: int) -> MultiViewDataset:
    dataset = read_dataset(data)
    return dataset.subset(spread_evenly(len(dataset), count))
