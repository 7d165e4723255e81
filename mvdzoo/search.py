"""One search among items that are not kept. A `Gallery` keeps them."""

from typing import Any

import torch
from torch import Tensor

from mvdzoo.data.inputs import Inputs
from mvdzoo.gallery import Gallery
from mvdzoo.gallery.codes import Code
from mvdzoo.model import MultiViewDisentangler


def search(
    model: MultiViewDisentangler,
    queries: Any,
    gallery: Any,
    top: int = 5,
    *,
    code: Code = "consistent",
) -> tuple[Tensor, Tensor]:
    """Cosine similarities and gallery indices, each [queries, top], best first."""
    known, items = Gallery(model, code=code), Inputs(gallery, model.config)
    known.add(items, range(len(items)))
    similarities, ids = known.search(queries, top)
    width = similarities.shape[1]
    rows = [[*map(int, row), *[-1] * (width - len(row))] for row in ids]
    indices = torch.tensor(rows, dtype=torch.long, device=similarities.device)
    return similarities, indices.view(similarities.shape)
