"""`read_dataset`: whatever the user has, as one `MultiViewDataset`."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, common_length
from mvdzoo.data.readers.array_files import read_array_file
from mvdzoo.data.readers.feature_tables import as_labels
from mvdzoo.data.readers.folders import read_folder
from mvdzoo.data.readers.manifests import is_data_frame, read_data_frame, read_manifest
from mvdzoo.data.readers.matrices import holds_vectors, read_vectors
from mvdzoo.data.readers.torch_datasets import is_dataset, read_torch_dataset
from mvdzoo.views.picture import picture_column
from mvdzoo.views.picture_files import is_picture_name
from mvdzoo.views.text import Text

logger = logging.getLogger("mvdzoo")


def read_dataset(
    source: Any,
    *,
    pattern: str | None = None,
    text: str | Iterable[str] = (),
    labels: Iterable[Any] | None = None,
    skip_unreadable: bool = False,
) -> MultiViewDataset:
    """Read a folder, CSV or DataFrame, `.npz` or `.mat` file, batches in memory or a Dataset.

    Args:
        pattern: How a folder's paths name things, such as `"{label}/{item}_{view}"`.
            Without it the layout is detected.
        text: The columns of a table that are text views.
        labels: One per item. They serve evaluation only.
        skip_unreadable: Check every file now, and treat a corrupt one as a missing view.
            Otherwise it stops the run that meets it.
    """
    if pattern is not None and not (
        isinstance(source, str | os.PathLike) and os.path.isdir(source)
    ):
        raise ValueError(f"A pattern applies only to a folder, and {source!s:.80} is not one.")
    if isinstance(source, MultiViewDataset):
        dataset = source
    elif pattern is None and holds_vectors(source):
        dataset = read_vectors(source)
    elif isinstance(source, str | os.PathLike):
        dataset = _read_path(Path(source).expanduser(), pattern)
    elif is_data_frame(source):
        dataset = read_data_frame(source)
    elif is_dataset(source):
        dataset = read_torch_dataset(source)
    else:
        dataset = _from_batches(source)
    if text:
        dataset = _with_text(dataset, [text] if isinstance(text, str) else list(text))
    if labels is not None:
        dataset = replace(dataset, labels=as_labels(labels))
    if skip_unreadable:
        dataset = dataset.without_unreadable()
    if dataset is not source:
        for note in dataset.notes:
            logger.warning(note)
    return dataset


def _with_text(dataset: MultiViewDataset, names: list[str]) -> MultiViewDataset:
    columns = {name.casefold(): cells for name, cells in dataset.columns.items()}
    if lacking := [name for name in names if name.casefold() not in columns]:
        raise ValueError(f"There is no column {lacking[0]!r} among {list(dataset.columns)}.")
    views = dataset.views | {name.casefold(): Text(columns[name.casefold()]) for name in names}
    return replace(dataset, views=views, naming="poses" if dataset.naming == "poses" else "named")


def is_source(x: Any) -> bool:
    """Whether `x` is something to read, rather than batches in memory."""
    return isinstance(x, str | os.PathLike | MultiViewDataset) or is_data_frame(x) or is_dataset(x)


def by_view(batches: Any) -> tuple[dict[str, Any], Naming]:
    """Batches in memory: a mapping, a list of 4-D batches in view order, or one bare batch."""
    if isinstance(batches, Mapping):
        return dict(batches), "named"
    if isinstance(batches, Text):
        return {"text": batches}, "single"
    if isinstance(batches, list | tuple) and batches and all(map(_is_batch, batches)):
        return {f"view{i}": batch for i, batch in enumerate(batches)}, "ordered"
    return {SINGLE_VIEW: batches}, "single"


def _is_batch(entry: Any) -> bool:
    return isinstance(entry, list | tuple | Text) or getattr(entry, "ndim", 0) == 4


def _from_batches(batches: Any) -> MultiViewDataset:
    given, naming = by_view(batches)
    views: dict[str, Any] = {name: picture_column(batch) for name, batch in given.items()}
    return MultiViewDataset(
        [str(i) for i in range(common_length(views))], views, naming=naming, id_source="rows"
    )


def _read_path(path: Path, pattern: str | None) -> MultiViewDataset:
    if path.is_dir():
        return read_folder(path, pattern)
    if not path.exists():
        hint = "" if path.suffix or path.parent.name else ' To give words, pass mvdzoo.Text("…").'
        raise FileNotFoundError(f"There is no file or folder {path}.{hint}")
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return read_manifest(path)
    if suffix in (".npz", ".mat"):
        return read_array_file(path)
    if is_picture_name(path):
        return MultiViewDataset(
            [path.name], {SINGLE_VIEW: [path]}, naming="single", id_source="files"
        )
    raise ValueError(f"Cannot read {path}. Give a folder, a picture, or a .csv, .npz or .mat file.")
