"""Where a VAE's latents lie in each cluster."""

import torch
from torch import Tensor, nn


class Prior(nn.Module):
    """A mixture of Gaussians per cluster, which share that cluster's covariance.

    Poses lie on thin curves in the latent space, and one broad Gaussian samples the gaps between.
    """

    def __init__(self, n_clusters: int, components: int, dim: int) -> None:
        super().__init__()
        self.footprint = (components + dim) * dim
        self.centres = nn.Buffer(torch.zeros(n_clusters, components, dim))
        self.counts = nn.Buffer(torch.ones(n_clusters, components))
        self.scales = nn.Buffer(torch.eye(dim).repeat(n_clusters, 1, 1))
        self.reach = nn.Buffer(torch.tensor(torch.inf))  # of the latents around their centres

    def sample(self, noise: Tensor, clusters: Tensor) -> Tensor:
        """Latents from standard normal `noise` [N, d + 1], whose last column picks a component."""
        totals = self.counts[clusters].cumsum(1)
        place = (1 + torch.erf(noise[:, -1:] / 2**0.5)) / 2 * totals[:, -1:]
        chosen = (totals < place.clamp_min(0.5)).sum(1)
        return self.centres[clusters, chosen] + (noise[:, None, :-1] @ self.scales[clusters])[:, 0]

    def nearest_centres(self, latents: Tensor, clusters: Tensor) -> Tensor:
        distances = (self.centres[clusters] - latents[:, None]).square().sum(2)
        nearest = distances.masked_fill(self.counts[clusters] == 0, torch.inf).argmin(1)
        return self.centres[clusters, nearest]

    def within_reach(self, latents: Tensor, clusters: Tensor) -> Tensor:
        """Far latents pulled back to where the decoder was trained. Beyond, it draws smears."""
        offsets = latents - self.nearest_centres(latents, clusters)
        excess: Tensor = 1 - self.reach / offsets.norm(dim=1, keepdim=True).clamp_min(1e-6)
        return latents - offsets * excess.clamp_min(0)
