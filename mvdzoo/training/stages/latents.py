"""Where each cluster's latents lie: by pose, for the flow that hides it, and for sampling."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.k_means import k_means
from mvdzoo.decoders.flow import ClusterFlow
from mvdzoo.decoders.pose_map import PoseMap
from mvdzoo.decoders.prior import Prior
from mvdzoo.training.loop import Objective, optimise
from mvdzoo.training.losses import flow_loss
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures

_LATENTS_PER_COMPONENT = 5  # with fewer, samples would be copies of single training pictures
_WITHIN_REACH = 0.95  # of the training latents; the farthest ones are drawn badly themselves
_SPREAD = 0.5  # of the real scatter around a centre: the tails hold the oddest pictures
_RIDGE = 1.0  # a pose code's squared length: what only one photo shows counts half
_EMPTY_POSES = 4  # join each cluster's mean, or its only photo would have no pose left


def train_flow(training: Training) -> Training:
    views, pose_map = training.model.config.vae_views, training.decoders.pose_map
    poses = _centred_poses(training, pose_map) if pose_map else Tensor()
    for index, view in enumerate(views):
        served, share = ViewPictures(training, view.name), 0.5 / (len(views) - index)
        latents = served.latents()
        if pose_map:
            fit_slopes(pose_map.slopes[index], poses[served.places], latents, served.clusters)
            predict, footprint = partial(pose_map.latents, index), pose_map.slopes[0, 0].numel()
            latents -= in_chunks(predict, footprint, poses[served.places], served.clusters)
        flow = Flow(served.vae.flow, latents, served.clusters, training.recipe.flow_jitter)
        optimise(training.run, f"flow-{index}", flow, training.recipe.flow, len(served), share)
    return training


@torch.no_grad()
def _centred_poses(training: Training, pose_map: PoseMap) -> Tensor:
    """[items, views, pose code], once the map has the clusters' means."""
    store, clusters = training.store, training.clusters

    def of(items: Tensor) -> Tensor:
        poses = training.features.of(items).map(lambda _, x: x[:, training.decoders.pose_span])
        return torch.stack([poses.spread(view, 0) for view in store.view_names], 1)

    poses, means = store.map_items(of), pose_map.means
    counts = poses.new_full((len(means),), _EMPTY_POSES)
    counts.index_add_(0, clusters, store.present.sum(1).float())
    means.zero_().index_add_(0, clusters, poses.sum(1)).div_(counts[:, None])
    return pose_map.centred(poses, clusters[:, None])


def fit_slopes(slopes: Tensor, poses: Tensor, latents: Tensor, clusters: Tensor) -> None:
    """A ridge regression in each cluster. A joint one misleads where their latents differ."""
    ridge = _RIDGE * torch.eye(poses.shape[1], device=poses.device)
    for cluster in clusters.unique().tolist():
        own = poses[clusters == cluster]
        own = own - own.mean(0)
        slopes[cluster] = torch.linalg.solve(
            own.T @ own + ridge, own.T @ latents[clusters == cluster]
        )


class Flow(Objective):
    def __init__(self, flow: ClusterFlow, latents: Tensor, clusters: Tensor, jitter: float) -> None:
        super().__init__()
        self.flow, self.latents, self.clusters = flow, latents, clusters
        self.jitter = jitter

    def forward(self, batch_size: int) -> Tensor:
        chosen = torch.randint(len(self.latents), (batch_size,), device=self.latents.device)
        latents = self.latents[chosen]
        latents = latents + self.jitter * torch.randn_like(latents)
        return flow_loss(*self.flow(latents, self.clusters[chosen]))


def train_prior(training: Training) -> Training:
    for view in (view.name for view in training.model.config.vae_views):
        if prior := training.decoders.prior(view):
            served = ViewPictures(training, view)
            training.run.reseed("prior", view)
            fit_prior(prior, served.latents(), served.clusters)
    return training


def fit_prior(prior: Prior, latents: Tensor, clusters: Tensor) -> None:
    """A cluster without latents keeps what it had."""
    most = prior.counts.shape[1]
    for cluster in clusters.unique().tolist():
        own = latents[clusters == cluster]
        count = min(most, max(1, len(own) // _LATENTS_PER_COMPONENT))
        members = F.one_hot(k_means(own, count, restarts=1), most).float()
        prior.counts[cluster] = members.sum(0)
        prior.centres[cluster] = members.T @ own / members.sum(0).clamp_min(1)[:, None]
        scatter = (own - members @ prior.centres[cluster]).cpu()
        variances, axes = torch.linalg.eigh(scatter.T @ scatter / len(own))
        prior.scales[cluster] = _SPREAD * (axes * variances.clamp_min(0).sqrt()).T
    centres = in_chunks(prior.nearest_centres, prior.footprint, latents, clusters)
    prior.reach.copy_((latents - centres).norm(dim=1).cpu().quantile(_WITHIN_REACH))
