"""Learning to predict a missing view's latent from the views present."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.completer import Completer
from mvdzoo.training.loop import Objective
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import held_out

_MOST_PICTURES = 120_000  # their latents and codes are kept in memory
_WITHOUT_CONSISTENT = 0.3  # `generate` has no consistent code to give, so it must do without too
_DROPOUT = 0.05  # a consistent code can identify a training item


def train_completion(training: Training) -> Training:
    if completer := training.decoders.completer:
        items = training.store.items[~held_out(training)]
        training.run.reseed("completion")
        objective = Completion(training, completer, items)
        training.optimise("completion", objective, training.recipe.completion, 0.8)
    return training


class Completion(Objective):
    @torch.no_grad()
    def __init__(self, training: Training, completer: Completer, items: Tensor) -> None:
        super().__init__()
        model, store, decoders = training.model, training.store, training.decoders
        items = sample_rows(items, max(1, _MOST_PICTURES // len(store.view_names)))
        self.completer, self.view_names = completer, store.view_names
        self.clusters, self.present = training.clusters[items], store.present[items]
        self.vaes = items.new_tensor([model.config.vae_index(view) for view in store.view_names])

        def codes(block: Tensor) -> Tensor:
            pictures = store.batch(block, store.pictures)
            pictures = pictures.map(lambda view, x: x[:, : decoders.vae(view).shape[0]])
            latents = decoders.posterior_means(pictures, training.clusters[block]).stacked()
            consistent = model.projection.by_view(training.features.of(block)).stacked()
            rows = latents.new_zeros(
                *pictures.present.T.shape, decoders.latent_dim + consistent.shape[1]
            )
            rows[pictures.present.T] = torch.cat([latents, consistent], 1)
            return rows.transpose(0, 1)

        self.latents, self.consistent = store.map_items(codes, items).tensor_split(
            [decoders.latent_dim], 2
        )

    def forward(self, batch_size: int) -> Tensor:
        device = self.latents.device
        rows = torch.randint(len(self.latents), (batch_size,), device=device)
        latents, present = self.latents[rows], self.present[rows]
        # Hide one view that the item has, and others by chance; show at least one of several.
        draw = (torch.rand(present.shape, device=device) + 1) * present
        first, last = draw.amax(1, keepdim=True), draw.where(present, 3).amin(1, keepdim=True)
        shown = present & ((draw > 1.5) | (draw == first)) & (draw != last)
        seen = self.consistent[rows].transpose(0, 1)[shown.T]
        consistent = Batch.from_stacked(self.view_names, seen, shown).mean()
        given = torch.rand(batch_size, 1, device=device) >= _WITHOUT_CONSISTENT
        consistent = F.dropout(consistent, _DROPOUT) * given
        predicted = self.completer(self.vaes, latents, shown, self.clusters[rows], consistent)
        hidden = present & ~shown
        errors = (predicted[:, self.vaes] - latents).square().sum(2)
        loss: Tensor = (errors * hidden).sum() / hidden.sum().clamp_min(1)
        return loss
