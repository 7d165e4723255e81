"""The model's linear cluster head: the one that was trained, or else one fitted now."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import normalised_cut
from mvdzoo.clustering.partition import neighbour_graph
from mvdzoo.encoders.clusters import Head
from mvdzoo.training.features import Features
from mvdzoo.training.state import Training

_LOGIT_MARGIN = 5.0  # between an item's two nearest centres, at the median
_SAME_CLUSTERS = 0.7  # agreement with the base above which its cluster names still hold


def train_head(training: Training) -> Training:
    run, model, base, start = training.run, training.model, training.base, training.base_clusters
    count, head = training.n_clusters, training.head
    if head is None:
        run.reseed("fitted head")
        head = head_for(training.features, training.clusters, count)
        training = replace(training, clusters=run.once("fitted", partial(training.assign, head)))
    model.encoder.finish_training()
    model.require_clusters().head.load_state_dict(head.state_dict())
    kept = 0.0 if start is None else float((training.clusters == start).float().mean())
    if base is not None and kept >= _SAME_CLUSTERS:
        model.cluster_names = base.cluster_names
    run.reseed("score")
    graph = neighbour_graph(training.features.graph_embedding(), count, training.recipe.neighbours)
    return training.found(normalised_cut=normalised_cut(training.clusters, graph, count))


@torch.no_grad()
def head_for(
    features: Features, clusters: Tensor, n_clusters: int, neck: nn.Module | None = None
) -> nn.Linear:
    """A linear head that reproduces a partition: nearest centre, corrected where that errs.

    Items whose cluster is −1 have none yet. With a `neck`, the head reads its output.
    """
    items = features.sample_items((clusters >= 0).nonzero()[:, 0])
    shared = features.of(items).mean()[:, : features.encoder.dim]
    shared = shared if neck is None else neck(shared)
    used = features.encoder.parts.dim_in("clusters") if neck is None else shared.shape[1]
    points, targets = shared[:, :used], clusters[items]
    origin = points.mean(0)
    points = points - origin
    members = F.one_hot(targets, n_clusters).float()
    counts = members.sum(0)
    weight = members.T @ points / counts.clamp_min(1)[:, None]
    bias = -weight.square().sum(1) / 2
    if n_clusters > 1:
        best_two = F.linear(points, weight, bias).topk(2).values
        scale = _LOGIT_MARGIN / (best_two[:, 0] - best_two[:, 1]).median().clamp_min(1e-4)
        weight, bias = weight * scale, (bias * scale).masked_fill(counts == 0, -1e3)
    if (
        neck is None
        and (F.linear(points, weight, bias).argmax(1) != targets).float().mean() > 0.005
    ):
        _fit_logistic(weight, bias, points, targets)
    head = Head(shared.shape[1], n_clusters, device=points.device)
    head.weight.zero_()[:, :used] = weight
    head.bias.copy_(bias - weight @ origin)
    return head


def _fit_logistic(weight: Tensor, bias: Tensor, points: Tensor, targets: Tensor) -> None:
    optimiser = torch.optim.LBFGS(
        [weight.requires_grad_(), bias.requires_grad_()], max_iter=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = F.cross_entropy(F.linear(points, weight, bias), targets)
        torch.autograd.backward(loss)
        return loss

    optimiser.step(closure)
