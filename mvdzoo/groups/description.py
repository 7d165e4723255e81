"""What sets each cluster apart: words for photos and text, and columns for feature vectors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.config import MAX_CLUSTERS
from mvdzoo.data.batch import Batch
from mvdzoo.fields import require_int
from mvdzoo.groups.guidance import checked_words
from mvdzoo.groups.survey import Survey
from mvdzoo.groups.vocabulary import read_words, shipped_words
from mvdzoo.views.text import Text, plain
from mvdzoo.views.vector import Vectors, is_sparse

_WORD = re.compile(r"[^\W\d_][\w'’-]*\w")  # noqa: RUF001
_MOST_WORDS = 20_000  # the commonest of a text view; rarer ones cannot mark a whole cluster
_SPREAD_FLOOR = 0.1  # of a column's spread, so that two constant groups have a finite effect
_SET_SHARE = 0.5  # of the whole set's meaning is taken out: with all of it, oddities lead

Markers = list[tuple[str, float]]


@dataclass(frozen=True)
class Description:
    name: str  # a suggestion; "" if the cluster is empty, or nothing sets it apart
    markers: dict[str, Markers]  # by view, the strongest first


@dataclass(frozen=True)
class Scores:
    """One view's score for each cluster and term. 0 says nothing."""

    terms: Sequence[str]
    values: Tensor
    are_words: bool = True  # or columns, which may be high or low

    def strongest(self, top: int) -> Tensor:
        return self.values.abs().topk(min(top, len(self.terms))).indices

    def markers(self, top: int) -> list[Markers]:
        places = self.strongest(top)
        rows = zip(places.tolist(), self.values.gather(1, places).tolist(), strict=True)
        return [
            [(self.terms[at], round(x, 3)) for at, x in zip(*row, strict=True) if round(x, 3)]
            for row in rows
        ]


def describe(survey: Survey, clusters: Any, words: Any, top: int) -> list[Description]:
    """As `MultiViewDisentangler.describe`."""
    ids, count = checked_clusters(clusters, len(survey))
    require_int("top", top, 1, _MOST_WORDS)
    if not (scores := score_views(survey, ids, count, own_words(survey, words))) and len(ids):
        raise ValueError(
            "This model has no words for pictures. Describe them with 'photos', which takes the "
            "clusters of any model."
        )
    return descriptions(scores, count, top)


def own_words(survey: Survey, words: Any) -> tuple[str, ...] | None:
    if words is None:
        return None
    survey.network.encoder.require_text()
    return checked_words(words, "words")


def checked_clusters(clusters: Any, n_items: int) -> tuple[Tensor, int]:
    """An id per item, of which a negative one is in no cluster, and the number of clusters."""
    ids = np.asarray(clusters.cpu() if isinstance(clusters, Tensor) else clusters)
    if ids.shape != (n_items,) or (n_items and ids.dtype.kind not in "iub"):
        raise ValueError(
            f"clusters takes a whole number for each of the {n_items} items, as `cluster` gives."
        )
    require_int("The largest cluster id", int(ids.max(initial=0)), 0, MAX_CLUSTERS - 1)
    ids = ids.astype(np.int64)
    return torch.from_numpy(ids), int(ids.max(initial=-1)) + 1


def score_views(
    survey: Survey, clusters: Tensor, count: int, words: Sequence[str] | None = None
) -> dict[str, Scores]:
    """For each view that can be described."""
    inputs, scores = survey.inputs, dict[str, Scores]()
    if survey.meanings is not None:
        scores |= _picture_scores(survey.meanings, clusters, count, words)
    for view, column in (inputs.columns | inputs.texts).items():
        if isinstance(column, Text):
            scores[view] = _text_scores(column, clusters[torch.tensor(column.present)], count)
        elif isinstance(column, Vectors):
            effects = effect_sizes(column.existing(), clusters[torch.tensor(column.present)], count)
            scores[view] = Scores(column_names(column), effects, are_words=False)
    return scores


def column_names(column: Vectors) -> Sequence[str]:
    return column.names or [str(place) for place in range(column.shape[1])]


def descriptions(scores: Mapping[str, Scores], count: int, top: int) -> list[Description]:
    markers = {view: found.markers(top) for view, found in scores.items()}
    by_cluster = [{view: rows[index] for view, rows in markers.items()} for index in range(count)]
    return [Description(_suggestion(own, scores), own) for own in by_cluster]


def suggested_words(markers: Mapping[str, Markers], scores: Mapping[str, Scores]) -> list[str]:
    """Of all views, by their ranks: the views' scores are not on one scale."""
    votes: dict[str, float] = {}
    for view, found in markers.items():
        for rank, (word, _) in enumerate(found if scores[view].are_words else ()):
            votes[word] = votes.get(word, 0) + 1 / (1 + rank)
    return sorted(votes, key=lambda word: -votes[word])


def _suggestion(markers: Mapping[str, Markers], scores: Mapping[str, Scores]) -> str:
    if words := suggested_words(markers, scores):
        return words[0]
    found = [
        (effect, f"{view} {column}" if column.isdigit() else column)
        for view, columns in markers.items()
        for column, effect in columns
    ]
    best = sorted(found, key=lambda pair: -abs(pair[0]))[:2]
    return ", ".join(f"{'high' if effect > 0 else 'low'} {column}" for effect, column in best)


def _picture_scores(
    meanings: Batch, clusters: Tensor, count: int, words: Sequence[str] | None
) -> dict[str, Scores]:
    """A word's mean cosine with the cluster's pictures, less part of that with all pictures."""
    shown = {view: rows for view, rows in meanings.values.items() if len(rows)}
    if not shown:
        return {}
    terms, vectors = (words, read_words(words, meanings.stacked())) if words else shipped_words()
    scores = {}
    for view, rows in shown.items():
        members = F.one_hot(meanings.select(view, clusters).clamp_min(-1) + 1, count + 1)[:, 1:]
        sizes = members.sum(0)[:, None]
        centres = members.T.float() @ (rows - _SET_SHARE * rows.mean(0)) / sizes.clamp_min(1)
        scores[view] = Scores(terms, (centres @ vectors.T).clamp_min(0))
    return scores


def _text_scores(texts: Text, clusters: Tensor, count: int) -> Scores:
    """The effect size of whether a text has the word."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer  # slow

    found = (_WORD.findall(plain(text).casefold()) for text in texts if text is not None)
    documents = [set(words) - ENGLISH_STOP_WORDS for words in found]
    if not any(documents):
        return Scores([], torch.zeros(count, 0))
    counter = CountVectorizer(analyzer=list, max_features=_MOST_WORDS)
    effects = effect_sizes(counter.fit_transform(documents), clusters, count)
    return Scores(counter.get_feature_names_out().tolist(), effects.clamp_min(0))


def effect_sizes(matrix: Any, clusters: Tensor, count: int) -> Tensor:
    """[clusters, columns]: Cohen's d of each cluster against all other rows. NaN is left out.

    The two variances count equally, so that a small cluster's own spread is not drowned.
    """
    ids = clusters.clamp_min(-1).numpy() + 1
    members = sparse.csr_array((np.ones(len(ids)), (ids, range(len(ids)))), (count + 1, len(ids)))
    if is_sparse(matrix):
        values = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        gaps = values.copy()
        gaps.data, values.data = np.isnan(values.data) * 1.0, np.nan_to_num(values.data)
        gaps, sums, squares = ((members @ x).toarray() for x in (gaps, values, values * values))
    else:
        gaps = np.isnan(matrix)
        # From one of its own values, or a large offset would swamp a column's variance.
        values = np.nan_to_num(matrix - np.fmax.reduce(matrix, 0, np.float64, initial=-np.inf))
        gaps, sums, squares = (members @ x for x in (gaps, values, values * values))
    inside = np.stack([members.sum(1)[:, None] - gaps, sums, squares])
    whole = inside.sum(1, keepdims=True)
    with np.errstate(all="ignore"):
        (mean, variance), (other_mean, other_variance), (_, overall) = (
            (total / n, (square - total**2 / n) / np.maximum(n - 1, 1))
            for n, total, square in (inside, whole - inside, whole)
        )
        spread = np.maximum((variance + other_variance) / 2, _SPREAD_FLOOR**2 * overall) ** 0.5
        effects = np.where(overall > 1e-12 * mean**2, (mean - other_mean) / spread, 0)
    return torch.from_numpy(np.nan_to_num(effects[1:], posinf=0, neginf=0)).float()
