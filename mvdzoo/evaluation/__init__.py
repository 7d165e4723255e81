"""Scoring a model on labelled data."""

from mvdzoo.evaluation.protocol import evaluate
from mvdzoo.evaluation.scores import clustering_scores

__all__ = ["clustering_scores", "evaluate"]
