"""Batches and matrices in memory, and tables among them."""

import os
from collections.abc import Mapping
from typing import Any

from mvdzoo.config import ModelConfig
from mvdzoo.data.dataset import SINGLE_VIEW, MultiViewDataset, Naming, common_length
from mvdzoo.data.readers.joining import Piece, join
from mvdzoo.data.readers.tables import NO_OPTIONS, TableOptions, is_table, view_name
from mvdzoo.views.column import TypedColumn, holds_vectors
from mvdzoo.views.picture import picture_column
from mvdzoo.views.text import Text
from mvdzoo.views.vector import Vectors, is_sparse

_MOST_LISTED_VIEWS = 32  # a longer list of 2-D arrays is one of grey pictures


def read_memory(source: Any, options: TableOptions) -> MultiViewDataset:
    if _has_vectors(source):
        return read_vectors(source, options=options)
    given, naming = by_view(source)
    views: dict[str, Any] = {name: picture_column(batch) for name, batch in given.items()}
    ids = [str(row) for row in range(common_length(views))]
    return MultiViewDataset(ids, views, naming=naming, id_source="rows")


def by_view(batches: Any) -> tuple[dict[str, Any], Naming]:
    """Batches in memory: a mapping, a list of 4-D batches in view order, or one bare batch."""
    if isinstance(batches, Mapping):
        return dict(batches), "named"
    if isinstance(batches, list | tuple) and batches and all(map(_is_batch, batches)):
        return {f"view{i}": batch for i, batch in enumerate(batches)}, "ordered"
    return {"text" if isinstance(batches, Text) else SINGLE_VIEW: batches}, "single"


def read_vectors(
    source: Any, config: ModelConfig | None = None, options: TableOptions = NO_OPTIONS
) -> MultiViewDataset:
    """Views of which some are feature vectors. A model's `config` says what each one is."""
    given, naming = _vectors_by_view(source, config)
    pieces = {
        name: view if is_table(view) else Piece(name, {name: _column(view, name, config)})
        for name, view in given.items()
    }
    if not any(map(is_table, given.values())):
        return join(list(pieces.values()), naming)
    from mvdzoo.data.readers.tables.sources import read_among_arrays

    return read_among_arrays(pieces, naming, options, check=config is None)


def _has_vectors(source: Any) -> bool:
    if isinstance(source, Mapping):
        return any(is_table(view) or _is_matrix(view) for view in source.values())
    views = source if isinstance(source, list | tuple) else [source]
    if len(views) > _MOST_LISTED_VIEWS:
        return False
    if any(is_table(view) or is_sparse(view) or holds_vectors(view) for view in views):
        return True
    arrays = [view for view in views if hasattr(view, "dtype") and view.ndim == 2]
    if not arrays or len(arrays) < len(views):
        return bool(arrays) and any(
            isinstance(v, Text) or getattr(v, "ndim", 0) == 4 for v in views
        )
    heights, widths = map(set, zip(*(array.shape for array in arrays), strict=True))
    # Pictures of several sizes differ in both sides, where views have a row for each item.
    return (len(heights) == 1 < len(widths)) or not all(map(_is_like_a_picture, arrays))


def _vectors_by_view(source: Any, config: ModelConfig | None) -> tuple[dict[str, Any], Naming]:
    if isinstance(source, Mapping):
        return {str(name): view for name, view in source.items() if view is not None}, "named"
    if not isinstance(source, list | tuple) or not all(map(_is_listed_view, source)):
        return {config.view_names[0] if config else "features": source}, "single"
    if source and all(isinstance(path, str | os.PathLike) for path in source):
        files = {view_name(path): path for path in source}
        if len(files) < len(source):
            raise ValueError("Two of the files have one name. Pass them as {'view': path}.")
        return files, "named"
    names = config.view_names if config else [f"view{index}" for index in range(len(source))]
    if len(names) != len(source):
        raise ValueError(
            f"Got {len(source)} unnamed views, and this model's views are {names}. "
            "Name them, as {'view': matrix}, or put None for one that is missing."
        )
    given = {name: view for name, view in zip(names, source, strict=True) if view is not None}
    return given, "named" if config else "ordered"


def _column(view: Any, name: str, config: ModelConfig | None) -> Any:
    if config is not None:
        return config.view(config.own_name(name)).column(view)
    if isinstance(view, TypedColumn):
        return view
    return Vectors.of(view, name) if _is_matrix(view) else picture_column(view)


def _is_batch(entry: Any) -> bool:
    return isinstance(entry, list | tuple | Text) or getattr(entry, "ndim", 0) == 4


def _is_listed_view(entry: Any) -> bool:
    """As against one item's vector or picture."""
    if isinstance(entry, TypedColumn):
        return True
    if isinstance(entry, list | tuple):
        return not any(isinstance(value, int | float) for value in entry[:1])
    return entry is None or getattr(entry, "ndim", 0) >= 2 or is_table(entry)


def _is_matrix(view: Any) -> bool:
    if isinstance(view, list | tuple):
        row = next((row for row in view if row is not None), None)
        is_row = isinstance(row, list | tuple) and any(isinstance(v, int | float) for v in row[:1])
        return is_row or getattr(row, "ndim", 0) == 1
    return holds_vectors(view) or getattr(view, "ndim", 0) == 2


def _is_like_a_picture(array: Any) -> bool:
    height, width = array.shape
    is_whole = str(array.dtype).removeprefix("torch.") in ("uint8", "uint16", "bool")
    return bool(height == width or (is_whole and max(height, width) <= 2 * min(height, width)))
