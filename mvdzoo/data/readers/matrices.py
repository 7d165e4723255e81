"""Views that are feature vectors: matrices, DataFrames and CSV files, alone or beside pictures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from mvdzoo.config import ModelConfig
from mvdzoo.data.dataset import MultiViewDataset, Naming, common_length, examples, natural_order
from mvdzoo.data.readers.feature_tables import (
    SUFFIXES,
    FeatureTable,
    as_ids,
    is_feature_file,
    read_feature_file,
    read_feature_frame,
)
from mvdzoo.views.picture import picture_column
from mvdzoo.views.picture_files import is_picture_name
from mvdzoo.views.vector import Vectors, is_sparse

_MOST_LISTED_VIEWS = 32  # a longer list of 2-D arrays is one of grey pictures
_SINGLE_VIEW = "features"


def holds_vectors(source: Any) -> bool:
    """Whether `read_vectors` is the reader for it."""
    if isinstance(source, Mapping):
        return any(_is_matrix(view) or _is_table(view) for view in source.values())
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        files = feature_files(path) if path.is_dir() else [path]
        return any(file.is_file() and is_feature_file(file, with_numbers=True) for file in files)
    views = source if isinstance(source, list | tuple) else [source]
    if len(views) > _MOST_LISTED_VIEWS:
        return False
    if any(_is_table(view) or is_sparse(view) for view in views):
        return True
    shapes = [view.shape for view in views if hasattr(view, "dtype") and view.ndim == 2]
    if not shapes or len(shapes) < len(views):
        return bool(shapes) and any(getattr(view, "ndim", 0) == 4 for view in views)
    if len(set(shapes)) > 1:
        return not all(map(_is_like_a_picture, views))
    return not _is_like_a_picture(views[0])


def read_vectors(source: Any, config: ModelConfig | None = None) -> MultiViewDataset:
    """Tables that have ids are joined by them, and all else by row.

    With a model's `config`, its views say what each entry is.
    """
    given, naming = _by_view(source, config)
    tables = {name: _table(view, name) for name, view in given.items() if _is_table(view)}
    tables = _with_numeric_ids(tables)
    views: dict[str, Any] = {}
    for name, view in given.items():
        if name not in tables:
            views[name] = _column(view, name, config)
        elif (vectors := tables[name].vectors) is not None:
            views[name] = vectors
    if not views:
        raise ValueError("No view was given. Pass at least one, as {'name': matrix}.")
    keyed = _own_ids(given, tables)
    ids, notes = next(iter(keyed.values()), None), []
    if any(own != ids for own in keyed.values()):
        if unkeyed := [name for name in given if name not in keyed]:
            raise ValueError(
                f"The views {list(keyed)} have different ids, and {unkeyed} have none to be "
                "joined by. Give every view ids, or put all in one order."
            )
        ids = _joined_ids({name: keyed[name] for name in views})
        views = {name: _in_order(views[name], keyed[name], ids) for name in views}
    elif max(1, len(keyed)) < len(tables) and (keyed or any(map(is_feature_file, given.values()))):
        notes.append("Not every table has ids, so they are joined in the order of their rows.")
    if ids is None or len(set(ids)) < len(ids):
        if ids is not None:
            notes.append(f"The id {_repeated(ids)!r} repeats, so items are numbered by row.")
        ids, keyed = [str(row) for row in range(common_length(views))], {}
    labelled = next((name for name, table in tables.items() if table.labels), None)
    labels = tables[labelled].labels if labelled else None
    if labels and labelled in keyed:
        by_id = dict(zip(keyed[labelled], labels, strict=True))
        labels = [by_id.get(item) for item in ids]
    return MultiViewDataset(
        ids, views, labels, naming, tuple(notes), id_source="user" if keyed else "rows"
    )


def _by_view(source: Any, config: ModelConfig | None) -> tuple[dict[str, Any], Naming]:
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        source = feature_files(path) if path.is_dir() else [path]
    if isinstance(source, Mapping):
        return {str(name): view for name, view in source.items() if view is not None}, "named"
    if not isinstance(source, list | tuple) or not all(map(_is_listed_view, source)):
        return {config.view_names[0] if config else _SINGLE_VIEW: source}, "single"
    if source and all(map(is_feature_file, source)):
        files = {Path(path).stem: path for path in source}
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


def _is_listed_view(entry: Any) -> bool:
    """As against one item's vector or picture."""
    if isinstance(entry, list | tuple):
        return not any(isinstance(value, int | float) for value in entry[:1])
    return entry is None or getattr(entry, "ndim", 0) >= 2 or _is_table(entry)


def _column(view: Any, name: str, config: ModelConfig | None) -> Any:
    if config is not None:
        return config.view(config.own_name(name)).column(view)
    return Vectors.of(view, name) if _is_matrix(view) else picture_column(view)


def _is_matrix(view: Any) -> bool:
    if isinstance(view, list | tuple):
        row = next((row for row in view if row is not None), None)
        is_row = isinstance(row, list | tuple) and any(isinstance(v, int | float) for v in row[:1])
        return is_row or getattr(row, "ndim", 0) == 1
    return isinstance(view, Vectors) or (getattr(view, "ndim", 0) == 2 and not _is_frame(view))


def _is_frame(view: Any) -> bool:
    return hasattr(view, "columns") and hasattr(view, "to_numpy")


def _is_table(view: Any) -> bool:
    if not _is_frame(view):
        return is_feature_file(view)
    cells = (cell for cell in view.head(100).to_numpy().flat if isinstance(cell, str | Path))
    return not any(is_picture_name(cell) or "://" in str(cell) for cell in cells)


def _is_like_a_picture(array: Any) -> bool:
    height, width = array.shape
    is_whole = str(array.dtype).removeprefix("torch.") in ("uint8", "uint16", "bool")
    return bool(height == width or (is_whole and max(height, width) <= 2 * min(height, width)))


def feature_files(folder: Path) -> list[Path]:
    """The tables in a folder, unless it has pictures: then they only describe those."""
    files = [p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] not in ".~"]
    files = [path for path in files if path.suffix.lower() != ".txt"] or files
    if not files or any(map(is_picture_name, folder.rglob("*"))):
        return []
    tables = (path for path in files if is_feature_file(path) and not _lists_clusters(path))
    return sorted(tables, key=lambda path: natural_order(path.name))


def _lists_clusters(path: Path) -> bool:
    """What `mvdzoo cluster` wrote beside the views is not one of them."""
    with path.open("rb") as file:
        return file.readline().startswith(b"id,cluster,name,confidence")


def _table(view: Any, name: str) -> FeatureTable:
    if _is_frame(view):
        return read_feature_frame(view, name)
    return read_feature_file(Path(view).expanduser())


def _with_numeric_ids(tables: dict[str, FeatureTable]) -> dict[str, FeatureTable]:
    """A first column that several tables name alike, with a different whole number for each row,
    holds their ids: `patient`, say."""
    firsts = {
        name: (table.vectors.names[0], table.vectors.matrix[:, 0])
        for name, table in tables.items()
        if table.ids is None and table.vectors and table.vectors.names
        if not is_sparse(table.vectors.matrix)
    }
    headers = {header for header, _ in firsts.values()}
    are_ids = all((v % 1 == 0).all() and len(np.unique(v)) == len(v) for _, v in firsts.values())
    if len(firsts) < 2 or len(headers) > 1 or not are_ids:
        return tables
    tables = dict(tables)
    for name, (_, ids) in firsts.items():
        whole = cast(Vectors, tables[name].vectors)
        rest = Vectors.of(whole.matrix[:, 1:], name, whole.names[1:]) if whole.names[1:] else None
        tables[name] = replace(tables[name], vectors=rest, ids=as_ids(ids))
    return tables


def _own_ids(given: Mapping[str, Any], tables: Mapping[str, FeatureTable]) -> dict[str, list[str]]:
    """The ids of the tables that have any. An index 0, 1, … counts if others' ids are of it."""
    keyed = {name: table.ids for name, table in tables.items() if table.ids is not None}
    used = {item for ids in keyed.values() for item in ids}
    for name in tables.keys() - keyed.keys():
        if used and hasattr(given[name], "iloc"):
            numbers = [str(row) for row in range(len(given[name]))]
            keyed |= {name: numbers} if used <= set(numbers) else {}
    return {name: keyed[name] for name in tables if name in keyed}


def _joined_ids(keyed: Mapping[str, Sequence[str]]) -> list[str]:
    """Every id, in the order in which they first appear."""
    counts = Counter(item for ids in keyed.values() for item in ids)
    for name, ids in keyed.items():
        if len(set(ids)) < len(ids):
            raise ValueError(f"The view {name!r} has the id {_repeated(ids)!r} more than once.")
        if len(keyed) > 1 and all(counts[item] == 1 for item in ids):
            raise ValueError(
                f"None of the ids of the view {name!r} ({examples(ids)}) is in another view. "
                "Each table needs a row per item, with the same ids: is one transposed?"
            )
    return list(counts)


def _in_order(vectors: Vectors, own_ids: Sequence[str], ids: Sequence[str]) -> Vectors:
    places = {item: row for row, item in enumerate(own_ids)}
    rows = np.array([places.get(item, -1) for item in ids])
    ordered: Vectors = vectors[rows]
    has = ordered.present & (rows >= 0)
    if not is_sparse(ordered.matrix):
        ordered = replace(ordered, matrix=np.where(has[:, None], ordered.matrix, np.nan))
    return replace(ordered, present=has)


def _repeated(ids: Sequence[str]) -> str:
    return Counter(ids).most_common(1)[0][0]
