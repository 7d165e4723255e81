"""The nearest-neighbour graph of the items."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import rows_at_once

_EXACT_UP_TO = {"cpu": 10_000, "cuda": 500_000}  # items: the exact search then takes seconds
_CELLS_SEARCHED = 8  # of √N: a query near a cell's border has neighbours in the cells around
_KNOWN_AT_ONCE = 1 << 14  # so that many queries share each pass over a large `known`
_DONORS = 5  # enough to average out one odd neighbour, and few enough for a rare group


def top_k(queries: Tensor, known: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each query's largest inner products, and their rows in `known`. Exact, in flat memory."""
    step = max(count, _KNOWN_AT_ONCE)
    scores = queries.new_empty(len(queries), min(count, len(known)))
    found = torch.empty_like(scores, dtype=torch.long)
    for rows in torch.arange(len(queries)).split(rows_at_once(min(step, len(known)), known.device)):
        blocks = (queries[rows] @ block.T for block in known.split(step))
        best = [block.topk(min(count, block.shape[1])) for block in blocks]
        places = torch.cat([part.indices + step * index for index, part in enumerate(best)], 1)
        scores[rows], order = torch.cat([part.values for part in best], 1).topk(scores.shape[1])
        found[rows] = places.gather(1, order)
    return scores, found


def nearest(queries: Tensor, known: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `top_k`, by squared Euclidean distance."""
    lifted = torch.cat([known, known.square().sum(1, keepdim=True) / -2], 1)
    scores, found = top_k(F.pad(queries, (0, 1), value=1), lifted, count)
    return (queries.square().sum(1, keepdim=True) - 2 * scores).clamp_min(0), found


def nearest_neighbours(unit: Tensor, count: int) -> Tensor:
    """[N, count] indices by cosine similarity, nearest first. No N×N matrix is ever held."""
    count = min(count, len(unit) - 1)
    found = most_similar(unit, unit, count + 1)
    # Among identical items, an item need not be its own first match.
    own = torch.arange(len(unit), device=unit.device)[:, None]
    return found.gather(1, (found == own).byte().argsort(dim=1, stable=True))[:, :count]


def most_similar(queries: Tensor, known: Tensor, count: int) -> Tensor:
    """[queries, count] rows of `known`, nearest first; approximate if both sets are large."""
    most = _EXACT_UP_TO.get(known.device.type, _EXACT_UP_TO["cpu"])
    if min(len(queries), len(known)) <= most:
        return top_k(queries, known, count)[1]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _within_cells(queries.cpu(), known.cpu(), count).to(known.device)


def _within_cells(queries: Tensor, known: Tensor, count: int) -> Tensor:
    """Each query searches only the few k-means cells that are nearest to it."""
    from mvdzoo.clustering.k_means import rough_centres  # scikit-learn is slow to import

    centres = F.normalize(rough_centres(known, math.isqrt(len(known))))
    searched = top_k(queries, centres, _CELLS_SEARCHED)[1]
    homes = searched if queries is known else top_k(known, centres, 1)[1]
    scores = known.new_full((len(queries), count), -torch.inf)
    found = torch.arange(len(queries))[:, None].repeat(1, count) % len(known)
    cells = (_places(ids, len(centres)) for ids in (homes[:, 0], searched.flatten()))
    for members, visits in zip(*cells, strict=True):
        rows = visits // _CELLS_SEARCHED
        similarities, near = top_k(queries[rows], known[members], count)
        scores[rows], best = torch.cat([scores[rows], similarities], 1).topk(count)
        found[rows] = torch.cat([found[rows], members[near]], 1).gather(1, best)
    return found


def _places(ids: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each id, where it stands in `ids`."""
    return torch.split(ids.argsort(), ids.bincount(minlength=count).tolist())


def smooth(values: Tensor, neighbours: Tensor, steps: int = 1) -> Tensor:
    """Replace each item's values by its neighbours' mean, `steps` times."""
    for _ in range(steps):
        values = F.embedding_bag(neighbours, values, mode="mean")
    return values


def filled(values: Tensor, present: Tensor, among: Tensor) -> Tensor:
    """A row for every item: its own `values`, or else the mean of its neighbours' in `among`."""
    if present.all():
        return values
    rows = values.new_empty(len(present), values.shape[1])
    rows[present] = values
    rows[~present] = smooth(values, nearest(among[~present], among[present], _DONORS)[1])
    return rows


def normalised_cut(clusters: Tensor, neighbours: Tensor, n_clusters: int) -> float:
    """The share of a cluster's mutual-neighbour links that leave it, averaged over the clusters.

    It needs no labels and does not favour clusters of equal size. Lower is better.
    """
    own = torch.arange(len(clusters), device=clusters.device)[:, None]
    mutual = torch.stack([(neighbours[column] == own).any(1) for column in neighbours.T], 1)
    pairs = (clusters[:, None] * n_clusters + clusters[neighbours])[mutual]
    links = torch.bincount(pairs, minlength=n_clusters**2).view(n_clusters, -1)
    return float(1 - (links.diagonal() / links.sum(1).clamp_min(1)).mean())


def support(codes: Tensor, clusters: Tensor, most: int = 10) -> Tensor:
    """How sure a grouping is of each item: the share of its nearest items that are in its group.

    The item counts itself, and looks at no more others than its group holds.
    """
    neighbours = nearest_neighbours(F.normalize(codes), most)
    others = (clusters.bincount()[clusters] - 1).clamp(max=neighbours.shape[1])
    counted = torch.arange(neighbours.shape[1], device=codes.device) < others[:, None]
    agreeing = (clusters[neighbours] == clusters[:, None]) & counted
    return (agreeing.sum(1) + 1) / (others + 1)
