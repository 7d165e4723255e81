"""From SigLIP's vectors of text to codes that can be compared with a photo model's."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.projection import Projection
from mvdzoo.views.text import DIM

# The exact inverse blows up a few directions that all texts share, and then all look alike.
_RIDGE = 0.02
_BESIDE_PICTURES = 0.2  # the text's length in an item's code: more would harm search by photo


class TextProjection(nn.Module):
    """Text fills the meaning part alone, until a fit on captions adds a map to the whole code."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.captions = nn.Linear(DIM, config.encoder.dim) if config.captions else None
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, vectors: Tensor, emphasis: Tensor, projection: Projection) -> Tensor:
        """Unit codes. Pictures were multiplied by the emphasis, so text is divided by it."""
        meaning = vectors @ _inverse(emphasis, emphasis._version)
        rows = F.pad(meaning, (0, projection.parts.dim - DIM, 1, 0))
        projected = projection.transform(rows)  # less a zero row: the pictures' centre is not ours
        codes = F.normalize(projected[1:] - projected[:1])
        return codes if self.captions is None else F.normalize(codes + self.captions(vectors))


def with_text(codes: Tensor, has_pictures: Tensor, text: Batch) -> Tensor:
    """Items' codes, from those of their pictures and of their texts."""
    words = F.normalize(text.mean())
    both = codes + _BESIDE_PICTURES * codes.norm(dim=1, keepdim=True) * words
    return both.where(has_pictures[:, None], words)


@lru_cache(maxsize=2)
def _inverse(emphasis: Tensor, version: int) -> Tensor:
    matrix = emphasis.detach().float()
    ridge = _RIDGE * torch.eye(DIM, device=matrix.device)
    return torch.linalg.solve(matrix @ matrix.T + ridge, matrix)  # type: ignore[no-any-return]
