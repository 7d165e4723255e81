"""Choosing how a view is scaled, from its values alone."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from mvdzoo.encoders.kernel import Scaler, off_topic
from mvdzoo.views.vector import is_sparse

_COMPONENTS = 100
_MEASURED_ITEMS = 1000


def fit_scaler(view: str, rows: Any) -> tuple[Scaler, Tensor, Tensor]:
    """The scaler, and what it returns for `rows`."""
    if (rows.max(0) != rows.min(0)).sum() == 0:
        raise ValueError(f"Every column of the view {view!r} is constant. Leave the view out.")
    scaling = "tf-idf" if is_sparse(rows) else "root" if rows.min() >= 0 else "standard"
    scaler = Scaler(scaling, rows.shape[1], min(_COMPONENTS, *rows.shape))
    if is_sparse(rows):
        holders = np.bincount(rows.indices, minlength=rows.shape[1])
        rarity = (1 + np.log((1 + rows.shape[0]) / (1 + holders))).astype(np.float32)
        scaler.scale.copy_(torch.from_numpy(rarity))
        scaled = normalize(abs(rows).sqrt().multiply(rows.sign()) @ sparse.diags_array(rarity))
    else:
        centre, spread = column_statistics(scaler.scaled(torch.from_numpy(rows)))
        scaler.centre.copy_(centre)
        scaler.scale.copy_((1 / spread).where(spread > 0, 0))  # constant columns do not count
        scaled = scaler.scaled(torch.from_numpy(rows)).numpy()
    axes, projected = leading_axes(scaled, len(scaler.offset))
    scaler.axes.copy_(axes)
    scaler.offset.copy_(projected.mean(0))
    points = scaler.placed(projected)
    distances = torch.pdist(points[:: max(1, len(points) // _MEASURED_ITEMS)])
    distinct = distances[distances > 1e-4]
    scaler.unit.copy_(distinct.median() if len(distinct) else points.norm(dim=1).max())
    if is_sparse(rows):
        return scaler, points / scaler.unit, off_topic(projected)
    return scaler, *scaler.forward(torch.from_numpy(rows))


def column_statistics(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and the geometric mean of its standard deviation and its range.

    That is free of units as z-scores are, but does not blow up a column that is rarely set.
    """
    centres, spreads = [], []
    for block in rows.split(256, 1):
        block = block.double()
        centres.append(block.mean(0))
        spreads.append((block.std(0) * (block.amax(0) - block.amin(0))).sqrt())
    return torch.cat(centres).float(), torch.cat(spreads).float()


def leading_axes(rows: Any, count: int) -> tuple[Tensor, Tensor]:
    """`count` singular vectors as columns, and the rows along them. Sparse rows stay sparse."""
    seed = int(torch.randint(2**31, ()))
    _, lengths, found = randomized_svd(rows, min(count, *rows.shape), n_iter=3, random_state=seed)
    found = found[lengths > 1e-5 * lengths[0]]
    axes = np.zeros((rows.shape[1], count), np.float32)
    axes[:, : len(found)] = found.T
    return torch.from_numpy(axes), torch.from_numpy(rows @ axes).float()
