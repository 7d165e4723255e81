"""The nearest-neighbour graph of the items."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_EXACT_UP_TO = {"cpu": 10_000, "cuda": 500_000}
_SIMILARITIES_AT_ONCE = 1 << 23


def nearest_neighbours(unit: Tensor, count: int) -> Tensor:
    """[N, count] indices by cosine similarity, nearest first. No N×N matrix is ever held."""
    count = min(count, len(unit) - 1)
    if len(unit) <= _EXACT_UP_TO.get(unit.device.type, 0):
        blocks = unit.split(max(1, _SIMILARITIES_AT_ONCE // len(unit)))
        found = torch.cat([(block @ unit.T).topk(count + 1).indices for block in blocks])
    else:
        found = _approximate(unit.cpu(), count + 1).to(unit.device)
    # Among identical items, an item need not be its own first match.
    own = torch.arange(len(unit), device=unit.device)[:, None]
    found = torch.where(found < 0, own, found)
    return found.gather(1, (found == own).byte().argsort(dim=1, stable=True))[:, :count]


def _approximate(unit: Tensor, count: int) -> Tensor:
    import faiss  # only large data sets need it

    cells = int(math.sqrt(len(unit)))
    index = faiss.index_factory(unit.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    vectors = unit.contiguous().numpy()
    index.train(vectors[:: max(1, len(unit) // (64 * cells))])
    index.add(vectors)
    faiss.extract_index_ivf(index).nprobe = 6
    return torch.from_numpy(index.search(vectors, count)[1])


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
