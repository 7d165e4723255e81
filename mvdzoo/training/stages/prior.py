"""Fitting each VAE's prior to the latents of the training pictures."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.k_means import k_means
from mvdzoo.decoders.prior import Prior
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures, picture_views

_LATENTS_PER_COMPONENT = 5  # with fewer, samples would be copies of single training pictures
_WITHIN_REACH = 0.95
_SPREAD = 0.5  # of the real scatter around a centre: the tails hold the oddest pictures


def train(training: Training) -> None:
    for view in picture_views(training):
        if prior := training.model.require_decoders().prior(view):
            served = ViewPictures(training, view)
            training.run.reseed("prior", view)
            fit_prior(prior, served.latents(), served.clusters)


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
