"""Making the classes that names and hints give a fitted model's fixed clusters."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import Rows
from mvdzoo.clustering.guided import hinted_sample
from mvdzoo.clustering.logistic import logistic_head
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import examples
from mvdzoo.groups.assignment import follow
from mvdzoo.groups.guidance import Guidance
from mvdzoo.groups.survey import Survey
from mvdzoo.inference import KnownFeatures
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.run import Run

if TYPE_CHECKING:
    from mvdzoo.training.state import Training
    from mvdzoo.training.vectors.consistent import Findings

logger = logging.getLogger("mvdzoo")
_FITTED_ITEMS = 16_384  # several for each dimension of the widest features
_PENALTY = 0.01  # slight: the head is to reproduce the classes
_ROUNDS, _MARGIN = 8, 1.0  # a hint is to win by a logit, so that rounding cannot undo it
_TRAINED_BESIDE = 0.5  # a trained head's clusters, beside points of length 1


class _Keeping(Survey):
    """It also keeps what the head reads."""

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        self.shared, width = Rows(len(self)), self.network.encoder.dim
        for batch, features in super().__iter__():
            self.shared.add(self.network.item_features(features)[:, :width].cpu())
            yield batch, features


def guide_vectors(
    model: MultiViewDisentangler, items: Any, guidance: Guidance, findings: "Findings", run: Run
) -> "Findings":
    """Between the stages, so that the decoders learn the user's classes."""
    guide(model.to(run.device).eval(), items, guidance)
    head = model.cpu().require_clusters().head
    return replace(findings, votes=findings.features.map(lambda _, rows: head(rows)))


def guide_pictures(training: "Training") -> "Training":
    """After the head stage, so that the decoders learn the user's classes."""
    model, features, guidance = training.model, training.features, training.guidance
    assert guidance is not None
    points = features.grouping_points()
    if training.head is not None:
        found = F.one_hot(training.clusters, training.n_clusters)
        points = torch.cat([points, _TRAINED_BESIDE * found], 1)
    guide(model, training.store.inputs, guidance, features.of, points.cpu())
    head = model.require_clusters().head
    head.load_state_dict(training.run.from_leader(head.state_dict))
    return replace(training, clusters=training.assign(head))


@torch.no_grad()
def guide(
    model: MultiViewDisentangler,
    items: Any,
    guidance: Guidance,
    known: KnownFeatures | None = None,
    points: Tensor | None = None,
) -> None:
    """Give `model`, which has as many clusters, a head for the classes, and their names."""
    survey, hints, head = (
        _Keeping(model, items, known=known),
        guidance.hints,
        model.require_clusters().head,
    )
    encoding = replace(survey.encode(), familiarity=torch.ones(len(survey)))  # it is not fitted yet
    found = follow(
        guidance, survey, encoding, survey.points(encoding) if points is None else points
    )
    rows = hinted_sample(hints, _FITTED_ITEMS)
    features = survey.shared.tensor[rows]
    weight, bias = _keeping_hints(
        features, found.clusters.cpu()[rows], hints[rows], len(found.names)
    )
    head.weight.copy_(weight)
    head.bias.copy_(bias)
    model.cluster_names = found.names
    lost = (hints[rows] >= 0) & (F.linear(features, weight, bias).argmax(1) != hints[rows])
    if lost.any():
        logger.warning(
            "Fixed clusters cannot keep %d of the hints, as those items are too like others: %s. "
            "`cluster` with the hints keeps them all.",
            int(lost.sum()),
            examples(repr(guidance.ids[row]) for row in rows[lost].tolist()),
        )


def _keeping_hints(
    features: Tensor, clusters: Tensor, hints: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """A logistic head, then the change that wins it the hints and least disturbs other items."""
    centre, length = features.mean(0), features.std(0).norm().clamp_min(1e-9)
    points = (features - centre) / length
    weight, bias = logistic_head(points, clusters, count, _PENALTY)
    hinted, wanted = points[hints >= 0], F.one_hot(hints[hints >= 0], count).bool()
    covariance = points.T @ points / len(points) + 1e-2 / points.shape[1] * torch.eye(len(centre))
    held = torch.zeros(len(hinted), dtype=torch.bool)
    for _ in range(_ROUNDS * (count > 1)):
        logits = F.linear(hinted, weight, bias)
        lack = logits.masked_fill(wanted, -torch.inf).amax(1) - logits[wanted] + _MARGIN
        held |= lack > _MARGIN / 2
        if not (lack > _MARGIN / 2).any() or 4 * held.sum() > len(centre):  # or they bend all else
            break
        steps = torch.linalg.solve(covariance, hinted[held].T).T
        gram = hinted[held] @ steps.T
        gram += 1e-2 * gram.diagonal().diag() + 1e-6 * torch.eye(len(gram))
        weight += torch.linalg.solve(gram, (lack.clamp_min(0)[:, None] * wanted)[held]).T @ steps
    return weight / length, bias - weight @ centre / length
