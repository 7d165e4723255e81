"""Each item's cluster and confidence, as the commands and the report show them."""

import logging
from typing import NamedTuple

from torch import Tensor

from mvdzoo.clustering.neighbours import support
from mvdzoo.inference import Encoding

logger = logging.getLogger("mvdzoo")
_MANY_UNFAMILIAR = 0.15


class Assignment(NamedTuple):
    clusters: Tensor
    confidence: Tensor  # below 0.5 for every unfamiliar item
    names: tuple[str, ...]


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
    return Assignment(clusters, sureness * encoding.familiarity.nan_to_num(1), names)


def warn_of_unfamiliar(familiarity: Tensor) -> None:
    count = int((familiarity < 0.5).sum())
    if count > _MANY_UNFAMILIAR * len(familiarity):
        logger.warning(
            "%d of %d items are unfamiliar: unlike what this model was trained on, so its results "
            "for them mean little. Train a model on such items with `mvdzoo fit`.",
            count,
            len(familiarity),
        )
