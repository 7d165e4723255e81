"""A pass over the items that keeps what names, hints and descriptions read beside the codes."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.data.batch import Batch
from mvdzoo.inference import Encoding, Inference

_CODE_BESIDE_OWN = 0.5  # the code leans to the model's clusters, and the user's classes may differ


class Survey(Inference):
    """Results are on the CPU."""

    _kept: Mapping[str, list[Batch]] = {}  # by part, once the items have passed

    def __iter__(self) -> Iterator[tuple[Batch, Batch]]:
        parts = self.network.encoder.parts
        self._kept = {p: [] for p in ("meaning", "own") if p in parts}
        for batch, features in super().__iter__():
            for part, kept in self._kept.items():
                span = parts.span(part)
                values = {
                    view: x[:, span].to("cpu", copy=True) for view, x in features.values.items()
                }
                kept.append(Batch(values, features.present.cpu()))
            yield batch, features

    @cached_property
    @torch.no_grad()
    def meanings(self) -> Batch | None:
        """SigLIP's own vectors of the pictures, if the model has them."""
        if "meaning" not in self.network.encoder.parts:
            return None
        if not self._kept:
            deque(self, 0)
        from mvdzoo.encoders.text import picture_vectors

        emphasis = cast(Tensor, self.network.encoder.emphasis).cpu()
        return Batch.join(self._kept["meaning"]).map(lambda _, x: picture_vectors(x, emphasis))

    def points(self, encoding: Encoding) -> Tensor:
        """The grouping points, and each feature-vector view's own components beside them."""
        points = encoding.grouping_points().cpu()
        if "own" not in self._kept:
            return points
        own, config = Batch.join(self._kept["own"]), self.network.config
        weights = dict(zip(config.view_names, (k.weight for k in config.kernels), strict=True))
        own = own.map(lambda view, rows: F.normalize(rows - rows.mean(0)) * bool(weights[view]))
        joined = F.normalize(torch.cat([own.spread(view, 0) for view in own.values], 1))
        return torch.cat([joined, _CODE_BESIDE_OWN * F.normalize(points - points.mean(0))], 1)
