"""Clusters that every view can predict: each view is an expert, and their evidence is summed."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.kernels import KernelBasis

_ROUNDS = 8  # a cap, since two items can swap clusters for ever
_DOUBT = 0.3  # keeps one view from ruling a cluster out alone


@dataclass(frozen=True)
class Experts:
    """Per view, a ridge regression onto `targets`, whose predictions give `evidence`."""

    targets: Tensor  # [N, clusters]
    ridges: list[Tensor]
    left_out: Tensor  # [N, views, clusters]: evidence without the item's own vote; 0 if missing

    @property
    def clusters(self) -> Tensor:
        return self.targets.argmax(1)


def evidence(predictions: Tensor) -> Tensor:
    logs = (predictions.clamp_min(0) + _DOUBT).log()
    return logs - logs.mean(-1, keepdim=True)


def cotrain(bases: list[KernelBasis], clusters: Tensor, n_clusters: int) -> Experts:
    """Move each item to the cluster that its views predict from the other items, and repeat."""
    targets = _targets(clusters, n_clusters)
    ridges = [basis.best_ridge(targets) for basis in bases]
    for remaining in reversed(range(_ROUNDS)):
        left_out = torch.stack(
            [
                evidence(basis.predict_left_out(targets, ridge)) * basis.present[:, None]
                for basis, ridge in zip(bases, ridges, strict=True)
            ],
            1,
        )
        moved = _keeping_every_cluster(clusters, left_out.sum(1).argmax(1))
        if not remaining or torch.equal(moved, clusters):
            break
        clusters, targets = moved, _targets(moved, n_clusters)
    return Experts(targets, ridges, left_out)


def _targets(clusters: Tensor, n_clusters: int) -> Tensor:
    """Memberships, raised for small clusters so that large ones do not swallow them."""
    members = F.one_hot(clusters, n_clusters).float()
    return members / members.mean(0).clamp_min(1e-6).sqrt()


def _keeping_every_cluster(before: Tensor, after: Tensor) -> Tensor:
    while (emptied := ~torch.isin(before, after)).any():
        after = torch.where(emptied, before, after)
    return after
