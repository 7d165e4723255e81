"""A data set's codes as a file for other tools: `.npz`, or Parquet."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.extras import require_extra
from mvdzoo.files import atomic_path
from mvdzoo.gallery.processes import Processes, piece_of, without_unreadable
from mvdzoo.groups.assignment import warn_of_unfamiliar
from mvdzoo.inference import Inference
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.outputs import write_arrays

Arrays = dict[str, NDArray[Any]]
_PIECE = 512  # items for each process: their decoded pictures take 77 MB a view


def write_codes(processes: Processes, data: MultiViewDataset, out: Path, skip: bool) -> None:
    pieces = _pieces(processes, data, skip)
    if out.suffix.lower() == ".parquet":
        _write_parquet(out, pieces)
    else:
        every = list(pieces)
        write_arrays(out, {k: np.concatenate([x.pop(k) for x in every]) for k in list(every[0])})


def _pieces(processes: Processes, data: MultiViewDataset, skip: bool) -> Iterator[Arrays]:
    inputs, step = Inputs(data, processes.model.config), _PIECE * processes.count
    familiarity = []
    with tqdm(desc="encoding", total=len(data), unit=" items", delay=1) as bar:
        for start in range(0, len(data) or 1, step):
            rows = range(len(data))[start : start + step]
            pieces = [piece_of(inputs, share) for share in processes.shares(rows)]
            for arrays in processes.map(partial(_encode, skip), pieces):
                familiarity.append(arrays.pop("familiarity"))
                yield arrays | {"ids": np.array([data.ids[row] for row in arrays["ids"]], str)}
            bar.update(len(rows))
    warn_of_unfamiliar(torch.from_numpy(np.concatenate(familiarity)))


def _encode(skip: bool, model: MultiViewDisentangler, piece: MultiViewDataset) -> Arrays:
    piece = without_unreadable(piece, model.config) if skip else piece
    encoding = Inference(model, piece).encode(specific=True, familiarity=True)
    codes = {"consistent": encoding.consistent, "familiarity": encoding.familiarity}
    codes |= {f"specific_{view}": code for view, code in encoding.specific.items()}
    return {"ids": np.array(piece.ids, int)} | {k: x.cpu().numpy() for k, x in codes.items()}


def _write_parquet(out: Path, pieces: Iterator[Arrays]) -> None:
    """A row group for each piece, so that memory stays flat."""
    require_extra("parquet")
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def table(arrays: Arrays) -> Any:
        ids = pa.array(arrays.pop("ids").tolist(), pa.string())
        lists = pa.FixedSizeListArray.from_arrays
        return pa.table({"id": ids} | {k: lists(x.ravel(), x.shape[1]) for k, x in arrays.items()})

    first = table(next(pieces))
    with atomic_path(out) as scratch, ParquetWriter(scratch, first.schema) as writer:
        for part in chain([first], map(table, pieces)):
            writer.write_table(part)
