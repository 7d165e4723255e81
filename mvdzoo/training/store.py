"""The training pictures, prepared once."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mvdzoo.data.inputs import Inputs
from mvdzoo.data.pixels import with_channels
from mvdzoo.inference import with_progress


class PictureStore:
    """Pictures in a memory-mapped scratch file, so that they need not fit in memory.

    `slots[item, view]` is a picture's row, or -1 where the view is missing.
    """

    def __init__(
        self, inputs: Inputs, device: torch.device, scratch: Path | None, progress: bool
    ) -> None:
        config = inputs.config
        self.view_names = inputs.view_names
        self.device = device
        slots = torch.full((inputs.length, len(self.view_names)), -1)
        digest, count = hashlib.sha256(), 0
        chunks = inputs.chunks(torch.device("cpu"))
        with tempfile.TemporaryFile(dir=scratch) as file:
            for chunk in with_progress(chunks, inputs.length, "reading") if progress else chunks:
                items = torch.arange(chunk.start, chunk.start + chunk.length)
                for column, view in enumerate(self.view_names):
                    pictures = with_channels(chunk.pictures[view], config.channels)
                    slots[chunk.rows_of(view, items), column] = count + torch.arange(len(pictures))
                    count += len(pictures)
                    raw = pictures.permute(0, 2, 3, 1).numpy().tobytes()
                    file.write(raw)
                    digest.update(raw)
            file.flush()
            shape = (count, config.size, config.size, config.channels)
            self._pictures = torch.from_numpy(np.memmap(file, np.uint8, "r+", shape=shape))
        digest.update(slots.numpy().tobytes())
        self.sha256 = digest.hexdigest()
        self.slots = slots.to(device)
        self.present = self.slots >= 0
        if device.type == "cuda" and self._pictures.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._pictures = self._pictures.to(device)

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def n_pictures(self) -> int:
        return len(self._pictures)

    def pictures(self, slots: Tensor) -> Tensor:
        """uint8 N×C×H×W, channels last."""
        rows = self._pictures.index_select(0, slots.to(self._pictures.device))
        return rows.to(self.device).permute(0, 3, 1, 2)

    def random_views(self, items: Tensor) -> Tensor:
        """One picture of each item, from any view that it has."""
        present = self.present[items]
        views = ((torch.rand(present.shape, device=self.device) + 1) * present).argmax(1)
        return self.pictures(self.slots[items, views])

    def item_blocks(self, items: Tensor | None = None) -> tuple[Tensor, ...]:
        """All items, or these, in groups whose pictures fit easily in memory."""
        items = torch.arange(len(self), device=self.device) if items is None else items
        item_bytes = self._pictures[0].numel() * self.slots.shape[1]
        return torch.split(items, max(1, (1 << 22) // item_bytes))
