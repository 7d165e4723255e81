"""Step 1: transformation invariance."""

import torch
from torch import Tensor
from torch.nn import functional as F


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each row must pick its partner in the other batch out of all other rows of both."""
    unit = F.normalize(torch.cat([first, second]).float())
    similarity = (unit / temperature) @ unit.T
    partners = torch.arange(len(unit), device=unit.device).roll(len(first))
    return F.cross_entropy(similarity.fill_diagonal_(-torch.inf), partners)
