"""A place in the plane for every item."""

import torch
from sklearn.manifold import TSNE
from torch import Tensor

from mvdzoo.clustering.neighbours import most_similar

_LANDMARKS = 1000
FEWEST_ITEMS = 4


def spread_evenly(length: int, count: int) -> list[int]:
    count = min(count, length)
    return [round(step * (length - 1) / max(count - 1, 1)) for step in range(count)]


def map_coordinates(unit: Tensor) -> Tensor:
    """[N, 2] in the unit square: t-SNE of some items, and the others beside their nearest."""
    generator = torch.Generator().manual_seed(0)
    chosen = torch.randperm(len(unit), generator=generator)[:_LANDMARKS]
    landmarks = unit[chosen]
    if len(landmarks.unique(dim=0)) < FEWEST_ITEMS:
        return torch.full((len(unit), 2), 0.5)
    perplexity = min(30, (len(landmarks) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0)
    placed = torch.from_numpy(tsne.fit_transform(landmarks.numpy()))
    # A mean would strew the items that lie between two groups over the gap.
    points = placed[most_similar(unit, landmarks, 3)].median(1).values
    spacing = torch.cdist(placed, placed).kthvalue(FEWEST_ITEMS).values.median()
    points += spacing / 2 * torch.randn(points.shape, generator=generator)
    points[chosen] = placed
    points -= points.amin(0)
    return points / points.amax(0).clamp_min(1e-9)
