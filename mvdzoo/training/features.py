"""The encoder's features of the training items."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import tqdm

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.components import partial_whitening
from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.network import DisentanglerNetwork
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore

_SAMPLE_PICTURES = 16_384  # several for each dimension of the widest features
_PICTURES_BETWEEN_SAVES = 256  # under a minute of the slowest backbone


class Features:
    """Computed on demand. A frozen encoder sees each picture once, also in a resumed run."""

    def __init__(self, network: DisentanglerNetwork, store: PictureStore, run: Run) -> None:
        self.network, self.store = network, store
        self._kept: Tensor | None = None
        if network.config.encoder.frozen:
            slots = torch.arange(store.n_pictures, device=store.device)
            blocks = tqdm(
                slots.split(_PICTURES_BETWEEN_SAVES), "backbone", disable=not run.progress
            )
            self._kept = torch.cat(
                [run.once(f"features-{i}", partial(self._encode, b)) for i, b in enumerate(blocks)]
            )

    @property
    def encoder(self) -> PictureEncoder:
        return cast(PictureEncoder, self.network.encoder)

    def of(self, items: Tensor) -> Batch:
        return self.store.batch(
            items, self._encode if self._kept is None else self._kept.__getitem__
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of every item's mean features."""
        return self.store.map_items(lambda items: function(self.of(items).mean()))

    def sample_items(self, among: Tensor | None = None) -> Tensor:
        """Some random items: enough to estimate a covariance."""
        count = max(2, _SAMPLE_PICTURES * len(self.store) // self.store.n_pictures)
        return sample_rows(self.store.items if among is None else among, count)

    def sample(self) -> Batch:
        return self.of(self.sample_items())

    def graph_embedding(self) -> Tensor:
        """The unit vectors among which an item's neighbours are sought."""
        dim = self.encoder.dim
        whiten = partial_whitening(self.sample().mean()[:, :dim])
        return F.normalize(self.map(lambda rows: whiten(rows[:, :dim])))

    def grouping_points(self) -> Tensor:
        """Unit vectors to partition. Pretrained features need no whitening."""
        if self.network.config.encoder.pretrained:
            return self.map(partial(self.encoder.parts.weighed, job="grouping"))
        return self.graph_embedding()

    @torch.no_grad()
    def _encode(self, slots: Tensor) -> Tensor:
        encoder = self.encoder.eval()
        return in_chunks(
            lambda s: encoder.features(self.store.pictures(s)), encoder.footprint, slots
        )
