"""The training pictures, prepared once."""

import hashlib
import math
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mvdzoo.chunks import in_chunks
from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.views.pixels import with_channels


class PictureStore:
    """Pictures in a memory-mapped scratch file, so that they need not fit in memory.

    `slots[item, view]` is a picture's row, wherever it is `present`.
    """

    def __init__(
        self, inputs: Inputs, device: torch.device, scratch: Path | None, progress: bool
    ) -> None:
        config, self.view_names, self.device = inputs.config, inputs.view_names, device
        digest, self.n_pictures, slots, present = hashlib.sha256(), 0, [], []
        with tempfile.TemporaryFile(dir=scratch) as file:
            for batch in inputs.batches(torch.device("cpu"), 0, "reading" if progress else None):
                pictures = batch.map(lambda _, x: with_channels(x, config.channels)).stacked()
                rows = batch.present.T.flatten().cumsum(0) + (self.n_pictures - 1)
                slots.append(rows.view(-1, len(batch)).T)
                present.append(batch.present)
                self.n_pictures += len(pictures)
                file.write(raw := pictures.permute(0, 2, 3, 1).numpy().tobytes())
                digest.update(raw + batch.present.numpy().tobytes())
            file.flush()
            shape = (self.n_pictures, config.size, config.size, config.channels)
            self._pictures = torch.from_numpy(np.memmap(file, np.uint8, "r+", shape=shape))
        self.sha256 = digest.hexdigest()
        self.slots, self.present = torch.cat(slots).to(device), torch.cat(present).to(device)
        self.items = torch.arange(len(inputs), device=device)
        if device.type == "cuda" and self._pictures.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._pictures = self._pictures.to(device)

    def __len__(self) -> int:
        return len(self.items)

    def pictures(self, slots: Tensor) -> Tensor:
        """uint8 N×C×H×W, channels last."""
        rows = self._pictures.index_select(0, slots.to(self._pictures.device))
        return rows.to(self.device).permute(0, 3, 1, 2)

    def batch(self, items: Tensor, of_slots: Callable[[Tensor], Tensor]) -> Batch:
        """`of_slots` for every picture of these items."""
        present = self.present[items]
        return Batch.from_stacked(
            self.view_names, of_slots(self.slots[items].T[present.T]), present
        )

    def random_views(self, items: Tensor) -> Tensor:
        """One picture of each item, from any view that it has."""
        present = self.present[items]
        views = ((torch.rand(present.shape, device=self.device) + 1) * present).argmax(1)
        return self.pictures(self.slots[items, views])

    def map_items(
        self, function: Callable[[Tensor], Tensor], items: Tensor | None = None
    ) -> Tensor:
        """`function` of all items, or of these, in groups whose pictures fit easily in memory."""
        width = math.prod(self._pictures.shape) / len(self)
        return in_chunks(function, width, self.items if items is None else items)
