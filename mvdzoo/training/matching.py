"""How a photo model's views come to meet. Every choice is made on items held out from the fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.encoders.cells import CHANNELS, layout_of
from mvdzoo.encoders.parts import Parts
from mvdzoo.training.damping import damping_weight, group_means, variation, view_offsets

FOLDS = 4
_MOST_QUERIES = 250  # in a fold: all four then give Recall@1 to within two points
_RIDGES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 256)  # in mean variances
_EVENNESS = 0.5  # it tells like items apart, and blurs their kinds
# Factors on the zoo's weights. The first part keeps its own, so that words still find pictures.
_FACTORS = {"look": (0.5, 1.0, 2.0), "colour": (0.0, 1.0, 2.0)}
_LAYOUT_SPREADS = (0.0, 0.5, 1.0, 2.0, 3.0)  # against the spread of the other parts together
_CHANNEL_RIDGE = 2.0  # in mean variances: with under 1, the map learns the pairs by heart
_TIE_BREAK = 0.01  # the worth of a wide margin, where the ranks are all perfect
_GAIN_KEPT = 0.3  # of what new items could gain. The rest goes to finding the training items
_CLEAR_GAIN = 0.03  # in reciprocal rank. For less, the code stays as good at grouping as it is


@dataclass(frozen=True)
class Sample:
    """Pictures of items that have several, item by item."""

    rows: Tensor  # their features, as far as the code reads them
    cells: Tensor
    poses: Tensor  # the rest of their features
    owners: Tensor  # 0, 0, 1, 1, 1, 2…
    views: Tensor

    @cached_property
    def known(self) -> Tensor:
        """Each item's first picture, which its others must find."""
        counts = self.owners.bincount()
        return counts.cumsum(0) - counts

    def queries(self, fold: int) -> Tensor:
        wanted = (self.owners % FOLDS == fold).index_fill(0, self.known, False).nonzero()[:, 0]
        count = min(len(wanted), _MOST_QUERIES)
        return wanted[torch.arange(count) * len(wanted) // count]

    def centred(self, values: Tensor, among: Tensor) -> Tensor:
        """The values of the pictures `among`, less their view's mean."""
        views = self.views[among]
        return values - group_means(values, views)[views]

    @cached_property
    def _scatters(self) -> Tensor:
        """[folds, 2, towers, C, C]: of the cells, and of their differences within an item."""

        def of_fold(fold: int) -> Tensor:
            among = self.owners % FOLDS == fold
            cells, owners = self.centred(self.cells[among].float(), among), self.owners[among]
            counts = owners.bincount()[owners].view(-1, 1, 1, 1)
            within = cells - group_means(cells, owners // FOLDS)[owners // FOLDS]
            within *= (counts / (counts - 1)).sqrt()
            return torch.stack([torch.einsum("ntpc,ntpd->tcd", x, x) for x in (cells, within)])

        return torch.stack([of_fold(fold) for fold in range(FOLDS)])

    def channels(self, held_out: int | None) -> Tensor:
        """Each tower's mixes of channels in which an item's pictures agree best, cell by cell.

        This is linear discriminant analysis. One map for all views and cells needs few pairs.
        """
        total, within = self._scatters[[f for f in range(FOLDS) if f != held_out]].sum(0)
        variances, axes = torch.linalg.eigh(total)
        ridge = _CHANNEL_RIDGE * variances.mean(1, keepdim=True) + 1e-9
        whitening = axes * (variances + ridge).rsqrt()[:, None]
        agreement, mixes = torch.linalg.eigh(whitening.mT @ (total - within) @ whitening)
        channels: Tensor = (whitening @ mixes * agreement.clamp_min(0).sqrt()[:, None]).flip(2)
        return channels[..., :CHANNELS]


class Map(NamedTuple):
    """The numbers of a `Damping`, and the layout that it reads, if a new one was learnt."""

    scale: Tensor
    bias: Tensor
    weight: Tensor
    channels: Tensor | None = None

    def codes(self, rows: Tensor) -> Tensor:
        shifted = (rows + self.bias) * self.scale
        return F.normalize(shifted - shifted @ self.weight.T @ self.weight)


class Found(NamedTuple):
    """How well each held-out picture finds its item."""

    owners: Tensor
    hits: Tensor  # among the held-out items
    among_all: Tensor  # reciprocal ranks, as for new items that join the old
    scores: Tensor  # the mean of those, and of the reciprocal ranks among the held-out items

    @classmethod
    def of(cls, similarities: Tensor, owners: Tensor) -> "Found":
        own = similarities.gather(1, owners[:, None])
        ahead = similarities >= own
        ranks = ahead.sum(1), ahead[:, int(owners[0]) % FOLDS :: FOLDS].sum(1)
        rival = similarities.scatter(1, owners[:, None], -torch.inf).amax(1)
        margins = (own[:, 0] - rival) / similarities.std(1).clamp_min(1e-6)
        scores = (1 / ranks[0] + 1 / ranks[1]) / 2 + _TIE_BREAK * margins.tanh()
        return cls(owners, ranks[1] == 1, 1 / ranks[0], scores)

    @classmethod
    def join(cls, folds: Sequence["Found"]) -> "Found":
        return cls(*map(torch.cat, zip(*folds, strict=True)))

    @property
    def recall(self) -> float:
        return round(100 * float(self.hits.float().mean()), 1)

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    def in_fold(self, fold: int) -> "Found":
        return Found(*(values[self.owners % FOLDS == fold] for values in self))

    def noise_against(self, other: "Found") -> float:
        """The standard error of the scores' difference. An item's pictures count as one."""
        items = self.owners.unique(return_inverse=True)[1]
        gains = group_means(self.scores - other.scores, items)
        return float(gains.std() / len(gains) ** 0.5)


@dataclass(frozen=True)
class Choice:
    factors: dict[str, float]  # on the parts' weights. Empty: they stay as they are
    evenness: float
    ridge: float


class Fold:
    """A fit on all items but those of one fold, or on all."""

    def __init__(
        self, sample: Sample, start: Map, parts: Parts, index: int | None, factors: dict[str, float]
    ) -> None:
        self.sample, self.index, self.rows = sample, index, sample.rows
        self.seen = sample.owners % FOLDS != (-1 if index is None else index)
        scale, bias, weight, channels = start
        if factors.get("layout"):
            channels = sample.channels(index)
            layout = layout_of(sample.cells, channels)
            gain = self._spread(self.rows) / self._spread(layout)
            self.rows, channels = torch.cat([self.rows, layout * gain], 1), channels * gain
            scale, weight = F.pad(scale, (0, layout.shape[1])), F.pad(weight, (0, layout.shape[1]))
        if not weight.any():  # a base that has been fitted keeps its centre
            bias = -self.rows[self.seen].mean(0)
        self.spans = {part.name: parts.span(part.name) for part in parts.parts}
        self.spans.setdefault("layout", slice(parts.dim, None))
        scale = scale.clone()
        for name, factor in factors.items():
            scale[self.spans[name]] = factor
        self.start = Map(scale, bias, weight, channels)

    def _spread(self, rows: Tensor) -> Tensor:
        return self.sample.centred(rows[self.seen], self.seen).square().sum().sqrt().clamp_min(1e-6)

    def maps(self, evenness: float, *ridges: float) -> Iterator[Map]:
        sample, start = self.sample, self.start
        rows = self.rows[self.seen] * start.scale
        offsets = view_offsets(rows, sample.views[self.seen])
        rows = sample.centred(rows, self.seen)
        varied = variation(rows, sample.owners[self.seen], len(start.weight), evenness)
        for ridge in ridges:
            yield start._replace(weight=damping_weight(start.weight, offsets, varied / ridge**0.5))

    def fitted(self, choice: Choice) -> Map:
        return next(self.maps(choice.evenness, choice.ridge))

    def found(self, candidate: Map) -> Found:
        assert self.index is not None
        queries = self.sample.queries(self.index)
        asked, known = (candidate.codes(self.rows[x]) for x in (queries, self.sample.known))
        return Found.of(asked @ known.T, self.sample.owners[queries])

    def weighings(self, candidates: list[dict[str, float]]) -> list[Found]:
        """Undamped, so that each part's products are computed only once."""
        assert self.index is not None
        sample, queries = self.sample, self.sample.queries(self.index)
        rows = sample.centred(self.rows, torch.ones_like(self.seen))
        asked, known = (
            [rows[x, span] for span in self.spans.values()] for x in (queries, sample.known)
        )
        products = torch.stack([a @ b.T for a, b in zip(asked, known, strict=True)], 2)
        squares = torch.stack([part.square().sum(1) for part in known], 1)
        weights = torch.tensor([[c.get(name, 1) for name in self.spans] for c in candidates]) ** 2
        similarities = (products @ w / (squares @ w).sqrt().clamp_min(1e-6) for w in weights)
        return [Found.of(each, sample.owners[queries]) for each in similarities]


def unfitted(sample: Sample, start: Map, parts: Parts) -> Found:
    """How the same queries fare with the code as it is."""
    return Found.join([Fold(sample, start, parts, i, {}).found(start) for i in range(FOLDS)])


def choose(sample: Sample, start: Map, parts: Parts) -> tuple[Choice, Found]:
    """The best weights and damping, and how the held-out pictures fare with them."""
    is_fitted = start.weight.any() or "layout" in parts  # new weights would undo what it has learnt
    factors = {} if is_fitted else _factors(sample, start, parts)
    evenness = _EVENNESS if factors else 0.0
    tried = _dampings(sample, start, parts, factors, evenness)
    ridge = max(tried, key=lambda ridge: tried[ridge].score)
    if not factors and len(sample.rows) > 2 * len(sample.known):
        # With many pictures of each, stronger damping finds these items better and new ones worse.
        before = unfitted(sample, start, parts).among_all.mean()
        gains = {each: float(found.among_all.mean() - before) for each, found in tried.items()}
        enough = _GAIN_KEPT * max(gains.values())
        ridge = min((each for each, gain in gains.items() if gain >= enough), default=ridge)
    return Choice(factors, evenness, ridge), tried[ridge]


def _dampings(
    sample: Sample, start: Map, parts: Parts, factors: dict[str, float], evenness: float
) -> dict[float, Found]:
    folds = (Fold(sample, start, parts, index, factors) for index in range(FOLDS))
    found = [list(map(fold.found, fold.maps(evenness, *_RIDGES))) for fold in folds]
    return dict(zip(_RIDGES, map(Found.join, zip(*found, strict=True)), strict=True))


def _factors(sample: Sample, start: Map, parts: Parts) -> dict[str, float]:
    """The parts' best weights, or none unless they clearly beat the present ones."""
    grid = {part.name: _FACTORS[part.name] for part in parts.parts[1:]} | {
        "layout": _LAYOUT_SPREADS
    }
    others = [dict(zip(grid, factors, strict=True)) for factors in product(*grid.values())]
    candidates = [{"layout": 0.0}, *others]
    folds = (Fold(sample, start, parts, index, {"layout": 1}) for index in range(FOLDS))
    plain, *found = map(Found.join, zip(*(f.weighings(candidates) for f in folds), strict=True))
    factors, best = max(zip(others, found, strict=True), key=lambda pair: pair[1].score)
    is_clear = best.score - plain.score > max(2 * best.noise_against(plain), _CLEAR_GAIN)
    return factors if is_clear else {}
