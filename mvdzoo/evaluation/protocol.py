"""`evaluate`: every figure that the cards and docs report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mvdzoo.clustering.grouping import group
from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.decoders.pictures import PictureDecoders
from mvdzoo.evaluation.disentanglement import ViewSample, disentanglement_scores
from mvdzoo.evaluation.probes import leak
from mvdzoo.evaluation.scores import clustering_scores, k_means_scores, svm_scores
from mvdzoo.generation import targets
from mvdzoo.model import MultiViewDisentangler

_FEWEST_ITEMS = 10  # half must fit the probes, and half test them


@dataclass(frozen=True)
class _Split:
    dataset: MultiViewDataset
    labels: Tensor
    clusters: Tensor
    consistent: Tensor
    specific: dict[str, Tensor]

    def joined(self, views: list[str]) -> Any:
        """Both codes side by side, with the prior's mean for a missing view."""
        codes = [self.specific[view].nan_to_num() for view in views]
        return torch.cat([self.consistent, *codes], 1).numpy()

    def has(self, view: str) -> Tensor:
        return self.specific[view][:, 0].isfinite()

    def codes_and_labels(self, view: str) -> tuple[Tensor, Tensor]:
        return self.specific[view][self.has(view)], self.labels[self.has(view)]

    def view(self, model: MultiViewDisentangler, name: str) -> ViewSample:
        parts = (
            targets(model, self.dataset, name),
            self.specific[name],
            self.clusters,
            self.labels,
        )
        return ViewSample(*(part[self.has(name)] for part in parts))


def evaluate(
    model: MultiViewDisentangler, data: Any, *, train: Any = None, quick: bool = False
) -> dict[str, Any]:
    """Score a model on labelled data. Items without a label are left out.

    A model without fixed clusters groups the items into as many as there are labels.

    Args:
        train: Labelled data for fitting the SVM and the probes. Without it, they are fitted on a
            random half of `data` and scored on the other half.
        quick: Score only the cluster head.
    """
    tested = _labelled(data)
    scores: dict[str, Any] = {"items": len(tested)}
    if quick:
        clusters = model.cluster(tested, None if model.n_clusters else len(set(_labels(tested))))
        return scores | {"head": clustering_scores(_labels(tested), clusters.cpu())}
    if len(tested) < _FEWEST_ITEMS or len(set(_labels(tested))) < 2:
        raise ValueError(f"Evaluation needs {_FEWEST_ITEMS} labelled items in two classes or more.")
    if train is None:
        order = np.random.default_rng(0).permutation(len(tested)).tolist()
        fitted, held_out = tested.subset(order[::2]), tested.subset(order[1::2])
    else:
        fitted, held_out = _labelled(train), tested
    classes = {name: i for i, name in enumerate(sorted({*_labels(tested), *_labels(fitted)}))}
    whole, known = _encode(model, tested, classes), _encode(model, fitted, classes)
    unknown = whole if held_out is tested else _encode(model, held_out, classes)
    views = [view for view in whole.specific if view in known.specific]

    labels = whole.labels.numpy()
    scores["head"] = clustering_scores(labels, whole.clusters)
    scores["k_means_s"] = k_means_scores(whole.consistent.numpy(), labels)
    scores["k_means_sp"] = k_means_scores(whole.joined(views), labels)
    scores["svm_sp"] = svm_scores(
        known.joined(views), known.labels.numpy(), unknown.joined(views), unknown.labels.numpy()
    )
    if model.view_weights:
        scores["view_weights"] = model.view_weights
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        scores["specific"] = {
            view: _specific_scores(model, view, known, unknown)
            for view in (views[:1] if model.config.poses else views)
            if known.has(view).sum() > 1 and unknown.has(view).any()
        }
    return scores


def _specific_scores(
    model: MultiViewDisentangler, view: str, known: _Split, unknown: _Split
) -> dict[str, float]:
    if isinstance(model.decoders, PictureDecoders):
        return disentanglement_scores(
            model, view, known.view(model, view), unknown.view(model, view)
        )
    return leak(*known.codes_and_labels(view), *unknown.codes_and_labels(view))


def _labels(dataset: MultiViewDataset) -> list[str]:
    return [str(label) for label in dataset.labels or ()]


def _labelled(data: Any) -> MultiViewDataset:
    dataset = read_dataset(data)
    kept = [index for index, label in enumerate(dataset.labels or ()) if label is not None]
    if not kept:
        raise ValueError(
            "Evaluation needs labels. Use class folders, a label column, "
            "or read_dataset(..., labels=...)."
        )
    return dataset if len(kept) == len(dataset) else dataset.subset(kept)


def _encode(
    model: MultiViewDisentangler, dataset: MultiViewDataset, classes: dict[str, int]
) -> _Split:
    encoding, labels = model.encode(dataset), _labels(dataset)
    if model.n_clusters:
        clusters = encoding.probs.argmax(1)
    else:
        clusters = group(encoding.grouping_points(), len(set(labels)))
    return _Split(
        dataset,
        torch.tensor([classes[label] for label in labels]),
        clusters.cpu(),
        encoding.consistent.cpu(),
        {view: codes.cpu() for view, codes in encoding.specific.items()},
    )
