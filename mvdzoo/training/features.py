"""The encoder's features of the training items."""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import tqdm

from mvdzoo.chunks import Rows, in_chunks, rows_at_once
from mvdzoo.clustering.components import partial_whitening
from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.network import DisentanglerNetwork
from mvdzoo.training.run import Run
from mvdzoo.training.store import PictureStore

_SAMPLE_PICTURES = 16_384  # several for each dimension of the widest features
_PICTURES_BETWEEN_SAVES = 256  # under a minute of the slowest backbone
_LATER_PASSES = (
    2  # one after each stage that trains a backbone. The time budget must allow for them
)


class Features:
    """A small encoder's are computed on demand. A backbone's are kept until its weights change."""

    def __init__(self, network: DisentanglerNetwork, store: PictureStore, run: Run) -> None:
        self.network, self.store, self.run = network, store, run
        self._kept, self._sums = torch.empty(0), torch.empty(0)
        self._missing = torch.ones(store.n_pictures, dtype=torch.bool, device=store.device)

    @property
    def encoder(self) -> PictureEncoder:
        return cast(PictureEncoder, self.network.encoder)

    def of(self, items: Tensor) -> Batch:
        settings = self.network.config.encoder
        if not settings.pretrained:
            return self.store.batch(items, self._encode)
        if not settings.frozen:
            self._follow_training()
        return self.store.batch(items, self._kept.__getitem__)

    def remember(self, slots: Tensor, rows: Tensor) -> None:
        """Keep a frozen encoder's features of these pictures."""
        if not len(self._kept):
            self._kept = rows.new_empty(len(self._missing), rows.shape[1], device=slots.device)
        self._kept[slots], self._missing[slots] = rows.to(slots.device), False

    def complete(self) -> None:
        """Run a frozen encoder over the pictures that it has not seen. All processes take part."""
        if len(slots := self._missing.nonzero()[:, 0]):
            encode = self.encoder.features
            self.remember(slots, *self.backbone_pass("features", lambda x: (encode(x),), slots))

    @torch.no_grad()
    def backbone_pass(
        self, name: str, encode: Callable[[Tensor], tuple[Tensor, ...]], slots: Tensor
    ) -> list[Tensor]:
        """`encode` of these pictures, on the CPU. Each is encoded by one process, and only once."""
        run, step = self.run, rows_at_once(self.encoder.eval().footprint, self.store.device)

        def of_share(share: Tensor) -> list[list[Tensor]]:
            pieces = self.store.pictures(share).split(step) if len(share) else ()
            return [[result.cpu() for result in encode(piece)] for piece in pieces]

        results: list[Rows] = []
        blocks = slots.split(_PICTURES_BETWEEN_SAVES)
        for index, block in enumerate(tqdm(blocks, "backbone", disable=not run.progress)):
            if (found := run.from_leader(partial(run.load, f"{name}-{index}"))) is None:
                pieces = chain.from_iterable(run.shares(of_share, block))
                found = [torch.cat(result) for result in zip(*pieces, strict=True)]
                run.save(f"{name}-{index}", found)
            results = results or [Rows(len(slots)) for _ in found]
            for rows, piece in zip(results, found, strict=True):
                rows.add(piece)
        return [rows.tensor for rows in results]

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

    def _follow_training(self) -> None:
        # Sums, since a fused optimiser leaves no other trace on the weights.
        sums = torch.stack([x.float().sum() for x in self.encoder.state_dict().values()]).cpu()
        if torch.equal(sums, self._sums):
            return
        began = time.monotonic()
        self._kept = self._encode(torch.arange(self.store.n_pictures, device=self.store.device))
        if self.run.deadline and not len(self._sums):
            self.run.deadline -= _LATER_PASSES * (time.monotonic() - began)
        self._sums = sums

    @torch.no_grad()
    def _encode(self, slots: Tensor) -> Tensor:
        encoder = self.encoder.eval()
        return in_chunks(
            lambda s: encoder.features(self.store.pictures(s)), encoder.footprint, slots
        )
