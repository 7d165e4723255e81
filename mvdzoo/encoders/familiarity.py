"""What the training data looked like, and how near an item is to that."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mvdzoo.chunks import in_chunks
from mvdzoo.config import FamiliarityConfig
from mvdzoo.data.batch import Batch


class Familiarity(nn.Module):
    """A value is odd if it is far from every prototype, in a way that styles do not explain."""

    def __init__(self, config: FamiliarityConfig, dim: int, n_views: int) -> None:
        super().__init__()
        self.prototypes = nn.Buffer(torch.zeros(config.prototypes, dim))
        # Orthonormal directions in which the training values differ most from their prototypes.
        self.styles = nn.Buffer(torch.zeros(config.styles, dim))
        self.usual = nn.Buffer(torch.zeros(n_views))  # each view's oddness, on unseen items
        self.limit, self.softness = nn.Buffer(torch.zeros(())), nn.Buffer(torch.ones(()))

    def residuals(self, points: Tensor) -> Tensor:
        """From each point's nearest prototype to the point."""
        halves = self.prototypes.square().sum(1) / -2
        return points - self.prototypes[torch.addmm(halves, points, self.prototypes.T).argmax(1)]

    def oddness(self, points: Tensor) -> Tensor:
        """[N, 1]: the log of the squared distance that is left."""

        def measure(piece: Tensor) -> Tensor:
            residuals = self.residuals(piece)
            left = residuals.square().sum(1) - (residuals @ self.styles.T).square().sum(1)
            return left.clamp_min(1e-6).log()[:, None]

        return in_chunks(measure, points.shape[1] + len(self.prototypes), points)

    def excess(self, points: Batch, index_of: Callable[[str], int]) -> Tensor:
        """How much odder than usual each item's views are."""
        return points.map(lambda v, x: self.oddness(x) - self.usual[index_of(v)]).mean()[:, 0]

    def forward(self, points: Batch, index_of: Callable[[str], int]) -> Tensor:
        return ((self.limit - self.excess(points, index_of)) / self.softness).sigmoid()
