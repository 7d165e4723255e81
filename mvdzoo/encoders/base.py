"""What every encoder offers."""

from typing import cast

import torch
from torch import Tensor, nn
from typing_extensions import Self

from mvdzoo.chunks import in_chunks
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.base import Decoders
from mvdzoo.decoders.pictures import PictureDecoders
from mvdzoo.encoders.parts import Parts
from mvdzoo.encoders.projection import LinearProjection, Projection
from mvdzoo.views.pixels import to_floats, with_channels


class Encoder(nn.Module):
    """Maps every view into one space of features, in which an item's views are averaged."""

    parts: Parts  # of the features
    footprint: int  # numbers that one value takes at the widest layer
    chunks_per_batch = 1  # more for a network so quick that preparing a batch is a cost beside it
    specific_dim = 0  # of the specific code that it gives without decoders

    @property
    def dim(self) -> int:
        """How many of the features, from the first, a cluster head reads."""
        return self.parts.dim

    def encode(self, batch: Batch) -> Batch:
        """float32 features of prepared values, by the quickest route."""
        raise NotImplementedError

    def trace(self, view: str, values: Tensor) -> Tensor:
        """Features of one view's float values, with gradients."""
        raise NotImplementedError

    def build_projection(self, config: ModelConfig) -> Projection:
        return LinearProjection(self.dim, config.encoder.dim)

    def build_decoders(self, config: ModelConfig) -> Decoders:
        raise NotImplementedError

    def semantic(self, features: Tensor) -> Tensor:
        """The features that may decide a cluster, at unit length."""
        return self.parts.weighed(features, "clusters")

    def familiarity(self, features: Batch) -> Tensor:
        """Of each item, as far as the encoder alone can tell. NaN if it cannot."""
        return torch.full((len(features),), torch.nan, device=features.present.device)

    def specific(self, batch: Batch, features: Batch) -> Batch:
        return Batch({}, batch.present[:, :0])

    def require_text(self) -> None:
        """Text under any name fills the meaning part, so there must be one."""
        if "meaning" not in self.parts:
            raise ValueError(
                "This model does not read text. 'photos' does, and so does a model that is "
                "fitted on it, or on text."
            )

    def prepare_training(self) -> None:
        """Set up a newly built encoder for its first training."""

    def finish_training(self) -> None:
        """Return to the layers that a checkpoint holds, keeping the function that was learnt."""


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

    def build_decoders(self, config: ModelConfig) -> Decoders:
        return PictureDecoders(config, self.parts.span("pose"))

    def features(self, pictures: Tensor) -> Tensor:
        """Of uint8 pictures."""
        if not len(pictures):
            return torch.empty(0, self.parts.dim, device=pictures.device)
        pictures, dtype = with_channels(pictures, self.channels), next(self.parameters()).dtype
        return in_chunks(
            lambda x: self.infer(to_floats(x).to(dtype)).float(), self.footprint, pictures
        )

    def infer(self, pictures: Tensor) -> Tensor:
        """`forward`, by the quickest route. It need not be traceable."""
        return cast(Tensor, self(pictures))


class FrozenEncoder(PictureEncoder):
    """Pretrained layers. `requires_grad_()` lets a user's own loop train them."""

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # their norms' statistics are not this data's to move
