"""Learning how a domain's text describes its pictures.

Only the text's map into the pictures' code is learnt, so search by photo stays as it was.
"""

import copy
import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.clustering.text import joined_points
from mvdzoo.data.dataset import MultiViewDataset, examples
from mvdzoo.data.inputs import text_batch
from mvdzoo.encoders.text_projection import TextProjection
from mvdzoo.groups.guidance import Guidance
from mvdzoo.views.text import DIM, Text, sentences

if TYPE_CHECKING:
    from mvdzoo.training.state import Training

logger = logging.getLogger("mvdzoo")
_FEWEST_ITEMS, _MOST_ITEMS = 25, 20_000  # five to hold out; and a gigabyte for their captions
_HELD_OUT, _MOST_HELD_OUT = 5, 500  # one item in so many
_STRENGTHS = (0, 0.25, 0.5, 1)  # of the learnt map: with few captions, all of it may do harm
_CHANCE_GAIN = 25  # over the root of the held-out items: half a percentage's largest standard error
_RANKS = (1, 5, 10)
# These were chosen on the aerial captions, where nearby values do within a point.
_TEXT_AXES, _PICTURE_AXES, _WHITENING_FLOOR = 256, 384, 0.002
_BATCH, _TEMPERATURE, _RATE, _DECAY = 256, 0.02, 0.003, 0.1
_FEWEST_STEPS, _EPOCHS = 250, 8
_JITTER = 0.6  # of each picture component's spread: new photos differ more than a set's own do
# The weakest and the median best match of words with what they describe, under `photos`.
_QUANTILES, _MATCHES = (0.02, 0.5), (0.04, 0.09)


def split_text(dataset: MultiViewDataset) -> tuple[MultiViewDataset, dict[str, Text]]:
    """The pictures alone, and the text."""
    texts = {name: x for name, x in dataset.views.items() if isinstance(x, Text)}
    pictures = {name: x for name, x in dataset.views.items() if name not in texts}
    return replace(dataset, views=pictures) if texts else dataset, texts


def with_pictures(
    dataset: MultiViewDataset, guidance: Guidance | None
) -> tuple[MultiViewDataset, Guidance | None]:
    """Without the items that have only text, from which a photo model cannot learn."""
    pictures, texts = split_text(dataset)
    gaps = pictures.missing() if texts else {}
    if not (lacking := set.intersection(*(set(gaps.get(view, ())) for view in pictures.views))):
        return dataset, guidance
    logger.warning("Leaving out %d without a picture: %s", len(lacking), examples(sorted(lacking)))
    rows = [row for row, item in enumerate(dataset.ids) if item not in lacking]
    kept = dataset.subset(rows)
    return kept, guidance and replace(guidance, hints=guidance.hints[rows], ids=kept.ids)


def sha256_of_text(texts: Mapping[str, Text]) -> str:
    return hashlib.sha256(
        json.dumps({name: list(x) for name, x in texts.items()}).encode()
    ).hexdigest()


def grouping_points(training: "Training") -> Tensor:
    """The items' pictures and, by what it adds, their text."""
    points = training.features.grouping_points()
    if not training.texts:
        return points
    return joined_points(points, text_batch(training.texts, points.device), points)


@dataclass(frozen=True)
class _Pairs:
    """Each text, and each of its sentences, with its item's pictures."""

    pictures: Tensor  # unit codes, by item
    vectors: Tensor
    untrained: Tensor  # the codes of the vectors
    owners: Tensor  # in rising order

    def of(self, is_chosen: Tensor) -> "_Pairs":
        rows = is_chosen[self.owners]
        owners = is_chosen.cumsum(0)[self.owners[rows]] - 1
        return _Pairs(self.pictures[is_chosen], self.vectors[rows], self.untrained[rows], owners)

    def cosines(self, weights: Tensor) -> Tensor:
        """[texts, items], under a learnt map whose last column is its bias."""
        learnt = F.linear(self.vectors, weights[:, :-1], weights[:, -1])
        return F.normalize(self.untrained + learnt) @ self.pictures.T


def keep_captions(training: "Training") -> "Training":
    """A base's map still serves, since fine-tuning changes the pictures' code little."""
    model, base = training.model, training.base
    if base and base.config.captions and model.config.encoder.dim == base.config.encoder.dim:
        model.config = replace(model.config, captions=True)
        model.text_projection = copy.deepcopy(base.text_projection).to(model.device)
    elif base is not None and base.config.captions:
        logger.warning("The code has gained a layout, so the base's captions must be fitted again.")
    return training


def learn_captions(training: "Training") -> "Training":
    model, run = training.model, training.run
    has_text = torch.tensor([text.present.tolist() for text in training.texts.values()]).any(0)
    if has_text.sum() < _FEWEST_ITEMS:
        logger.warning("Fewer than %d items have text, too few to learn from.", _FEWEST_ITEMS)
        return training
    items = has_text.nonzero()[:, 0].to(run.device)
    found = run.once("captions", lambda: _learn(_pairs(training, sample_rows(items, _MOST_ITEMS))))
    before, after, gain, offset = found[0, :4].tolist()
    if run.progress:
        logger.info(
            "Mean recall of held-out text: %.1f before the fit, and %.1f after.", before, after
        )
    if after > before:
        model.config = replace(model.config, captions=True)
        model.text_projection = TextProjection(model.config).to(run.device)
        state = {"captions.weight": found[1:, :-1], "captions.bias": found[1:, -1]}
        model.text_projection.load_state_dict(state | {"scale": torch.tensor([gain, offset])})
    return training.found(captions={"before": round(before, 1), "after": round(after, 1)})


@torch.no_grad()
def _pairs(training: "Training", items: Tensor) -> _Pairs:
    """Pictures come without their cluster's direction, which misleads where it is wrong."""
    model, device = training.model, items.device
    owned = [_captions(training.texts, item) for item in items.tolist()]
    texts = text_batch({"all": Text(chain.from_iterable(owned))}, device)
    pictures = in_chunks(
        lambda some: model.projection(training.features.of(some)), model.encoder.parts.dim, items
    )
    owners = torch.repeat_interleave(torch.tensor(list(map(len, owned)), device=device))
    return _Pairs(F.normalize(pictures), texts.stacked(), model.text_codes(texts).stacked(), owners)


def _captions(texts: Mapping[str, Text], item: int) -> list[str]:
    whole = [text[item] for text in texts.values() if text[item] is not None]
    parts = Text(part for text in whole for part in sentences(text))
    return list(dict.fromkeys([*whole, *filter(None, parts)]))


def _learn(pairs: _Pairs) -> Tensor:
    """A row with the recall before and after and the cosines' gain and offset; then the map."""
    count = len(pairs.pictures)
    is_held = torch.randperm(count).to(pairs.owners) < min(count // _HELD_OUT, _MOST_HELD_OUT)
    held, tried = pairs.of(is_held), _contrast(pairs.of(~is_held))
    recalls = [_mean_recall(held.cosines(share * tried), held.owners) for share in _STRENGTHS]
    is_clear = max(recalls) - recalls[0] > _CHANCE_GAIN / len(held.pictures) ** 0.5
    after = max(recalls) if is_clear else recalls[0]
    strength = _STRENGTHS[recalls.index(after)]
    best = held.cosines(strength * tried).amax(1)
    weakest, median = best.quantile(best.new_tensor(_QUANTILES)).tolist()
    gain = (_MATCHES[1] - _MATCHES[0]) / max(median - weakest, _MATCHES[0])
    figures = best.new_tensor([recalls[0], after, gain, _MATCHES[1] - gain * median])
    weights = strength * (_contrast(pairs) if strength else tried)
    return torch.cat([F.pad(figures, (0, DIM - 3))[None], weights])


def _contrast(pairs: _Pairs) -> Tensor:
    """InfoNCE in both directions, with the pictures locked, among the leading components."""
    centre = pairs.vectors.mean(0)
    variances, axes = (x[..., :_TEXT_AXES] for x in principal_axes(pairs.vectors - centre))
    whiten = axes * (variances + _WHITENING_FLOOR).rsqrt()
    whiten /= ((pairs.vectors - centre) @ whiten).norm(dim=1).mean().clamp_min(1)
    texts = F.pad((pairs.vectors - centre) @ whiten, (0, 1), value=1)
    spreads, basis = principal_axes(pairs.pictures, _PICTURE_AXES)
    pictures, untrained = pairs.pictures @ basis, pairs.untrained @ basis
    outside = (1 - untrained.square().sum(1, keepdim=True)).clamp_min(0)
    counts = pairs.owners.bincount()
    starts = counts.cumsum(0) - counts
    weight = texts.new_zeros(texts.shape[1], basis.shape[1]).requires_grad_()
    optimiser = torch.optim.AdamW([weight], weight_decay=_DECAY)
    steps = max(_FEWEST_STEPS, _EPOCHS * len(texts) // _BATCH)
    for step in range(steps):
        items = sample_rows(torch.arange(len(counts), device=counts.device), _BATCH)
        rows = starts[items] + (torch.rand(len(items)).to(texts) * counts[items]).long()
        codes = untrained[rows] + texts[rows] @ weight
        seen = pictures[items] + _JITTER * spreads.sqrt() * torch.randn_like(codes)
        lengths = (codes.square().sum(1, keepdim=True) + outside[rows]).sqrt()
        logits, own = (
            codes / lengths @ seen.T / _TEMPERATURE,
            torch.arange(len(items)).to(items),
        )
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimiser.zero_grad()
        (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)).backward()
        optimiser.step()
    linear, bias = whiten @ weight.detach()[:-1], weight.detach()[-1]
    return basis @ torch.cat([linear, (bias - centre @ linear)[None]]).T


def _mean_recall(cosines: Tensor, owners: Tensor) -> float:
    ranks = (cosines >= cosines.gather(1, owners[:, None])).sum(1, keepdim=True)
    return 100 * float((ranks <= ranks.new_tensor(_RANKS)).float().mean())
