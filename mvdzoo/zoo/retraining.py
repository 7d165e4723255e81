"""Training a zoo model: `fit` without labels, then names for its clusters."""

from dataclasses import replace

import torch

from mvdzoo.data import MultiViewDataset
from mvdzoo.data.public import class_names, load_public
from mvdzoo.decoders.mlp import ConditionedMlp
from mvdzoo.decoders.prior import Prior
from mvdzoo.devices import DeviceLike
from mvdzoo.evaluation.scores import match_clusters
from mvdzoo.files import PathLike
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.fitting import fit


def retrain(
    name: str,
    out: PathLike,
    *,
    root: PathLike | None = None,
    seed: int = 0,
    device: DeviceLike = None,
) -> MultiViewDisentangler:
    """Train on the training split, and save in half precision with named clusters."""
    dataset = load_public(name, "train", root)
    unlabelled = replace(dataset, labels=None)
    model = fit(unlabelled, recipe=name, seed=seed, out=out, device=device, report=False)
    name_clusters(model, dataset, class_names(name, dataset))
    model.load_saved({name: tensor.half() for name, tensor in model.saved_state().items()})
    model.save_pretrained(out, overwrite=True)
    return model


@torch.no_grad()
def name_clusters(
    model: MultiViewDisentangler, dataset: MultiViewDataset, classes: list[str]
) -> None:
    """Renumber the clusters so that cluster i is `classes[i]`. No item changes its cluster."""
    matched = match_clusters([str(x) for x in dataset.labels or ()], model.cluster(dataset).cpu())
    cluster_of = {label: cluster for cluster, label in matched.items()}
    unmatched = [cluster for cluster in range(len(classes)) if cluster not in matched]
    order = [cluster_of[name] if name in cluster_of else unmatched.pop() for name in classes]
    mlps = [module for module in model.modules() if isinstance(module, ConditionedMlp)]
    clusters = model.require_clusters()
    shifts = (shift for mlp in mlps for shift in mlp.shifts)
    priors = [module for module in model.modules() if isinstance(module, Prior)]
    parts = (part for prior in priors for part in (prior.centres, prior.counts, prior.scales))
    for tensor in (clusters.head.weight, clusters.head.bias, clusters.anchors, *shifts, *parts):
        tensor.copy_(tensor[order])
    model.cluster_names = tuple(classes)
