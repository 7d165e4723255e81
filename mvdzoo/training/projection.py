"""Linear maps of the encoder's features, fitted in closed form."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.data.pixels import resize, to_floats
from mvdzoo.training.features import Features

_GRAPH_DIM = 64
_PIXEL_SIDE, _PIXEL_WEIGHT = 14, 0.5
_TINY = 1e-12


def _principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Variances, largest first, and the axes as columns. The rows are already centred."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    return variances.flip(0).clamp_min(_TINY).float(), axes.flip(1).float()


@torch.no_grad()
def fit_projection(projection: nn.Linear, per_view: Tensor, ridge: float = 0.3) -> None:
    """Map features to the consistent code: damp what differs between an item's views, then
    keep the directions in which items differ most. `per_view` is [items, views, D]."""
    shared = per_view.nanmean(1)
    centre = shared.mean(0)
    differences = (per_view - shared[:, None])[per_view[..., 0].isfinite()]
    variances, axes = _principal_axes(differences)
    damping = axes / (variances / variances.mean() + ridge).sqrt()
    variances, axes = _principal_axes((shared - centre) @ damping)
    kept = min(projection.out_features, len(variances))
    # A total variance of 1 per dimension, the scale of the specific code.
    weight = (damping @ axes[:, :kept]).T / variances[:kept].mean().sqrt().clamp_min(1e-3)
    projection.weight.zero_()[:kept] = weight
    projection.bias.zero_()[:kept] = -weight @ centre


def principal_map(sample: Tensor, count: int, whitening: float = 0) -> Callable[[Tensor], Tensor]:
    """A map to the sample's leading components, divided by their variance to this power."""
    centre = sample.mean(0)
    variances, axes = _principal_axes(sample - centre)
    weight = (axes / (variances + 1e-4 * variances[0]) ** whitening)[:, :count]
    return lambda rows: (rows - centre) @ weight


def partial_whitening(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Leading components, in which the largest no longer drown the rest."""
    return principal_map(sample, _GRAPH_DIM, 0.15)


def plain_components(features: Features, count: int, with_pixels: bool) -> Tensor:
    """Every item's leading components, unwhitened, so that outlying groups stay far out.

    Contrastive learning spreads a large cluster over all the room there is. Pixels do not.
    """
    store = features.store

    def learnt(items: Tensor) -> Tensor:
        return features.encoder.semantic(features.per_view(items))

    def pixels(items: Tensor) -> Tensor:
        present = store.present[items]
        small = resize(to_floats(store.pictures(store.slots[items][present])), _PIXEL_SIDE)
        rows = small.new_full((*present.shape, small[0].numel()), torch.nan)
        rows[present] = F.normalize(small.flatten(1))
        return rows

    sample = features.sample_items()
    parts = [_item_means(learnt, store.item_blocks(sample), 1)]
    if with_pixels:
        parts.append(_item_means(pixels, store.item_blocks(sample), _PIXEL_WEIGHT))

    def describe(items: Tensor) -> Tensor:
        return torch.cat([part(items) for part in parts], 1)

    reduce = principal_map(torch.cat([describe(b) for b in store.item_blocks(sample)]), count)
    return torch.cat([reduce(describe(block)) for block in store.item_blocks()])


def _item_means(
    per_view: Callable[[Tensor], Tensor], sample: Sequence[Tensor], spread: float
) -> Callable[[Tensor], Tensor]:
    """Means over an item's views, at this `spread`. Each view's own mean is taken out first,
    or the items that lack a view would form a cluster."""
    values = torch.cat([per_view(block) for block in sample])
    centres = values.nanmean(0)
    scale = spread / (values - centres).nanmean(1).square().sum(1).mean().sqrt().clamp_min(1e-6)
    return lambda items: scale * (per_view(items) - centres).nanmean(1).nan_to_num()


def graph_embedding(features: Features) -> Tensor:
    """The unit vectors among which an item's neighbours are sought."""
    return F.normalize(features.map(partial_whitening(features.sample()[1].nanmean(1))))
