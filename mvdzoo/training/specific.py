"""Steps 3 and 4: a conditional VAE per view, whose code is kept free of the cluster."""

from functools import partial

import torch
from torch import Tensor

from mvdzoo.data.pixels import resize, to_floats
from mvdzoo.inference import in_pieces
from mvdzoo.networks.disentangler import DisentanglerNetwork
from mvdzoo.training.loop import Objective, mixed_precision
from mvdzoo.training.losses import dependence_loss, kl_to_standard_normal, reconstruction_loss
from mvdzoo.training.recipe import Recipe
from mvdzoo.training.store import PictureStore


def vae_pictures(
    network: DisentanglerNetwork, store: PictureStore, view: str, slots: Tensor
) -> Tensor:
    pictures = store.pictures(slots)[:, : network.config.view(view).channels]
    return to_floats(resize(pictures, network.config.vae.size))


class Specific(Objective):
    """Trains one VAE. The encoder of stage 1 is not part of it, so it cannot move."""

    def __init__(
        self,
        network: DisentanglerNetwork,
        view: str,
        store: PictureStore,
        clusters: Tensor,
        recipe: Recipe,
    ) -> None:
        super().__init__()
        config = network.config
        self.vae, self.recipe, self.size = network.vae(view), recipe, config.size
        self.pictures = partial(vae_pictures, network, store, view)
        served = [config.vae_index(name) == config.vae_index(view) for name in store.view_names]
        items, columns = (store.present & torch.tensor(served, device=store.device)).nonzero().T
        self.slots, self.clusters = store.slots[items, columns], clusters[items]

    def forward(self, batch_size: int) -> Tensor:
        recipe = self.recipe
        chosen = torch.randint(len(self.slots), (batch_size,), device=self.slots.device)
        pictures, clusters = self.pictures(self.slots[chosen]), self.clusters[chosen]
        with mixed_precision(pictures.device):
            mean, log_variance = (part.float() for part in self.vae.posterior(pictures, clusters))
            log_variance = log_variance.clamp(-12, 4)
            latents = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            logits = self.vae.logits(latents, clusters).float()
        loss = reconstruction_loss(logits, pictures)
        loss = loss + recipe.kl_weight * kl_to_standard_normal(mean, log_variance)
        if recipe.dependence_weight:
            loss = loss + recipe.dependence_weight * dependence_loss(mean, clusters)
        return loss

    @torch.no_grad()
    def latents(self) -> Tensor:
        """The posterior mean of every picture."""
        return in_pieces(
            lambda slots, clusters: self.vae.posterior(self.pictures(slots), clusters)[0],
            self.size,
            self.slots,
            self.clusters,
        )
