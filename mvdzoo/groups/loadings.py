"""Which columns of a feature-vector view go with which factor."""

from typing import Any

import torch
from torch import Tensor

from mvdzoo.inference import Inference

_SHARED_FACTORS = 16  # as many as there are specific ones


def loadings(items: Inference) -> dict[str, Any]:
    """Per view, a DataFrame of each column's correlation with each factor, over these items."""
    import pandas as pd

    network = items.network
    views = {view.name: view for view in network.config.vector_views}
    if not views:
        raise ValueError("Loadings need a model that was fitted on feature vectors, with `fit`.")
    sums: dict[str, Tensor] = {}
    for batch, features in items:
        shared, specific = network.projection(features)[:, :_SHARED_FACTORS], None
        if network.decoders:
            clusters = network.require_clusters().ids(features.mean())
            specific = network.decoders.latents(batch, clusters, features)
        for view in (view for view in batch.values if view in views):
            own = [specific.values[view]] if specific else []
            factors = torch.cat([batch.select(view, shared), *own], 1)
            sums[view] = _sums(batch.values[view], factors) + sums.get(view, 0)
    tables = {}
    for view, total in sums.items():
        x, f, xx, ff, xf = total[1:] / total[0]
        spreads = (xx - x * x).where(xx - x * x > 1e-12 * xx, torch.nan), ff - f * f
        correlations = (xf - x * f) / (spreads[0] * spreads[1]).sqrt()
        names = [f"shared{index}" for index in range(_SHARED_FACTORS)]
        names += [f"specific{index}" for index in range(x.shape[1] - _SHARED_FACTORS)]
        table = pd.DataFrame(correlations.numpy(), getattr(views[view], "headers", None), names)
        tables[view] = table.dropna(axis=1, how="all")  # a narrow view has fewer factors
    return tables


def _sums(values: Tensor, factors: Tensor) -> Tensor:
    """[6, columns, factors], over the known cells: of 1, x, f, x², f² and xf."""
    x, f = values.cpu().double().T, factors.cpu().double()
    known, x, one = (~x.isnan()).double(), x.nan_to_num(), torch.ones_like(f)
    return torch.stack([known @ one, x @ one, known @ f, (x * x) @ one, known @ (f * f), x @ f])
