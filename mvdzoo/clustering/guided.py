"""Sorting items into classes that are known by name or by a few hinted items.

Names and hints give each item evidence for each class. The rest of the set then corrects it.
The constants were chosen on the sets of benchmarks/hints.py.
"""

from typing import Any, NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.grouping import sampled_partition
from mvdzoo.clustering.neighbours import most_similar, nearest, smooth
from mvdzoo.clustering.partition import renumbered_like
from mvdzoo.clustering.spectral import neighbour_links

NONE = -1  # the hint of an item that has none
_SAMPLE = 8000  # the graph's time grows with its square
_MOST_HINTS = 2000  # in the regression, whose time grows with their cube
_DIM, _WHITENING = 160, 0.3  # so that the widest directions, often not the classes, do not lead
_NEIGHBOURS, _VOTERS = 20, 5
_RIDGE = 0.1  # beside a kernel of at most 1: hints are mostly right
_FEW = 5  # items that are added to each size, so that a stray one does not count as a class
# Logits: per cosine with a name; for a typical item's hints, centre, and unanimous neighbours.
_NAME, _HINT, _CENTRE, _NEIGHBOUR = 150.0, 7.0, 8.0, 5.0
_SHRINKAGE = 0.2  # of a centre, so that a trace of one item cannot start a class
_ROUNDS, _SIZE_STEPS = 20, 4
_MOST_PULL, _UNEVENNESS_COST = 0.98, 1.7
_CONFIRMED = 0.99  # of the items: so few changes mend no more than they spoil
_DISPUTED = 1e-3  # the data's probability for a hint; true hints for photos seldom fall below it


class Guided(NamedTuple):
    clusters: Tensor
    confidence: Tensor
    favoured: Tensor  # where the data disagrees with an item's hint, its own choice; else NONE


class Named(NamedTuple):
    cosines: Tensor  # [N, names]
    fit: Tensor  # [N] in 0..1: whether any name suits the item


def guided_partition(points: Tensor, hints: Tensor, named: Named | None, n_clusters: int) -> Guided:
    """`hints` has a class or NONE for each row. Unnamed classes are found beside the others."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        rows = hinted_sample(hints, _SAMPLE)
        some = named and Named(named.cosines[rows], named.fit[rows])
        guesses = _first_guesses(points[rows], hints[rows], some, n_clusters)
        unit = _whitened(points, points[rows], _shares(guesses))
        found = _probabilities(unit[rows], guesses, hints[rows], some, n_clusters)
    sureness, clusters = torch.empty(len(hints)), torch.empty_like(hints)
    own = torch.empty(len(hints))  # the data's probability for the item's hint
    rest = torch.ones(len(hints), dtype=torch.bool).index_fill(0, rows, False).nonzero()[:, 0]
    for index, block in enumerate((rows, *rest.split(_SAMPLE))):
        if index and len(block):
            probs = smooth(found, most_similar(unit[block], unit[rows], _VOTERS))
        else:
            probs = found[: len(block)]
        sureness[block], clusters[block] = probs.max(1)
        own[block] = probs.gather(1, hints[block, None].clamp_min(0))[:, 0]
    if named is not None:
        # A class with hints needs no fitting name.
        by_name = (clusters < named.cosines.shape[1]) & ~torch.isin(clusters, hints)
        sureness = sureness.where(~by_name, sureness * named.fit)
    is_hinted = hints != NONE
    favoured = clusters.where(is_hinted & (own < _DISPUTED) & (clusters != hints), NONE)
    return Guided(hints.where(is_hinted, clusters), sureness.masked_fill(is_hinted, 1), favoured)


def steadied(clusters: Tensor, fixed: Tensor, hints: Tensor, n_clusters: int) -> Tensor:
    """Where hints only confirm a model's `fixed` clusters, its borders stand: it knows them better.

    An item still changes class in a direction in which a hint has.
    """
    fixed = renumbered_like(fixed, clusters, n_clusters)
    if (fixed == clusters).float().mean() < _CONFIRMED:
        return clusters
    changes = fixed * n_clusters + clusters
    return clusters.where(torch.isin(changes, changes[hints != NONE]), fixed)


def hinted_sample(hints: Tensor, most: int) -> Tensor:
    """Random rows, but every class's first hints for certain."""
    order = torch.randperm(len(hints), generator=torch.Generator().manual_seed(0))
    is_kept = _first_hints(hints[order]) != NONE
    return order[(~is_kept).byte().argsort(stable=True)[:most]].sort().values


def turns(kinds: Tensor) -> Tensor:
    """For each row, how many rows before it are of its kind."""
    ordered, order = kinds.sort(stable=True)
    return (torch.arange(len(kinds)) - torch.searchsorted(ordered, ordered))[order.argsort()]


def _first_hints(hints: Tensor) -> Tensor:
    """As many as the regression takes, with the classes taking turns."""
    most = max(_MOST_HINTS, int(hints.max()) + 1)
    places = turns(hints).masked_fill(hints == NONE, len(hints))
    return hints.index_fill(0, places.argsort(stable=True)[most:], NONE)


def _n_known(hints: Tensor, named: Named | None) -> int:
    return named.cosines.shape[1] if named else int(hints.max()) + 1


def _first_guesses(points: Tensor, hints: Tensor, named: Named | None, n_clusters: int) -> Tensor:
    """A rough partition: by the best name or the nearest hint, if they cover all classes."""
    if _n_known(hints, named) < n_clusters:
        return sampled_partition(F.normalize(points), n_clusters)
    if named:
        return named.cosines.argmax(1)
    return hints[hints != NONE][nearest(points, points[hints != NONE], 1)[1][:, 0]]


def _shares(guesses: Tensor) -> Tensor:
    """[N, 1] weights under which the classes count alike.

    Around the plain mean, a class that holds most items would scatter in all directions.
    """
    return F.normalize(1 / (guesses.bincount()[guesses, None] + _FEW), 1, 0)


def _whitened(points: Tensor, sample: Tensor, shares: Tensor) -> Tensor:
    centre = (shares * sample).sum(0)
    variances, axes = principal_axes((sample - centre) * (len(shares) * shares).sqrt(), _DIM)
    weight = axes / (variances + 1e-3 * variances[0] + 1e-12) ** _WHITENING
    return in_chunks(lambda rows: F.normalize((rows - centre) @ weight), len(weight), points)


def _probabilities(
    unit: Tensor, guesses: Tensor, hints: Tensor, named: Named | None, n_clusters: int
) -> Tensor:
    """[N, classes]. For a hinted item, what the data says without its own hint."""
    words = unit.new_zeros(len(unit), n_clusters)
    n_known, shares = _n_known(hints, named), _shares(guesses)
    if named is not None:
        words[:, :n_known] = _NAME * (named.cosines - named.cosines.amax(1, keepdim=True))
    if len(unit) < 3 or n_clusters == 1:  # too few to learn from each other
        return words.softmax(1)
    links = neighbour_links(unit, min(_NEIGHBOURS, max(4, 5 * len(unit) // (2 * n_clusters))))
    graph = links.multiply(1 / links.sum(1)[:, None]).tocsr()
    unit = F.normalize(unit + _spread(graph, unit))
    seeds = hints
    if n_known < n_clusters:
        known = hints
        if named is not None:
            known = hints.where(hints != NONE, named.cosines.argmax(1).where(named.fit > 0.5, NONE))
        seeds = hints.where(hints != NONE, _cores(unit, guesses, known, n_known, n_clusters))
        if named is not None:  # "none of these" is as likely as the best name where none fits
            words[:, n_known:] = -named.fit.logit(1e-3)[:, None]
    return _refined(unit, graph, words + _hint_evidence(unit, shares, seeds, n_clusters), hints)


def _cores(unit: Tensor, found: Tensor, known: Tensor, n_known: int, n_clusters: int) -> Tensor:
    """Stand-in hints: the central half of each `found` cluster, for the class that it matches.

    The clusters that match no known class become the other classes, the largest first.
    """
    members = F.one_hot(found, n_clusters).float()
    labelled = F.one_hot(known + 1, n_known + 1)[:, 1:].float()
    centres = F.normalize(members.T @ unit)
    overlap = labelled.T @ members
    # The cosine only settles ties: hints of two classes may have fallen into one cluster.
    merit = F.normalize(overlap, 1) + 0.1 * F.normalize(labelled.T @ unit) @ centres.T
    matches = torch.from_numpy(linear_sum_assignment(merit.numpy(), maximize=True)[1])
    by_size = members.sum(0).argsort(descending=True, stable=True)
    classes = torch.cat([matches, by_size[~torch.isin(by_size, matches)]]).argsort()
    is_clear = classes >= n_known
    is_clear[matches] = 2 * overlap[range(n_known), matches] > overlap.sum(0)[matches]
    order = (unit * centres[found]).sum(1).argsort(descending=True, stable=True)
    is_central = 2 * turns(found[order])[order.argsort()] < members.sum(0)[found]
    return classes[found].where(is_central & is_clear[found], NONE)


def _hint_evidence(unit: Tensor, shares: Tensor, hints: Tensor, n_clusters: int) -> Tensor:
    """Kernel ridge regression on the hints. Unlike a mean, it lets a class have several forms."""
    hints = _first_hints(hints)
    if not len(rows := (hints != NONE).nonzero()[:, 0]):
        return unit.new_zeros(len(unit), n_clusters)
    targets = F.one_hot(hints[rows], n_clusters) - 1 / n_clusters
    kernel = (unit @ unit[rows].T - 1).exp()
    kernel -= shares.T @ kernel  # a hint that lies near all classes gains nothing by it
    inverse = torch.linalg.inv(kernel[rows] + _RIDGE * torch.eye(len(rows)))
    weights = inverse @ targets
    scores: Tensor = kernel @ weights
    scores[rows] = targets - weights / inverse.diagonal()[:, None]  # each without its own hint
    return _HINT * _typically_one(scores)


def _refined(unit: Tensor, graph: Any, evidence: Tensor, hints: Tensor) -> Tensor:
    """Items follow their evidence, the classes' centres and their neighbours, in turns."""
    n_items, n_clusters = evidence.shape
    is_hinted, given = (hints != NONE)[:, None], F.one_hot(hints.clamp_min(0), n_clusters).float()
    members, bias = given.where(is_hinted, evidence.softmax(1)), torch.zeros(n_clusters)
    for _ in range(_ROUNDS):
        sums = members.T @ unit
        cosines = unit @ (sums / (sums.norm(dim=1, keepdim=True) + _SHRINKAGE)).T
        logits = evidence + _CENTRE * _typically_one(cosines) + _NEIGHBOUR * _spread(graph, members)
        # Some names attract everything, which a pull toward equal sizes undoes. It would ruin an
        # uneven set, so it is only as strong as the estimated sizes are even.
        pull = _MOST_PULL / (n_clusters * members.mean(0).square().sum()) ** _UNEVENNESS_COST
        for _ in range(_SIZE_STEPS):
            probs = (logits + bias).softmax(1)
            members = given.where(is_hinted, probs)
            bias = pull * (bias - ((members.sum(0) + 0.1) * n_clusters / n_items).log())
    return probs


def _spread(graph: Any, values: Tensor) -> Tensor:
    return torch.from_numpy(graph @ values.numpy())


def _typically_one(scores: Tensor) -> Tensor:
    """So that one weight serves tight and loose classes alike."""
    return scores / scores.amax(1).mean().clamp_min(1e-3)
