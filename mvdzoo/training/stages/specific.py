"""A conditional VAE per view, whose latent is kept free of the cluster."""

from typing import cast

import torch
from torch import Tensor

from mvdzoo.networks.vae import PictureVae
from mvdzoo.pieces import in_pieces
from mvdzoo.training.loop import Objective, mixed_precision, optimise
from mvdzoo.training.losses import dependence_loss, kl_to_standard_normal, reconstruction_loss
from mvdzoo.training.state import Training


def train(training: Training) -> None:
    run, model, base = training.run, training.model, training.base
    run.reseed("decoders")
    decoders, views = model.add_decoders(training.recipe.vae), model.config.vae_views
    for index, view in enumerate(views):
        if base is not None and base.decoders and view.name in base.view_names:
            # Start from the base's VAE, wherever the shapes agree.
            own, theirs = (d.vae(view.name).state_dict() for d in (decoders, base.decoders))
            fitting = {k: v for k, v in theirs.items() if k in own and v.shape == own[k].shape}
            decoders.vae(view.name).load_state_dict(own | fitting)
        objective, share = Specific(training, view.name), 0.7 / (len(views) - index)
        count = len(objective.slots)
        optimise(run, f"specific-{index}", objective, training.recipe.specific, count, share)


class Specific(Objective):
    """Trains one VAE. The encoder of stage 1 is not part of it, so it cannot move."""

    def __init__(self, training: Training, view: str) -> None:
        super().__init__()
        self.store, self.recipe, config = training.store, training.recipe, training.model.config
        self.vae = cast(PictureVae, training.model.require_decoders().vae(view))
        served = [config.view(name) is config.view(view) for name in self.store.view_names]
        items, columns = (self.store.present & self.store.present.new_tensor(served)).nonzero().T
        self.slots, self.clusters = self.store.slots[items, columns], training.clusters[items]

    def pictures(self, slots: Tensor) -> Tensor:
        return self.store.pictures(slots)[:, : self.vae.shape[0]]

    def forward(self, batch_size: int) -> Tensor:
        recipe = self.recipe
        chosen = torch.randint(len(self.slots), (batch_size,), device=self.slots.device)
        pictures = self.vae.target(self.pictures(self.slots[chosen]))
        clusters = self.clusters[chosen]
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

        def encode(slots: Tensor, clusters: Tensor) -> Tensor:
            return self.vae.latents(self.pictures(slots), clusters)

        return in_pieces(encode, self.vae.width, self.slots, self.clusters)
