"""The nearest-neighbour graph of the items."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import k_means_centres
from mvdzoo.pieces import in_pieces, rows_at_once

_EXACT_UP_TO = {"cpu": 10_000, "cuda": 500_000}
_CELLS_SEARCHED = 8


def nearest_neighbours(unit: Tensor, count: int) -> Tensor:
    """[N, count] indices by cosine similarity, nearest first. No N×N matrix is ever held."""
    count = min(count, len(unit) - 1)
    if len(unit) <= _EXACT_UP_TO.get(unit.device.type, _EXACT_UP_TO["cpu"]):
        found = _most_similar(unit, unit, count + 1)
    else:
        found = _within_cells(unit.cpu(), count + 1).to(unit.device)
    # Among identical items, an item need not be its own first match.
    own = torch.arange(len(unit), device=unit.device)[:, None]
    return found.gather(1, (found == own).byte().argsort(dim=1, stable=True))[:, :count]


def _most_similar(queries: Tensor, known: Tensor, count: int) -> Tensor:
    return in_pieces(lambda rows: (rows @ known.T).topk(count).indices, len(known), queries)


def _within_cells(unit: Tensor, count: int) -> Tensor:
    """Each item searches only the few k-means cells that are nearest to it."""
    centres = F.normalize(k_means_centres(unit, math.isqrt(len(unit)), 1))
    cells = _most_similar(unit, centres, _CELLS_SEARCHED)
    scores = unit.new_full((len(unit), count), -torch.inf)
    found = torch.arange(len(unit))[:, None].repeat(1, count)
    homes, visits = _places(cells[:, 0], len(centres)), _places(cells.flatten(), len(centres))
    for members, places in zip(homes, visits, strict=True):
        known = unit[members].T
        for rows in (places // _CELLS_SEARCHED).split(rows_at_once(len(members), unit.device)):
            near = (unit[rows] @ known).topk(min(count, len(members)), sorted=False)
            scores[rows], best = torch.cat([scores[rows], near.values], 1).topk(count)
            found[rows] = torch.cat([found[rows], members[near.indices]], 1).gather(1, best)
    return found


def _places(ids: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each id, where it stands in `ids`."""
    return torch.split(ids.argsort(), ids.bincount(minlength=count).tolist())


def smooth(values: Tensor, neighbours: Tensor, steps: int = 1) -> Tensor:
    """Replace each item's values by its neighbours' mean, `steps` times."""
    for _ in range(steps):
        values = F.embedding_bag(neighbours, values, mode="mean")
    return values


def normalised_cut(clusters: Tensor, neighbours: Tensor, n_clusters: int) -> float:
    """The share of a cluster's mutual-neighbour links that leave it, averaged over the clusters.

    It needs no labels and does not favour clusters of equal size. Lower is better.
    """
    own = torch.arange(len(clusters), device=clusters.device)[:, None]
    mutual = torch.stack([(neighbours[column] == own).any(1) for column in neighbours.T], 1)
    pairs = (clusters[:, None] * n_clusters + clusters[neighbours])[mutual]
    links = torch.bincount(pairs, minlength=n_clusters**2).view(n_clusters, -1)
    return float(1 - (links.diagonal() / links.sum(1).clamp_min(1)).mean())
