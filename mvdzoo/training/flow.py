"""After step 4: removing what the latent still tells about the cluster."""

import torch
from torch import Tensor

from mvdzoo.networks.flow import ClusterFlow
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import flow_loss

_JITTER = 0.03  # keeps the flow from memorising a small cluster's points


class Flow(Objective):
    def __init__(self, flow: ClusterFlow, latents: Tensor, clusters: Tensor) -> None:
        super().__init__()
        self.flow, self.latents, self.clusters = flow, latents, clusters

    def forward(self, batch_size: int) -> Tensor:
        chosen = torch.randint(len(self.latents), (batch_size,), device=self.latents.device)
        latents = self.latents[chosen]
        latents = latents + _JITTER * torch.randn_like(latents)
        return flow_loss(*self.flow(latents, self.clusters[chosen]))
