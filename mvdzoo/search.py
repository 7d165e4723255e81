"""One search among items that are not kept. A `Gallery` keeps them."""

from typing import Any

import torch
from torch import Tensor

from mvdzoo.data.inputs import Inputs
from mvdzoo.gallery import Gallery
from mvdzoo.model import MultiViewDisentangler


def search(
    model: MultiViewDisentangler, queries: Any, gallery: Any, top: int = 5
) -> tuple[Tensor, Tensor]:
    """Cosine similarities and gallery indices, each [queries, top], best first."""
    known, items = Gallery(model), Inputs(gallery, model.config)
    known.add(items, range(len(items)))
    similarities, ids = known.search(queries, top)
    rows = torch.tensor([list(map(int, row)) for row in ids], dtype=torch.long)
    return similarities, rows.view(similarities.shape).to(similarities.device)
