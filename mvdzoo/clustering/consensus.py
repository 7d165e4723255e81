"""One partition from many. No space or algorithm suits all data, but they err differently."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.k_means import k_means, sample_rows
from mvdzoo.clustering.spectral import neighbour_links, spectral_embedding
from mvdzoo.clustering.trees import cut, merge_tree

_NARROW, _WIDE = 12, 48  # neighbours: few keep a rare group apart, many hold a noisy one together
_PIECES_PER_CLUSTER, _EXTRA_PIECES = 3, 4  # so that a rare group gets a piece of its own
_LINKED_ITEMS = 3000  # the merge tree's time grows with their square


class Consensus(NamedTuple):
    even: Tensor  # robust to noise, but it halves a large cluster before it finds a rare one
    free: Tensor  # of any sizes, but noise may chain two clusters together


def consensus_partitions(spaces: list[Tensor], n_clusters: int) -> Consensus:
    """In each space two spectral clusterings and two of merged pieces; then two kinds of vote."""
    if n_clusters in (1, items := len(spaces[0])):
        return Consensus(*[torch.arange(items) % n_clusters] * 2)

    def spectral(points: Tensor, neighbours: int) -> Tensor:
        links = neighbour_links(points, neighbours)
        return k_means(spectral_embedding(links, n_clusters), n_clusters, 2)

    narrow = min(_NARROW, max(4, items // n_clusters * 2))
    any_size = [spectral(points, narrow) for points in spaces]
    pieces = [_merged_pieces(points, n_clusters) for points in 2 * spaces]  # one draw is erratic
    wide = [spectral(points, min(_WIDE, max(6, items // n_clusters))) for points in spaces]
    even = _voted(any_size + pieces + wide, n_clusters)
    return Consensus(even, _linked(2 * any_size + pieces, n_clusters))


def _merged_pieces(points: Tensor, n_clusters: int) -> Tensor:
    """Many k-means clusters, joined by their directions alone, so that sizes play no part."""
    count = min(_PIECES_PER_CLUSTER * n_clusters + _EXTRA_PIECES, len(points) // 3)
    pieces: Tensor
    ids, pieces = k_means(points, max(n_clusters, count), 1).unique(return_inverse=True)
    if len(ids) <= n_clusters:
        return pieces
    centres = F.normalize(F.one_hot(pieces).T.float() @ points)
    return cut(merge_tree(torch.cdist(centres, centres), "average"), n_clusters)[pieces]


def _voted(partitions: list[Tensor], n_clusters: int) -> Tensor:
    """Spectral clustering of the graph between the items and all their clusters."""
    members = _memberships(partitions)
    members /= members.sum(0).clamp_min(1).sqrt()
    return k_means(F.normalize(principal_axes(members.T, n_clusters)[1]), n_clusters, 10)


def _linked(partitions: list[Tensor], n_clusters: int) -> Tensor:
    """Average linkage on how often two items are parted (evidence accumulation).

    The partitions cut a large cluster in different places, but a rare one off in the same.
    """
    members = _memberships(partitions)
    sample = sample_rows(members, max(_LINKED_ITEMS, 4 * n_clusters))
    tree = merge_tree(len(partitions) - sample @ sample.T, "average")
    known = F.one_hot(cut(tree, n_clusters)).float()
    return (members @ (sample.T @ known / known.sum(0))).argmax(1)


def _memberships(partitions: list[Tensor]) -> Tensor:
    return torch.cat([F.one_hot(clusters).float() for clusters in partitions], 1)
