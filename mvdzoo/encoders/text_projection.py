"""From SigLIP's vectors of text to codes that can be compared with a photo model's."""

from functools import lru_cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.projection import Projection
from mvdzoo.views.text import DIM

# The exact inverse blows up a few directions that all texts share, and then all look alike.
_RIDGE = 0.02
_LEAST_VARIANCE = 0.01  # a centre of unit features is shorter than 1, unless a user trained it
_BESIDE_PICTURES = 0.2  # the text's length in an item's code: more would harm search by photo


class TextProjection(nn.Module):
    """Text fills the meaning part alone, until a fit on captions adds a map to the whole code."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.captions: nn.Linear | None = None
        if config.captions:
            self.captions = nn.Linear(DIM, config.encoder.dim)
            self.scale = nn.Buffer(torch.zeros(2))

    def forward(self, vectors: Tensor, emphasis: Tensor, projection: Projection) -> Tensor:
        """Unit codes."""
        rows = F.pad(_meaning(vectors, emphasis), (0, projection.parts.dim - DIM, 1, 0))
        projected = projection.transform(rows)  # less a zero row: the pictures' centre is not ours
        codes = F.normalize(projected[1:] - projected[:1])
        return codes if self.captions is None else F.normalize(codes + self.captions(vectors))

    def scales(
        self, vectors: Tensor, emphasis: Tensor, projection: Projection
    ) -> tuple[float, Tensor]:
        """The gain, and each text's offset, that make its cosines like those under `photos`.

        A fitted projection takes out the pictures' centre, and with it what all of them show.
        """
        if self.captions is not None:
            return float(self.scale[0]), self.scale[1].expand(len(vectors))
        centre = -projection.bias[: projection.parts.span("colour").stop]
        gain = float((1 - centre.square().sum()).clamp_min(_LEAST_VARIANCE).sqrt())
        return gain, _meaning(vectors, emphasis) @ centre[:DIM]


def with_text(codes: Tensor, has_pictures: Tensor, text: Batch) -> Tensor:
    """Items' codes, from those of their pictures and of their texts."""
    words = F.normalize(text.mean())
    both = codes + _BESIDE_PICTURES * codes.norm(dim=1, keepdim=True) * words
    return torch.where(has_pictures[:, None], both, words)


def _meaning(vectors: Tensor, emphasis: Tensor) -> Tensor:
    """Pictures were multiplied by the emphasis, so text is divided by it."""
    return F.normalize(vectors @ _inverse(emphasis, float(emphasis.float().sum())))


@lru_cache(maxsize=2)
def _inverse(emphasis: Tensor, checksum: float) -> Tensor:
    """Solved again when the emphasis is another, or has been changed."""
    matrix = emphasis.detach().float()
    ridge = _RIDGE * torch.eye(DIM, device=matrix.device)
    return cast(Tensor, torch.linalg.solve(matrix @ matrix.T + ridge, matrix))
