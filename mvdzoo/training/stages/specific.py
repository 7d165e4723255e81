"""A conditional VAE per view, whose latent is kept free of the cluster."""

from dataclasses import replace

import torch
from torch import Tensor

from mvdzoo.decoders.vae import DrawingVae
from mvdzoo.training.drawing import DrawingObjective, mirrored, recoloured
from mvdzoo.training.loop import Objective, mixed_precision, optimise
from mvdzoo.training.losses import dependence_loss, kl_to_standard_normal, reconstruction_loss
from mvdzoo.training.recipe import Recipe
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import ViewPictures, held_out

_NAT = 1.4e-3  # in units of perceptual distance, so that one `kl_weight` serves both kinds
_TIME_SHARE = 0.7  # of what `max_minutes` leaves; the rest is for the later stages


def train_specific(training: Training) -> Training:
    run, model, base, recipe = training.run, training.model, training.base, training.recipe
    left_out = held_out(training)
    run.reseed("decoders")
    model.add_decoders(replace(recipe.vae, pose=model.encoder.specific_dim))
    decoders, views = training.decoders, model.config.vae_views
    is_styled = recipe.vae.kind == "styled"
    schedule = recipe.drawing if is_styled else recipe.specific
    for index, view in enumerate(views):
        vae = decoders.vae(view.name)
        if base is not None and base.decoders and view.name in base.view_names:
            # Start from the base's VAE, wherever the shapes agree.
            own, theirs = vae.state_dict(), base.decoders.vae(view.name).state_dict()
            fitting = {k: v for k, v in theirs.items() if k in own and v.shape == own[k].shape}
            vae.load_state_dict(own | fitting)
        pictures = ViewPictures(training, view.name, left_out)
        objective = Styled(training, pictures) if is_styled else Plain(recipe, pictures)
        share = _TIME_SHARE / (len(views) - index)
        optimise(run, f"specific-{index}", objective, schedule, len(pictures), share)
    return training


class Plain(Objective):
    """Trains one VAE. The encoder of stage 1 is not part of it, so it cannot move."""

    def __init__(self, recipe: Recipe, pictures: ViewPictures) -> None:
        super().__init__()
        self.recipe, self.pictures, self.vae = recipe, pictures, pictures.vae

    def forward(self, batch_size: int) -> Tensor:
        real, clusters = self.pictures.random(batch_size)
        precision = mixed_precision(real.device)
        logits, cost = _autoencode(self.vae, real, clusters, self.recipe, precision)
        return reconstruction_loss(logits, real) + cost


class Styled(DrawingObjective):
    def __init__(self, training: Training, pictures: ViewPictures) -> None:
        super().__init__(training, training.recipe.drawn, training.n_clusters)
        self.recipe, self.pictures, self.vae = training.recipe, pictures, pictures.vae

    def forward(self, batch_size: int) -> Tensor:
        real, clusters = self.pictures.random(batch_size)
        real, _ = mirrored(recoloured(real, self.settings.recolour), self.settings.flip)
        logits, cost = _autoencode(self.vae, real, clusters, self.recipe, self.autocast())
        return self.drawing_loss(logits.sigmoid(), real, clusters) + _NAT * cost


def _autoencode(
    vae: DrawingVae, real: Tensor, clusters: Tensor, recipe: Recipe, precision: torch.autocast
) -> tuple[Tensor, Tensor]:
    """The redrawn pictures' logits, and what their latents cost in nats."""
    with precision:
        mean, log_variance = (part.float() for part in vae.posterior(real, clusters))
        log_variance = log_variance.clamp(-12, 4)  # its exponential must stay finite
        latents = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        logits = vae.logits(latents, clusters).float()
    cost = recipe.kl_weight * kl_to_standard_normal(mean, log_variance)
    if recipe.dependence_weight:
        cost = cost + recipe.dependence_weight * dependence_loss(mean, clusters)
    return logits, cost
