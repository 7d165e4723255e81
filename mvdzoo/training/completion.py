"""Learning to predict a missing view's latent from the views present."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.networks.disentangler import DisentanglerNetwork
from mvdzoo.training.features import Features
from mvdzoo.training.loop import Objective
from mvdzoo.training.specific import vae_pictures

_MOST_PICTURES = 120_000
_WITHOUT_CONSISTENT = 0.3  # `generate` has no consistent code to give, so it must do without too


class Completion(Objective):
    @torch.no_grad()
    def __init__(self, network: DisentanglerNetwork, features: Features, clusters: Tensor) -> None:
        super().__init__()
        store, config = features.store, network.config
        items = torch.randperm(len(store), device=store.device)
        items = items[: max(1, _MOST_PICTURES // len(store.view_names))]
        self.completer, self.clusters, self.present = (
            network.completer,
            clusters[items],
            store.present[items],
        )
        self.vaes = items.new_tensor([config.vae_index(view) for view in store.view_names])

        def latents_of(block: Tensor) -> Tensor:
            latents = torch.zeros(len(block), len(self.vaes), config.vae.dim, device=store.device)
            for column, view in enumerate(store.view_names):
                if len(own := block[(has := store.present[block, column])]):
                    pictures = vae_pictures(network, store, view, store.slots[own, column])
                    latents[has, column] = network.vae(view).posterior(pictures, clusters[own])[0]
            return latents

        blocks = store.item_blocks(items)
        self.latents = torch.cat([latents_of(block) for block in blocks])
        self.consistent = torch.cat([network.projection(features.per_view(b)) for b in blocks])

    def forward(self, batch_size: int) -> Tensor:
        device = self.latents.device
        rows = torch.randint(len(self.latents), (batch_size,), device=device)
        latents, present = self.latents[rows], self.present[rows]
        # Hide one view that the item has, and others by chance; show at least one of several.
        draw = (torch.rand(present.shape, device=device) + 1) * present
        first, last = draw.amax(1, keepdim=True), draw.where(present, 3).amin(1, keepdim=True)
        shown = present & ((draw > 1.5) | (draw == first)) & (draw != last)
        consistent = (
            self.consistent[rows].where(shown[..., None], torch.nan).nanmean(1).nan_to_num()
        )
        given = torch.rand(batch_size, 1, device=device) >= _WITHOUT_CONSISTENT
        consistent = F.dropout(consistent, 0.05) * given
        predicted = self.completer(latents, shown, self.vaes, self.clusters[rows], consistent)
        hidden = present & ~shown
        errors = (predicted[:, self.vaes] - latents).square().sum(2)
        loss: Tensor = (errors * hidden).sum() / hidden.sum()
        return loss
