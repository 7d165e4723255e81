"""Training a photo model's first backbone on pairs. Only its norms' gains and shifts change."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.func import functional_call

from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.encoders import cells
from mvdzoo.encoders.pretrained import PhotoEncoder
from mvdzoo.training.augment import augment
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import info_nce
from mvdzoo.training.matching import Map
from mvdzoo.training.recipe import Augmentation
from mvdzoo.training.state import Training

_TEMPERATURE = 0.1  # SimCLR's
# Without it the pairs are learnt by heart. With much more, they would no longer share a layout.
_JITTER = Augmentation(
    rotation=4, zoom=0.06, stretch=0.06, shift=0.04, shear=0.05, warp=0, erase=0, untouched=0
)


class Tuning(Objective):
    """InfoNCE between two pictures of each item, on the parts of the code that the tower gives.

    It trains copies of the norms, so the model is unchanged until `exchange`.
    """

    def __init__(self, training: Training, items: Tensor, fitted: Map) -> None:
        super().__init__()
        self.state, self.items, self.fitted = training, items, fitted
        layers = self.encoder.towers[0].named_modules()
        self.originals = {
            f"{home}.{name}": weight
            for home, layer in layers
            if isinstance(layer, nn.LayerNorm)
            for name, weight in layer.named_parameters()
        }
        self.norms = nn.ParameterList(weight.detach().clone() for weight in self.originals.values())

    @property
    def encoder(self) -> PhotoEncoder:
        return cast(PhotoEncoder, self.state.model.encoder)

    @torch.no_grad()
    def exchange(self) -> None:
        """Put the trained norms into the tower, or take them out again."""
        for original, trained in zip(self.originals.values(), self.norms, strict=True):
            kept = original.clone()
            original.copy_(trained)
            trained.copy_(kept)

    def forward(self, batch_size: int) -> Tensor:
        store = self.state.store
        items = self.items[torch.randperm(len(self.items), device=store.device)[:batch_size]]
        present = store.present[items]
        views = ((torch.rand(present.shape, device=store.device) + 1) * present).topk(2).indices
        slots = store.slots[items[:, None], views.sort().values].T.flatten()
        codes = self._codes(augment(store.pictures(slots), _JITTER, fill_black=False))
        first, second = (side - side.mean(0) for side in codes.chunk(2))
        return info_nce(first, second, _TEMPERATURE)

    def _codes(self, pictures: Tensor) -> Tensor:
        encoder, device, fitted = self.encoder, pictures.device, self.fitted
        tower, norms = encoder.towers[0], dict(zip(self.originals, self.norms, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            features, patches = functional_call(tower, norms, pictures)
        code = encoder.first_part(features)
        if fitted.channels is None:
            return code
        pooled, channels = cells.pooled(patches, tower.places), fitted.channels[:1].to(device)
        return torch.cat([code, cells.layout_of(pooled[:, None], channels) * fitted.scale[-1]], 1)
