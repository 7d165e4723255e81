"""The encoder's features of the training items."""

from collections.abc import Callable

import torch
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.inference import picture_features
from mvdzoo.networks.encoders import Encoder
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore

_SAMPLE_PICTURES = 16_384


class Features:
    """Computed on demand and a block at a time, unless the encoder is frozen and they are kept."""

    def __init__(self, encoder: Encoder, store: PictureStore) -> None:
        self.encoder, self.store = encoder, store
        self._kept: Tensor | None = None

    def keep(self, run: Run) -> None:
        """Encode each picture once. A resumed run finds the blocks that were finished."""
        blocks = torch.arange(self.store.n_pictures, device=self.store.device).split(256)
        parts = [
            run.once(f"features-{index}", lambda slots=slots: self._encode(slots))  # type: ignore[misc]
            for index, slots in enumerate(tqdm(blocks, "backbone", disable=not run.progress))
        ]
        self._kept = torch.cat(parts)

    def per_view(self, items: Tensor) -> Tensor:
        """[items, views, D], NaN where the view is missing."""
        slots, present = self.store.slots[items], self.store.present[items]
        features = torch.full((*slots.shape, self.encoder.dim), torch.nan, device=slots.device)
        found = slots[present]
        features[present] = self._encode(found) if self._kept is None else self._kept[found]
        return features

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of every item's mean features."""
        blocks = self.store.item_blocks()
        return torch.cat([function(self.per_view(items).nanmean(1)) for items in blocks])

    def sample_items(self, among: Tensor | None = None) -> Tensor:
        """Some random items: enough to estimate a covariance."""
        count = max(2, _SAMPLE_PICTURES * len(self.store) // self.store.n_pictures)
        among = torch.arange(len(self.store), device=self.store.device) if among is None else among
        return among[torch.randperm(len(among), device=among.device)[:count]]

    def sample(self, among: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Such items, and their features per view."""
        items = self.sample_items(among)
        return items, torch.cat([self.per_view(block) for block in self.store.item_blocks(items)])

    @torch.no_grad()
    def _encode(self, slots: Tensor) -> Tensor:
        return picture_features(self.encoder.eval(), self.store.pictures(slots))
