"""Pictures and plots of a model. Grids are PIL images; plots are matplotlib figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image
from sklearn.manifold import TSNE
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.generation import targets
from mvdzoo.grids import grid
from mvdzoo.model import MultiViewDisentangler

MAP_ITEMS = 1500
TRAVERSAL_STEPS = torch.linspace(-2.5, 2.5, 9)
_COLUMNS = 12
_SHOWN_VIEWS = 4


def spread_evenly(length: int, count: int) -> list[int]:
    return np.unique(np.linspace(0, length - 1, min(count, length)).round().astype(int)).tolist()  # type: ignore[no-any-return]


def cluster_colour(cluster: int) -> str:
    """Ten strong colours, then their light versions; they repeat after twenty."""
    return to_hex(colormaps["tab20"](2 * (cluster % 10) + cluster // 10 % 2))


def samples(model: MultiViewDisentangler, rows: int = 4, seed: int = 0) -> Image.Image:
    """New pictures of the first view: a column per cluster."""
    clusters = spread_evenly(len(model.cluster_names), _COLUMNS)
    drawn = model.generate(clusters * rows, seed=seed)[model.view_names[0]]
    return grid(list(drawn.split(len(clusters))))


def reconstructions(model: MultiViewDisentangler, data: Any) -> Image.Image:
    """For each view, a row of real pictures above the same pictures redrawn from their codes."""
    items = _some_items(data, _COLUMNS)
    encoding = model.encode(items)
    drawn = model.generate(encoding.probs.argmax(1), specific=encoding.specific)
    views = [view for view in encoding.specific if view in drawn][:_SHOWN_VIEWS]
    return grid([row for view in views for row in (targets(model, items, view), drawn[view])])


def style_swaps(model: MultiViewDisentangler, data: Any, rows: int = 6) -> Image.Image:
    """Each row: a real picture, then its specific code drawn in other clusters."""
    items = _some_items(data, 4 * rows)
    view, codes = next(iter(model.encode_specific(items).items()))
    real = targets(model, items, view)
    clusters = spread_evenly(len(model.cluster_names), _COLUMNS - 1)
    usable = codes[:, 0].isfinite().nonzero().flatten().tolist() or [0]
    lines = []
    for index in (usable[i] for i in spread_evenly(len(usable), rows)):
        swapped = model.generate(clusters, specific={view: codes[index].nan_to_num()})[view]
        lines.append(torch.cat([real[index, None], swapped.cpu()]))
    return grid(lines)


def traversals(model: MultiViewDisentangler, cluster: int = 0, dims: int = 6) -> Image.Image:
    """Each row moves one dimension of the first view's specific code from −2.5 to 2.5."""
    view, dim = model.view_names[0], model.require_decoders().dim
    codes = (torch.eye(dim)[:dims, None] * TRAVERSAL_STEPS[:, None]).flatten(0, 1)
    drawn = model.generate([cluster] * len(codes), specific={view: codes})[view]
    return grid(list(drawn.split(len(TRAVERSAL_STEPS))))


def map_coordinates(consistent: Tensor) -> NDArray[Any]:
    """t-SNE of consistent codes, scaled into the unit square."""
    points = F.normalize(consistent).cpu().numpy()
    if len(np.unique(points, axis=0)) < 4:
        return np.full((len(points), 2), 0.5)
    perplexity = min(30, (len(points) - 1) / 3)
    flat = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points)
    return (flat - flat.min(0)) / np.ptp(flat, axis=0).clip(1e-9)  # type: ignore[no-any-return]


def plot_map(model: MultiViewDisentangler, data: Any) -> Figure:
    """A 2-D map of the consistent codes, coloured by cluster."""
    encoding = model.encode(_some_items(data, MAP_ITEMS))
    figure = Figure(figsize=(4.5, 4.5), layout="constrained")
    axes = figure.subplots()
    colours = [cluster_colour(cluster) for cluster in encoding.probs.argmax(1).tolist()]
    x, y = map_coordinates(encoding.consistent).T
    axes.scatter(x, y, s=9, c=colours, linewidths=0)
    axes.set_axis_off()
    return figure


def plot_losses(losses: Mapping[str, Sequence[float]]) -> Figure:
    """A training curve per stage, from the `losses` of a run's `training.json`."""
    columns = min(4, len(losses))
    rows = -(-len(losses) // columns)
    figure = Figure(figsize=(2.8 * columns, 2.1 * rows), layout="constrained")
    for place, (stage, values) in enumerate(losses.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.plot(np.linspace(0, 100, len(values)), values, marker="." if len(values) < 9 else "")
        axes.set_title(stage, fontsize=10, parse_math=False)
        axes.set_xlabel("% of the stage", fontsize=8)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _some_items(data: Any, count: int) -> MultiViewDataset:
    dataset = read_dataset(data)
    return dataset.subset(spread_evenly(len(dataset), count))
