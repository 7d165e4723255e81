"""Choosing how a view is scaled, from its values alone."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import principal_axes
from mvdzoo.encoders.kernel import Scaler, off_topic
from mvdzoo.views.vector import is_sparse

_COMPONENTS = 100  # later ones are mostly noise, which evens out all distances
_MEASURED_ITEMS = 1000  # plenty for a median distance
_NOISE_SHARE = 0.9  # of the last component; below 1, so that equal components do not all vanish


def fit_scaler(view: str, rows: Any) -> tuple[Scaler, Tensor, Tensor]:
    """The scaler, and what it returns for `rows`."""
    scaler, projected = _fit_counts(rows) if is_sparse(rows) else _fit_measurements(rows)
    if not (projected != projected[0]).any():
        raise ValueError(f"Every column of the view {view!r} is constant. Leave the view out.")
    scaler.offset.copy_(projected.mean(0))
    points = scaler.placed(projected)
    distances = torch.pdist(points[:: max(1, len(points) // _MEASURED_ITEMS)])
    distinct = distances[distances > 1e-4]
    scaler.unit.copy_(distinct.median() if len(distinct) else points.norm(dim=1).max())
    if is_sparse(rows):
        return scaler, points / scaler.unit, off_topic(projected)
    return scaler, *scaler.forward(scaler.filled(torch.from_numpy(rows), points.var(0)))


def _fit_counts(rows: Any) -> tuple[Scaler, Tensor]:
    """Words or links. With few entries a row, plain tf-idf spends its components on handfuls of
    short rows that share a rare column. Adding the mean degree to each degree prevents that, as
    in regularised spectral clustering."""
    scaler = Scaler("tf-idf", rows.shape[1], min(_COMPONENTS, *rows.shape))
    holders = np.bincount(rows.indices, minlength=rows.shape[1]).astype(np.float32)
    rarity = (holders + rows.nnz / max(1, int((holders > 0).sum())) + 1e-6) ** -0.5
    scaled = abs(rows).sqrt().multiply(rows.sign()) @ sparse.diags_array(rarity)
    lengths = scaled.power(2).sum(1)
    evened = sparse.diags_array((lengths + lengths.mean() + 1e-30) ** -0.5) @ scaled
    axes, projected = leading_axes(evened, len(scaler.offset))
    variances = projected.square().mean(0)
    above_noise = 1 - _NOISE_SHARE * variances[-1] / variances.clamp_min(1e-30)
    scaler.scale.copy_(torch.from_numpy(rarity))
    scaler.axes.copy_(axes * above_noise)
    return scaler, torch.from_numpy(normalize(scaled) @ scaler.axes.numpy()).float()


def _fit_measurements(matrix: Any) -> tuple[Scaler, Tensor]:
    rows = torch.from_numpy(matrix)
    scaling = "standard" if (rows < 0).any() else "root"
    scaler = Scaler(scaling, rows.shape[1], min(_COMPONENTS, *rows.shape))
    centre, spread = column_statistics(scaler.scaled(rows))
    scaler.centre.copy_(centre)
    scaler.scale.copy_((1 / spread).where(spread > 0, 0))  # constant columns do not count
    axes, projected = leading_axes(scaler.scaled(rows).nan_to_num_(), len(scaler.offset))
    if rows.isnan().any():  # again, with better guesses in the gaps than the columns' means
        scaler.axes.copy_(axes)
        guessed = scaler.scaled(scaler.filled(rows, projected.var(0)))
        axes, projected = leading_axes(guessed, len(scaler.offset))
    scaler.axes.copy_(axes)
    return scaler, projected


def column_statistics(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and the geometric mean of its standard deviation and its range.

    That is free of units as z-scores are, but does not blow up a column that is rarely set.
    """
    centres, spreads = [], []
    for block in rows.split(256, 1):
        centre = block.double().nanmean(0).nan_to_num()
        deviation = (block - centre).square().nanmean(0).nan_to_num().sqrt()
        block = torch.where(block.isnan(), centre, block)
        centres.append(centre)
        spreads.append((deviation * (block.amax(0) - block.amin(0))).sqrt())
    return torch.cat(centres).float(), torch.cat(spreads).float()


def leading_axes(rows: Any, count: int) -> tuple[Tensor, Tensor]:
    """Exactly `count` axes, zero past the rank, and the rows along them. Sparse rows stay so."""
    if is_sparse(rows):
        entries = rows.tocoo()
        parts = torch.from_numpy(np.stack(entries.coords)), torch.from_numpy(entries.data).float()
        rows = torch.sparse_coo_tensor(*parts, rows.shape, check_invariants=False).coalesce()
    variances, axes = principal_axes(rows, count)
    axes = F.pad(axes * (variances > 1e-10 * variances[0]), (0, count - len(variances)))
    return axes, rows @ axes
