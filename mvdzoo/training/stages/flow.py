"""Removing what a VAE's latent still tells about the cluster."""

import torch
from torch import Tensor

from mvdzoo.decoders.flow import ClusterFlow
from mvdzoo.training.loop import Objective, optimise
from mvdzoo.training.losses import flow_loss
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures


def train(training: Training) -> None:
    views = training.model.config.vae_views
    for index, view in enumerate(views):
        served, share = ViewPictures(training, view.name), 0.5 / (len(views) - index)
        flow = Flow(served.vae.flow, served.latents(), served.clusters, training.recipe.flow_jitter)
        optimise(training.run, f"flow-{index}", flow, training.recipe.flow, len(served), share)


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
