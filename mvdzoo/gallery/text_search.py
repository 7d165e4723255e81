"""Search across pictures and text, whose cosines with each other lie on three different scales.

A text's match with an item is put on one scale: that of its cosine with a picture under `photos`.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import Rows
from mvdzoo.gallery.items import StoredView, unpack
from mvdzoo.gallery.nearest import Hit, best_of
from mvdzoo.inference import Inference
from mvdzoo.network import DisentanglerNetwork
from mvdzoo.views.text import DIM

# The kinds of stored code: a text's wording, and the own code of an item that has only text.
TEXT, TEXT_ONLY = "text", "text only"
_OTHERS = ("picture", "vector")

# These were chosen on shop, grocery and office photos.
_BORDER, _SOFTNESS = 0.04, 0.008  # the best match of present things is near 0.09, of absent 0.01
_UNRELATED, _WORDING_WEIGHT = 0.35, 0.15  # unrelated wordings reach that; an equal one adds 0.1
_LIKE_HALF, _LIKE_SOFTNESS = 0.055, 0.04  # a photo's own text then equals its own catalogue photo
# The reranking's, chosen on Grocery and Office. Nearby values do within about a point.
_POOL, _LINKS, _LINK_SHARPNESS, _SPREAD, _SEED_SHARPNESS = 100, 9, 5.0, 0.9, 8.0
_GAINS = {"look": 0.6, "colour": 2.5}  # the candidates are of one kind, so colour tells them apart


class Nearest(Protocol):
    def __call__(self, queries: Tensor, top: int, kinds: Collection[str] = ()) -> list[list[Hit]]:
        """For each unit code, the best items by their codes of these kinds, or of any."""


class Lookup(NamedTuple):
    """One state of a gallery, with the user's filter applied."""

    nearest: Nearest
    views: Callable[[list[str]], list[tuple[StoredView, ...]]]  # of ids, with their packed codes
    kinds: Collection[str]  # that it has codes of


@dataclass(frozen=True)
class Queries:
    codes: Tensor  # of unit length, on the CPU
    words: dict[int, tuple[Callable[[], Tensor], float]]  # of those with only text: wording, offset
    network: DisentanglerNetwork

    @classmethod
    @torch.no_grad()
    def encoded(cls, items: Inference) -> "Queries":
        network, codes = items.network, Rows(len(items))
        words: dict[int, tuple[Callable[[], Tensor], float]] = {}
        for features in items.features():
            start = codes.filled
            codes.add(F.normalize(network.consistent(features)).cpu())
            if features.text is not None:
                vectors = F.normalize(features.text.mean())
                offsets = network.text_scales(vectors)[1].tolist()
                for row in (~features.present.any(1)).nonzero()[:, 0].tolist():
                    # Only a gallery that holds text needs the wording.
                    wording = partial(wording_codes, network, vectors[row : row + 1])
                    words[start + row] = wording, offsets[row]
        return cls(codes.tensor, words, network)

    @classmethod
    def stored(cls, network: DisentanglerNetwork, views: Sequence[StoredView]) -> "Queries":
        queries = cls(unpack([views[0].code]), {}, network)
        if views[0].kind == TEXT_ONLY:
            wording = F.normalize(unpack(view.code for view in views[1:]).sum(0, keepdim=True))
            queries.words[0] = lambda: wording, queries._scale()[1]
        return queries

    def search(self, lookup: Lookup, top: int) -> list[list[Hit]]:
        has_text = TEXT in lookup.kinds
        if not has_text and not self.words:
            return lookup.nearest(self.codes, top)
        rows = [row for row in range(len(self.codes)) if row not in self.words]
        found = dict(zip(rows, self._by_pictures(lookup, rows, top), strict=True)) if rows else {}
        found |= {row: self._by_words(lookup, row, top, has_text) for row in self.words}
        return [found[row] for row in range(len(self.codes))]

    def _by_pictures(self, lookup: Lookup, rows: list[int], top: int) -> Iterator[list[Hit]]:
        """An item's text counts only if it has nothing else, so it cannot harm search by photo."""
        gain, offset = self._scale()
        found = (lookup.nearest(self.codes[rows], top, kinds) for kinds in (_OTHERS, [TEXT_ONLY]))
        for hits, texts in zip(*found, strict=True):
            matches = torch.tensor([hit.similarity for hit in texts]) * gain + offset
            likeness = ((matches - _LIKE_HALF) / _LIKE_SOFTNESS).sigmoid().tolist()
            yield best_of([*hits, *map(Hit, likeness, (hit.id for hit in texts))], top)

    def _by_words(self, lookup: Lookup, row: int, top: int, has_text: bool) -> list[Hit]:
        """A score is above 0.5 where the item is likely to be what the words describe."""
        code, (make_wording, offset), wanted = self.codes[[row]], self.words[row], max(top, _POOL)
        (hits,) = lookup.nearest(code, wanted, _OTHERS if has_text else ())
        pool = min(_POOL, len(hits))
        if has_text:
            hits = hits + lookup.nearest(wording := make_wording(), wanted, [TEXT])[0]
        if not (ids := list(dict.fromkeys(hit.id for hit in hits))):
            return []
        views = lookup.views(ids)
        cosines = _best(views, _OTHERS, code[0])
        if pool:
            candidates = unpack(own[0].code for own in views[:pool])
            for part, gain in _GAINS.items():
                candidates[:, self.network.projection.parts.span(part)] *= gain
            cosines[:pool] = _diffused(cosines[:pool], F.normalize(candidates))
        matches = cosines * self._scale()[0] + offset
        if has_text:
            said = _WORDING_WEIGHT * (_best(views, [TEXT], wording[0]) - _UNRELATED)
            matches = (matches + said.relu()).where(matches.isfinite(), _BORDER - _SOFTNESS + said)
        best = matches.topk(min(top, len(ids)))
        scores = ((best.values - _BORDER) / _SOFTNESS).sigmoid()
        return list(map(Hit, scores.tolist(), (ids[item] for item in best.indices.tolist())))

    @torch.no_grad()
    def _scale(self) -> tuple[float, float]:
        """For a text whose vector is not known."""
        gain, offsets = self.network.text_scales(torch.zeros(1, DIM, device=self.network.device))
        return gain, float(offsets)


def wording_codes(network: DisentanglerNetwork, vectors: Tensor) -> Tensor:
    """What a gallery stores of texts, as wide as its other codes."""
    from mvdzoo.encoders.text import wording  # only text should wait for it

    return F.pad(wording(vectors), (0, network.projection.parts.dim - DIM)).cpu()


def _best(items: Sequence[Sequence[StoredView]], kinds: Collection[str], query: Tensor) -> Tensor:
    """Each item's best cosine among its codes of these kinds; -inf if it has none."""
    best = torch.full((len(items),), -torch.inf)
    if found := [
        (row, x.code) for row, views in enumerate(items) for x in views if x.kind in kinds
    ]:
        rows, codes = zip(*found, strict=True)
        best.scatter_reduce_(0, torch.tensor(rows), unpack(codes) @ query, "amax")
    return best


def _diffused(cosines: Tensor, codes: Tensor) -> Tensor:
    """Pictures that are each other's nearest share their scores. The best score stays as it is.

    Words tell like products apart less well than the pictures' whole codes do.
    """
    alike = codes @ codes.T
    near = (alike >= alike.topk(min(_LINKS, len(codes))).values[:, -1:]).fill_diagonal_(True)
    mutual = (near & near.T).float()
    shared, counts = mutual @ mutual, mutual.sum(1)
    overlap = shared / (counts + counts[:, None] - shared)  # Jaccard's, of their neighbours
    links = F.normalize(mutual * overlap * (alike * _LINK_SHARPNESS).exp(), p=1)
    unit = (cosines.max() - cosines.min()).clamp_min(1e-6) / _SEED_SHARPNESS
    seeds = ((cosines - cosines.max()) / unit).exp()
    spread: Tensor = torch.linalg.solve(torch.eye(len(codes)) - _SPREAD * links, seeds)
    return cosines.max() + unit * (spread / spread.max()).log()
