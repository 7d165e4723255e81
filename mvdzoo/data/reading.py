"""`read_dataset`: whatever the user has, as one `MultiViewDataset`."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, as_labels, examples
from mvdzoo.data.readers.array_files import read_array_file
from mvdzoo.data.readers.folders import list_folder, read_folder
from mvdzoo.data.readers.memory import by_view, read_memory, read_vectors
from mvdzoo.data.readers.tables import NO_OPTIONS, SUFFIXES, TableOptions, is_table
from mvdzoo.data.readers.torch_datasets import is_dataset, read_torch_dataset
from mvdzoo.views.picture_files import is_picture_name

__all__ = ["by_view", "is_source", "read_dataset", "read_vectors"]

logger = logging.getLogger("mvdzoo")
Names = str | Iterable[str]
_PLOTS = re.compile(r"(figures?|figs|plots?|qc|results?|outputs?|reports?)/", re.I)
_MOST_PLOTS = 20  # outside such folders. Beside more pictures, tables only describe them


def read_dataset(
    source: Any,
    *,
    pattern: str | None = None,
    text: Names = (),
    labels: Iterable[Any] | None = None,
    skip_unreadable: bool = False,
    id_column: Names = (),
    label_column: Names = (),
    ignore: Names = (),
    id_pattern: str | None = None,
    transpose: bool | Names | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> MultiViewDataset:
    """Read a folder, a table, a `.npz` or `.mat` file, batches in memory or a Dataset.

    Args:
        pattern: How a folder's paths name things, such as `"{label}/{item}_{view}"`.
            Without it the layout is detected.
        text: The columns of a table that are text views.
        labels: One per item. They serve evaluation only.
        skip_unreadable: Check every file now, and treat a corrupt one as a missing view.
            Otherwise it stops the run that meets it.
        id_column: The column of ids, under each name that the tables give it.
        label_column: The column of labels.
        ignore: Columns, or a folder's tables, that are no part of any view.
        id_pattern: A regular expression for the part of an id by which tables are joined.
        transpose: Whether feature tables have their items in columns, or those that do.
        header: Whether text tables have a row of column names.
        decimal: Their decimal mark, "." or ",".
    """
    turned = transpose if transpose is None or isinstance(transpose, bool) else _names(transpose)
    options = TableOptions(
        _names(text),
        _names(id_column),
        _names(label_column),
        _names(ignore),
        id_pattern,
        turned,
        header,
        decimal,
    )
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if pattern is not None and not (path and path.is_dir()):
        raise ValueError(f"A pattern applies only to a folder, and {source!s:.80} is not one.")
    if isinstance(source, MultiViewDataset):
        dataset = _unused(options, source)
    elif path:
        dataset = (
            _read_folder(path, pattern, options) if path.is_dir() else _read_file(path, options)
        )
        dataset = replace(dataset, source=path)
    elif is_table(source):
        from mvdzoo.data.readers.tables.sources import read_table

        dataset = read_table(source, options)
    elif is_dataset(source):
        dataset = _unused(options, read_torch_dataset(source))
    else:
        dataset = read_memory(source, options)
    if labels is not None:
        dataset = replace(dataset, labels=as_labels(labels))
    if skip_unreadable:
        dataset = dataset.without_unreadable()
    for note in dataset.notes if dataset is not source else ():
        logger.warning(note)
    return dataset


def is_source(x: Any) -> bool:
    """Whether `x` is something to read, rather than batches in memory."""
    return isinstance(x, str | os.PathLike | MultiViewDataset) or is_table(x) or is_dataset(x)


def _read_folder(root: Path, pattern: str | None, options: TableOptions) -> MultiViewDataset:
    pictures, others = list_folder(root)
    tables = [name for name in others if "/" not in name and is_table(name) and pattern is None]
    if tables and (photos := sum(not _PLOTS.match(name) for name in pictures)) <= _MOST_PLOTS:
        from mvdzoo.data.readers.tables.sources import read_table_folder

        if dataset := read_table_folder(root, tables, options, photos, len(pictures) - photos):
            rest = [name for name in others + pictures if root / name not in dataset.tables]
            note = f"Left out {len(rest)} other file(s): {examples(rest)}"
            note += ". The pattern '**' reads the pictures instead." * bool(pictures)
            return replace(dataset, notes=(*dataset.notes, note)) if rest else dataset
    return _unused(options, read_folder(root, pictures, others, pattern))


def _read_file(path: Path, options: TableOptions) -> MultiViewDataset:
    if not os.path.exists(path):
        hint = "" if path.suffix or path.parent.name else ' To give words, pass mvdzoo.Text("…").'
        raise FileNotFoundError(f"There is no file or folder {path}.{hint}")
    if is_table(path):
        from mvdzoo.data.readers.tables.sources import read_table

        return read_table(path, options)
    if path.suffix.lower() in (".npz", ".mat"):
        return _unused(options, read_array_file(path))
    if is_picture_name(path):
        return MultiViewDataset(
            [path.name], {SINGLE_VIEW: [path]}, naming="single", id_source="files"
        )
    kinds = " ".join((*SUFFIXES, ".npz", ".mat"))
    raise ValueError(f"Cannot read {path}. Give a folder, a picture, or one of these: {kinds}")


def _unused(options: TableOptions, dataset: MultiViewDataset) -> MultiViewDataset:
    """A note and not an error, since a command gives the same options to each of its inputs."""
    if options == NO_OPTIONS:
        return dataset
    given = [name for name, value in vars(options).items() if value not in (None, ())]
    return replace(dataset, notes=(*dataset.notes, f"No table was read, for {examples(given)}."))


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
