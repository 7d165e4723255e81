"""The model's linear cluster head: the one that was trained, or else one fitted now."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from mvdzoo.clustering.logistic import centre_head, logistic_head
from mvdzoo.clustering.neighbours import normalised_cut
from mvdzoo.clustering.partition import neighbour_graph
from mvdzoo.encoders.clusters import Head
from mvdzoo.training.features import Features
from mvdzoo.training.state import Training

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
    fit = logistic_head if neck is None else centre_head
    weight, bias = fit(shared[:, :used], clusters[items], n_clusters)
    head = Head(shared.shape[1], n_clusters, device=shared.device)
    head.weight.zero_()[:, :used] = weight
    head.bias.copy_(bias)
    return head
