"""Principal components."""

from collections.abc import Callable

import torch
from torch import Tensor

_GRAPH_DIM = 64  # enough for the neighbours of small pictures, and quick to search
_EXTRA_AXES, _POWER_STEPS = 10, 3  # of the randomised method, as Halko et al. advise


def principal_axes(rows: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
    """Mean squares along the axes, largest first, and the axes as columns. It does not centre.

    With a `count`, at most so many come from a randomised method, for which rows may be sparse.
    """
    if count is None:
        # On the CPU, because some devices have no float64.
        variances, axes = torch.linalg.eigh((rows.T @ rows).cpu().double() / len(rows))
        return variances.flip(0).clamp_min(1e-12).to(rows), axes.flip(1).to(rows)
    _, lengths, axes = torch.svd_lowrank(rows, min(count + _EXTRA_AXES, *rows.shape), _POWER_STEPS)
    return lengths[:count].square() / len(rows), axes[:, :count]


def principal_map(sample: Tensor, count: int, whitening: float = 0) -> Callable[[Tensor], Tensor]:
    """A map to the sample's leading components, divided by their variance to this power."""
    centre = sample.mean(0)
    variances, axes = principal_axes(sample - centre)
    weight = (axes / (variances + 1e-4 * variances[0]) ** whitening)[:, :count]
    return lambda rows: (rows - centre) @ weight


def partial_whitening(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Leading components, in which the largest no longer drown the rest."""
    return principal_map(sample, _GRAPH_DIM, 0.15)
