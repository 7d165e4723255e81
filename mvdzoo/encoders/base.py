"""What every encoder offers."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.data.batch import Batch
from mvdzoo.views.pixels import to_floats, with_channels


class Encoder(nn.Module):
    """Maps every view into one space of features, in which an item's views are averaged."""

    dim: int
    footprint: int  # numbers that one value takes at the widest layer
    chunks_per_batch = 1  # more for a network so quick that preparing a batch is a cost beside it
    colour_dim = 0  # trailing features that identify an item, but must not decide its cluster

    def encode(self, batch: Batch) -> Batch:
        """float32 features of prepared values, by the quickest route."""
        raise NotImplementedError

    def trace(self, view: str, values: Tensor) -> Tensor:
        """Features of one view's float values, with gradients."""
        raise NotImplementedError

    def semantic(self, features: Tensor) -> Tensor:
        """The features that may decide a cluster, at unit length."""
        return F.normalize(features[..., : self.dim - self.colour_dim], dim=-1)

    def familiarity(self, features: Tensor) -> Tensor:
        """Of each value, as far as the encoder alone can tell. NaN if it cannot."""
        return features.new_full((len(features),), torch.nan)

    def prepare_training(self) -> None:
        """Set up a newly built encoder for its first training."""

    def finish_training(self) -> None:
        """Return to the layers that a checkpoint holds, keeping the function that was learnt."""

    def own_layers(self) -> nn.Module:
        """The part whose weights belong in the checkpoint."""
        return self


class PictureEncoder(Encoder):
    """One network for all picture views. `forward` takes float pictures in 0..1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def encode(self, batch: Batch) -> Batch:
        pictures = torch.cat([with_channels(x, self.channels) for x in batch.values.values()])
        features = self.features(pictures).split_with_sizes([len(x) for x in batch.values.values()])
        return Batch(dict(zip(batch.values, features, strict=True)), batch.present)

    def trace(self, view: str, values: Tensor) -> Tensor:
        return cast(Tensor, self(with_channels(values, self.channels)))

    def features(self, pictures: Tensor) -> Tensor:
        """Of uint8 pictures."""
        if not len(pictures):
            return torch.empty(0, self.dim, device=pictures.device)
        dtype = next(self.parameters()).dtype
        return in_chunks(
            lambda x: self.infer(to_floats(x).to(dtype)).float(), self.footprint, pictures
        )

    def infer(self, pictures: Tensor) -> Tensor:
        """`forward`, by the quickest route. It need not be traceable."""
        return cast(Tensor, self(pictures))
