"""Each item's cluster and confidence, as the commands and the report show them."""

import logging
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import support
from mvdzoo.data.dataset import examples
from mvdzoo.data.inputs import Inputs
from mvdzoo.groups.guidance import Guidance
from mvdzoo.groups.survey import Survey
from mvdzoo.inference import Encoding

if TYPE_CHECKING:
    from mvdzoo.clustering.guided import Named

logger = logging.getLogger("mvdzoo")
_MANY_UNFAMILIAR = 0.15  # a model's own data has a few per cent


class Assignment(NamedTuple):
    clusters: Tensor
    confidence: Tensor  # below 0.5 for an item that is unfamiliar or fits no name; 1 if hinted
    names: tuple[str, ...]
    favoured: Tensor  # where the data disagrees with an item's hint, its own choice; else −1


def assign(encoding: Encoding, names: tuple[str, ...], n_clusters: int | None = None) -> Assignment:
    """The fixed clusters of these `names`; without any, or with `n_clusters`, new groups."""
    warn_of_unfamiliar(encoding.familiarity)
    if names and n_clusters is None:
        sureness, clusters = encoding.probs.max(1)
    else:
        from mvdzoo.clustering.grouping import group  # scikit-learn is slow to import

        clusters = group(encoding.grouping_points(), n_clusters)
        sureness = support(encoding.consistent, clusters)
        names = tuple(map(str, range(len(clusters.bincount()))))
    confidence = sureness * encoding.familiarity.nan_to_num(1)
    return Assignment(clusters, confidence, names, torch.full_like(clusters, -1))


def guidance_for(survey: Survey, names: Any, hints: Any, n_clusters: int | None) -> Guidance | None:
    """Checked before the items are encoded, which may take long."""
    if names is not None:
        survey.network.encoder.require_text()
    if names is None and hints is None:
        return None
    return Guidance.of(survey.inputs.ids or _stand_in_ids(survey.inputs), names, hints, n_clusters)


def _stand_in_ids(inputs: Inputs) -> list[str]:
    """Items in memory go by their positions, and a list of files by its paths."""
    column = next(iter(inputs.columns.values()))
    if isinstance(column, list) and all(isinstance(entry, str | os.PathLike) for entry in column):
        return list(map(str, column))
    return list(map(str, range(len(inputs))))


def assign_surveyed(
    survey: Survey, encoding: Encoding, guidance: Guidance | None, n_clusters: int | None
) -> Assignment:
    if guidance is None:
        fixed = survey.network.config.clusters
        return assign(encoding, fixed.names if fixed else (), n_clusters)
    warn_of_unfamiliar(encoding.familiarity)
    return follow(guidance, survey, encoding, survey.points(encoding))


def follow(guidance: Guidance, survey: Survey, encoding: Encoding, points: Tensor) -> Assignment:
    """The one way from names and hints to clusters, for `cluster`, `fit` and the report."""
    from mvdzoo.clustering.guided import guided_partition, steadied  # slow to import

    names, hints, device = guidance.cluster_names, guidance.hints, encoding.consistent.device
    if not len(hints):
        return Assignment(hints.to(device), torch.empty(0, device=device), names, hints.to(device))
    named = _named(guidance.names, survey, encoding) if guidance.are_words else None
    clusters, confidence, favoured = guided_partition(points, hints, named, len(names))
    if encoding.probs.shape[1] == len(names) and not named:
        clusters = steadied(clusters, encoding.probs.argmax(1).cpu(), hints, len(names))
    confidence = confidence.where(hints >= 0, confidence * encoding.familiarity.cpu().nan_to_num(1))
    if disputed := (favoured >= 0).nonzero()[:, 0].tolist():
        logger.warning(
            "The data disagrees with %d of the hints, which are kept: %s.",
            len(disputed),
            examples(
                f"{guidance.ids[item]!r} looks like {names[favoured[item]]!r}, "
                f"not {names[hints[item]]!r}"
                for item in disputed
            ),
        )
    if named and (unfit := int(((named.fit < 0.5) & (confidence < 0.5)).sum())):
        logger.warning("%d of %d items fit none of the names, and are unsure.", unfit, len(hints))
    return Assignment(clusters.to(device), confidence.to(device), names, favoured.to(device))


def _named(names: tuple[str, ...], survey: Survey, encoding: Encoding) -> "Named":
    """An item is named by its pictures, or by its text if it has none."""
    from mvdzoo.clustering.guided import Named
    from mvdzoo.groups.vocabulary import fit_of, read_words

    assert survey.meanings is not None
    meaning = F.normalize(survey.meanings.mean())
    if encoding.text is not None:
        worded = F.normalize(encoding.text.mean().cpu())
        meaning = meaning.where(survey.meanings.present.any(1, keepdim=True), worded)
    cosines = meaning @ read_words(names, meaning).T
    return Named(cosines, fit_of(cosines, meaning))


def warn_of_unfamiliar(familiarity: Tensor) -> None:
    count = int((familiarity < 0.5).sum())
    if count > _MANY_UNFAMILIAR * len(familiarity):
        logger.warning(
            "%d of %d items are unfamiliar: unlike what this model was trained on, so its results "
            "for them mean little. Train a model on such items with `mvdzoo fit`.",
            count,
            len(familiarity),
        )
