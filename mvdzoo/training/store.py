"""The training pictures, as the networks take them."""

import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.chunks import in_chunks, rows_at_once
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import take
from mvdzoo.data.inputs import Inputs
from mvdzoo.training.run import Run
from mvdzoo.views.pixels import with_channels

_CPU = torch.device("cpu")


class PictureStore:
    """Reads pictures when they are asked for, or from a scratch file once they are spooled.

    `slots[item, view]` is a picture's number, wherever it is `present`.
    """

    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        self.inputs, self.view_names, self.device = inputs, inputs.view_names, device
        config, columns = inputs.config, inputs.columns
        self._sources = [v if v in columns else str(config.view(v).source) for v in self.view_names]
        present = torch.from_numpy(np.stack([inputs.present(v) for v in self._sources], 1))
        if not (has_any := present.any(1)).all():
            index = int(has_any.byte().argmin())
            item = repr(inputs.ids[index]) if inputs.ids else index
            raise ValueError(f"Item {item} has no view at all. Give it one, or leave it out.")
        self._places, self.n_pictures = present.nonzero(), int(present.sum())
        self._shape = (config.size, config.size, config.channels)
        self._spooled: Tensor | None = None
        self.slots = (present.flatten().cumsum(0) - 1).view_as(present).to(device)
        self.present, self.items = present.to(device), torch.arange(len(inputs), device=device)

    def __len__(self) -> int:
        return len(self.items)

    def spool(self, run: Run, folder: Path | None) -> None:
        """For stages that pass over the pictures many times. They need not fit in memory."""
        with tempfile.TemporaryFile(dir=folder) as file:
            bar = tqdm(total=self.n_pictures, desc="reading", delay=1, disable=not run.progress)
            with bar:
                for block in self._blocks(run.world_size):
                    file.writelines(
                        run.shares(lambda slots: self._read(slots).numpy().tobytes(), block)
                    )
                    bar.update(len(block))
            file.flush()
            pictures = np.memmap(file, np.uint8, "r+", shape=(self.n_pictures, *self._shape))
        self._spooled = torch.from_numpy(pictures)
        device = self.device
        if device.type == "cuda" and pictures.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self._spooled = self._spooled.to(device)

    def sha256(self) -> str:
        """By which a resumed run knows its pictures. No file is decoded for this alone."""
        digest = hashlib.sha256(self.present.cpu().numpy().tobytes())
        columns = self.inputs.columns.values()
        listed = all(isinstance(column, list) for column in columns)
        entries = [x for column in columns for x in column if x is not None] if listed else [None]
        if self._spooled is None and all(isinstance(x, str | os.PathLike) for x in entries):
            for path in entries:
                digest.update(Path(str(path)).expanduser().read_bytes())
        else:
            for block in self._blocks():
                digest.update(self.pictures(block).permute(0, 2, 3, 1).cpu().numpy().tobytes())
        return digest.hexdigest()

    def pictures(self, slots: Tensor) -> Tensor:
        """uint8 N×C×H×W, channels last."""
        if self._spooled is None:
            rows = self._read(slots.cpu())
        else:
            rows = self._spooled.index_select(0, slots.to(self._spooled.device))
        return rows.to(self.device).permute(0, 3, 1, 2)

    def _blocks(self, processes: int = 1) -> Iterator[Tensor]:
        size = processes * rows_at_once(math.prod(self._shape), _CPU)
        yield from torch.arange(self.n_pictures).split(size)

    def _read(self, slots: Tensor) -> Tensor:
        config, (items, views) = self.inputs.config, self._places[slots].T
        pictures = torch.empty(len(slots), *self._shape, dtype=torch.uint8)
        for index in views.unique().tolist():
            name, source, rows = self.view_names[index], self._sources[index], views == index
            entries = take(self.inputs.columns[source], items[rows].tolist())
            values = config.view(source).prepare(entries, _CPU)
            values = values if name == source else config.view(name).derive(values)
            pictures[rows] = with_channels(values, config.channels).permute(0, 2, 3, 1)
        return pictures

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
        width = math.prod(self._shape) * self.n_pictures / len(self)
        return in_chunks(function, width, self.items if items is None else items)
