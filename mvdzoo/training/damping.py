"""The weight of a `Damping`: from the directions in which an item's pictures differ."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import principal_axes

_VIEW_SPREAD = 50.0  # leaves a fiftieth of what tells one view's mean from another's
_FEWEST_IN_VIEW = 8  # the mean of fewer pictures says more of their items than of their view
_MOST_VIEWS = 16  # so that they leave room for the other directions


def group_means(rows: Tensor, groups: Tensor) -> Tensor:
    """A row for each group up to the highest."""
    counts = groups.bincount().clamp_min(1).view(-1, *[1] * (rows.ndim - 1))
    return rows.new_zeros(len(counts), *rows.shape[1:]).index_add_(0, groups, rows) / counts


def view_offsets(rows: Tensor, views: Tensor) -> Tensor:
    """The directions in which the views' means differ, so long that they are all but removed.

    This centres a picture on the view that it resembles, whatever it is called.
    """
    means = group_means(rows, views)[views.bincount() >= _FEWEST_IN_VIEW][:_MOST_VIEWS]
    return _VIEW_SPREAD * F.normalize(means[1:] - means[:1])


def variation(rows: Tensor, owners: Tensor, count: int, evenness: float) -> Tensor:
    """The main directions in which an item's centred pictures differ, each as long as its spread.

    With `evenness`, so much of the differences between items counts too.
    """
    residuals: Tensor = rows - (1 - evenness) * group_means(rows, owners)[owners]
    # The odd picture out, such as the one studio photo, shows best what a search must bridge.
    residuals = residuals * residuals.norm(dim=1, keepdim=True)
    variances, axes = principal_axes(residuals, count)
    return axes.T * (variances / residuals.square().mean().clamp_min(1e-20)).sqrt()[:, None]


def damping_weight(earlier: Tensor, *variations: Tensor) -> Tensor:
    """The weight that whitens these variations, and the one that `earlier` was made from."""
    losses = earlier.square().sum(1, keepdim=True)
    rows = torch.cat([F.normalize(earlier) * ((1 - losses) ** -2 - 1).sqrt(), *variations])
    rows = rows[rows.any(1)]
    squares, mixes = (
        x.flip(-1).float() for x in torch.linalg.eigh(rows.double() @ rows.double().T)
    )
    lengths = (1 - (1 + squares.clamp_min(0)).rsqrt()).sqrt()
    weight = F.normalize(mixes.T @ rows) * lengths[:, None]
    return F.pad(weight, (0, 0, 0, len(earlier) - len(weight)))
