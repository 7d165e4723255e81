"""Finding an item again from another view."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.model import MultiViewDisentangler
from mvdzoo.pieces import rows_at_once


def search(
    model: MultiViewDisentangler, queries: Any, gallery: Any, top: int = 5
) -> tuple[Tensor, Tensor]:
    """Cosine similarities and gallery indices, each [queries, top], best first."""
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}.")
    codes = map(model.encode_consistent, (queries, gallery))
    wanted, known = (F.normalize(code, out=code) for code in codes)
    blocks = wanted.split(rows_at_once(len(known), known.device))
    found = [(block @ known.T).topk(min(top, len(known))) for block in blocks]
    return torch.cat([best.values for best in found]), torch.cat([best.indices for best in found])
