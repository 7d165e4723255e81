"""What VAEs and linear decoders alike offer."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch

if TYPE_CHECKING:
    from mvdzoo.inference import Inference


class ViewDecoder(nn.Module):
    shape: tuple[int, ...]  # of one generated value

    def target(self, values: Tensor) -> Tensor:
        """Prepared values in the form in which they are generated."""
        raise NotImplementedError


class Decoders(nn.Module):
    """Stage 2: what each view alone has, given the item's cluster."""

    vaes: nn.ModuleList  # a `ViewDecoder` for each view, or one for all poses

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.vae is not None
        self.config, self.dim = config, config.vae.dim + config.vae.pose  # of a specific code

    def vae(self, view: str) -> ViewDecoder:
        return cast(ViewDecoder, self.vaes[self.config.vae_index(view)])

    def latents(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        """Of prepared values and their features. `specific` makes them codes."""
        raise NotImplementedError

    def trace(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        """The specific codes of float values, with gradients."""
        raise NotImplementedError

    def axes(self) -> Tensor:
        """[d, dim]: codes that lie one standard deviation from the mean, each in its own way."""
        return torch.eye(self.dim)

    def variance_shares(self) -> dict[str, dict[str, float]]:
        raise ValueError("Shares of variance need a model that was fitted on feature vectors.")

    def specific(self, view: str, latents: Tensor, clusters: Tensor) -> Tensor:
        return latents

    def generate(
        self, clusters: Tensor, codes: Batch | None, seed: int | None
    ) -> dict[str, Tensor]:
        """Every view. Codes are random if not given; one that an item lacks is predicted."""
        raise NotImplementedError

    def complete(self, items: "Inference", views: Sequence[str]) -> Iterator[dict[str, Tensor]]:
        """`views`, batch by batch: an item's own value, else one derived, else one generated."""
        raise NotImplementedError
