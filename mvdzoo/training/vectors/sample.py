"""The items that a fit reads. More would cost time that grows with their square, for little."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mvdzoo.config import ModelConfig
from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.encoders.kernel import as_rows
from mvdzoo.views.column import TypedColumn
from mvdzoo.views.pixels import resize
from mvdzoo.views.vector import Vectors, is_sparse

MOST_ITEMS = 8000  # eight for each landmark
_FEWEST_PER_VIEW = 500  # a rare view's items are added to the sample up to this many
_MOSTLY_ZEROS = 0.1  # the share of other values below which a view is read as word counts are


@dataclass(frozen=True)
class SampledView:
    """Matrices are float32, with a row for each sampled item that has the view."""

    present: Tensor
    rows: Any  # what the encoder reads: a NumPy array or, if mostly zeros, a SciPy CSR array
    targets: Any  # what the decoder rebuilds


def sample_views(
    dataset: MultiViewDataset,
    config: ModelConfig,
    backbone: PictureEncoder | None,
    device: torch.device,
    progress: bool,
) -> dict[str, SampledView]:
    """In random order, because files are often sorted by class."""
    inputs = Inputs(dataset, config)
    present = np.stack([inputs.present(view) for view in config.view_names], 1)
    if not (has_any := present.any(1)).all():
        item = dataset.ids[has_any.argmin()]
        raise ValueError(f"Item {item!r} has no view at all. Give it one, or leave it out.")
    order = torch.randperm(len(dataset)).numpy()
    is_early = (present[order].cumsum(0) <= _FEWEST_PER_VIEW) & present[order]
    chosen = order[is_early.any(1) | (np.arange(len(order)) < MOST_ITEMS)]
    sample, sampled = dataset.subset(chosen.tolist()), {}
    for (name, column), has in zip(sample.views.items(), present[chosen].T, strict=True):
        if has.sum() < 2:
            raise ValueError(f"Fewer than two items have the view {name!r}. Leave it out.")
        if isinstance(column, Vectors):
            rows = targets = _by_density(column.existing())
        elif isinstance(column, TypedColumn):
            rows = targets = config.view(name).prepare(column, device).cpu().numpy()
        else:
            only = MultiViewDataset(sample.ids, {name: column}).subset(has.nonzero()[0].tolist())
            rows, targets = _pictures(Inputs(only, config), backbone, device, progress)
        sampled[name] = SampledView(torch.from_numpy(has.copy()), rows, targets)
    return sampled


def picture_side(config: ModelConfig) -> int:
    """Of generated pictures."""
    return min(64, max(8, config.size))


def _by_density(matrix: Any) -> Any:
    """The values decide how a view is scaled, never the container that they came in."""
    values = matrix.data if is_sparse(matrix) else matrix
    gaps = int(np.isnan(values).sum())
    if np.count_nonzero(values) - gaps >= _MOSTLY_ZEROS * (math.prod(matrix.shape) - gaps):
        return matrix.toarray() if is_sparse(matrix) else matrix
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    matrix.data = np.nan_to_num(matrix.data)  # an unknown count is most likely 0
    matrix.eliminate_zeros()
    return matrix


def _pictures(
    inputs: Inputs, backbone: PictureEncoder | None, device: torch.device, progress: bool
) -> tuple[Any, Any]:
    rows, targets, side = [], [], picture_side(inputs.config)
    width = backbone.footprint if backbone else 0
    for batch in inputs.batches(device, width, "reading" if progress else None):
        pictures = batch.stacked()
        rows.append(as_rows(pictures, backbone).cpu())
        targets.append(resize(pictures / 255, side).flatten(1).cpu())
    return torch.cat(rows).numpy(), torch.cat(targets).numpy()
