"""Reading pictures and feature vectors from `.npz` and `.mat` files."""

import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdzoo.data.dataset import (
    LABEL_WORDS,
    SINGLE_VIEW,
    MultiViewDataset,
    Naming,
    as_ids,
    as_labels,
    examples,
    natural_order,
)
from mvdzoo.views.picture import picture_column
from mvdzoo.views.vector import Vectors, is_sparse

_CELLS = ("x", "data", "fea", "views")
_NUMBERED = re.compile(r"(x|view|data|fea)_?\d*", re.I)
_SPLIT = re.compile(r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?)(?![a-z])")

# An array, a SciPy sparse matrix, or a list of these for a MATLAB cell array.
Variables = dict[str, Any]


def read_array_file(path: Path) -> MultiViewDataset:
    is_matlab = path.suffix.lower() == ".mat"
    variables = _load_mat(path) if is_matlab else _load_npz(path)
    labels, ids = _pop_labels(variables), _pop_vector(variables, "ids")
    views = _views(variables, path)
    known = next((len(values) for values in (labels, ids) if values is not None), None)
    notes: list[str] = []
    count = _item_count(views, known, is_matlab, path, notes)
    columns: dict[str, Any] = {}
    is_flipped = any(v.ndim == 2 and v.shape[0] != count == v.shape[1] for v in views.values())
    is_flipped &= not any(v.ndim == 2 and v.shape[0] == count != v.shape[1] for v in views.values())
    for name, view in views.items():
        if count not in (view.shape[0], view.shape[-1]):
            notes.append(f"Left out {name} {view.shape}, which does not hold {count} items.")
        elif view.ndim == 2:
            flip = view.shape[0] != count or (view.shape[1] == count and is_flipped)
            columns[name] = Vectors.of(view.T if flip else view, name)
        else:
            items_last = view.shape[0] != count or (is_matlab and _has_items_last(view.shape))
            moved = np.moveaxis(view, -1, 0) if items_last and view.shape[-1] == count else view
            columns[name] = picture_column(_as_pictures(moved, is_matlab))
    naming: Naming = "named"
    if all(map(_NUMBERED.fullmatch, columns)):
        ordered = [columns[name] for name in sorted(columns, key=natural_order)]
        columns, naming = {f"view{i}": column for i, column in enumerate(ordered)}, "ordered"
        if len(ordered) == 1:
            name = "features" if isinstance(ordered[0], Vectors) else SINGLE_VIEW
            columns, naming = {name: ordered[0]}, "single"
    elif len(columns) == 1 and not any(isinstance(c, Vectors) for c in columns.values()):
        naming = "single"
    if ids is not None and len(ids) != count:
        raise ValueError(f"{path} has {len(ids)} ids for {count} items.")
    return MultiViewDataset(
        as_ids(range(count) if ids is None else ids),
        columns,
        None if labels is None else as_labels(labels),
        naming,
        tuple(notes),
        id_source="rows" if ids is None else "user",
    )


def _load_npz(path: Path) -> Variables:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot read {path} as plain NumPy arrays: {error}") from error
    if {"format", "shape", "data"} <= arrays.keys():  # as scipy.sparse.save_npz writes
        from scipy.sparse import load_npz

        return {"X": load_npz(path)}
    return {re.sub(r"^arr_(?=\d+$)", "X", name): array for name, array in arrays.items()}


def _load_mat(path: Path) -> Variables:
    from scipy.io import loadmat, matlab

    try:
        if matlab.matfile_version(str(path))[0] < 2:
            found = loadmat(str(path))
        else:  # version 7.3, which is HDF5
            from pymatreader import read_mat

            found = read_mat(str(path))
    except (OSError, ValueError, TypeError, IndexError, zlib.error, matlab.MatReadError) as error:
        raise ValueError(f"Cannot read {path} as a MATLAB file: {error}") from error
    variables: Variables = {}
    for name, value in found.items():
        if not name.startswith(("__", "#")):
            fields = _plain(value)
            if isinstance(fields, dict):  # a struct's fields stand beside the other variables
                clashes = fields.keys() & variables.keys() or _SPLIT.search(name.casefold())
                variables |= {f"{name}.{key}" if clashes else key: v for key, v in fields.items()}
            else:
                variables[name] = fields
    return variables


def _plain(value: Any) -> Any:
    """Structs as dicts and cells as lists, whichever library read them."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = {name: value[name].item() for name in value.dtype.names}
    if isinstance(value, dict):
        return {name: _plain(field) for name, field in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel("F").tolist()
    if isinstance(value, list):
        return [_plain(cell) for cell in value]
    return value if is_sparse(value) else np.asarray(value)


def _is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "biufc" and 0 not in value.shape


def _is_matrix(value: Any) -> bool:
    return _is_numeric(value) and sum(side > 1 for side in value.shape) >= 2


def _key(variables: Variables, word: str) -> str | None:
    return next((name for name in variables if name.casefold() == word), None)


def _pop_labels(variables: Variables) -> NDArray[Any] | None:
    """Takes every variable that may hold labels, so that none can become a view."""
    found = [_pop_vector(variables, word) for word in ("y", *LABEL_WORDS)]
    return next((labels for labels in found if labels is not None), None)


def _pop_vector(variables: Variables, word: str) -> NDArray[Any] | None:
    """One value per item: from a row, a column, a cell of strings, or a one-hot matrix."""
    if (key := _key(variables, word)) is None:
        return None
    value = variables.pop(key)
    if isinstance(value, list):
        if value and all(np.size(cell) <= 1 for cell in value):
            return np.array([cell.item() if cell.size else "" for cell in value])
        value = value[0] if value else np.empty(0)  # the same labels, once for each view
    entries = value.data if is_sparse(value) else value
    if not _is_matrix(value):
        flat = np.ravel(value.toarray() if is_sparse(value) else value)
        flat = np.char.strip(flat.astype(str)) if flat.dtype.kind in "SU" else flat
        return flat if len(flat) > 1 else None
    if value.ndim > 2 or not np.isin(entries, (0, 1, -1)).all():
        if word == "y":  # X and Y are the two views of canonical correlation
            variables[key] = value
        return None
    members = (value.toarray() if is_sparse(value) else value) == 1
    members = members if members.shape[0] >= members.shape[1] else members.T
    return members.argmax(1) if (members.sum(1) == 1).all() else None


def _views(variables: Variables, path: Path) -> Variables:
    """A cell array's cells; else the numbered matrices; else all matrices."""
    cells = {
        name: value
        for name, value in variables.items()
        if isinstance(value, list) and any(map(_is_matrix, value))
    }
    matrices = {name: value for name, value in variables.items() if _is_matrix(value)}
    numbered = {name: value for name, value in matrices.items() if _NUMBERED.fullmatch(name)}
    usual = next((key for word in _CELLS if (key := _key(cells, word))), None)
    chosen = [usual] if usual else numbered if len(numbered) > 1 else cells or matrices
    split = [name for name in chosen if _SPLIT.search(_words(name))]
    if split and (
        len(chosen) > 1 or any(_SPLIT.search(_words(n)) for n in variables if n not in split)
    ):
        raise ValueError(
            f"{path} holds splits, not views: {examples(split)}. Load the file, and pass the "
            "train or the test arrays by themselves."
        )
    if not chosen:
        raise ValueError(f"{path} holds no matrices or pictures, only: {examples(variables)}.")
    if cells.keys() >= set(chosen):
        if len(chosen) > 1:
            raise ValueError(f"{path} has the cell arrays {examples(chosen)}. Call the views' X.")
        cell = cells[next(iter(chosen))]
        if not all(map(_is_numeric, cell)):
            raise ValueError(f"{path}: each cell of the views must hold a matrix of numbers.")
        return {f"X{i + 1}": v if v.ndim > 1 else v.reshape(-1, 1) for i, v in enumerate(cell)}
    return {name: matrices[name] for name in chosen}


def _words(name: str) -> str:
    """`Xtrain` and `trainX` as two words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[XxYy])(?=t|val)", "_", name).casefold()


def _item_count(
    views: Variables, known: int | None, is_matlab: bool, path: Path, notes: list[str]
) -> int:
    """The labels' count. Without labels, the length that the views have in common."""
    shapes = ", ".join(f"{name} {view.shape}" for name, view in views.items())
    likely: list[int] = []
    for view in views.values():
        is_last = is_matlab and view.ndim > 2 and _has_items_last(view.shape)
        first, last = view.shape[0], view.shape[-1]
        either = (last, first) if is_last else (first, last)
        likely += dict.fromkeys(either if view.ndim == 2 or is_matlab else either[:1])
    tally = Counter(likely)
    count = known or tally.most_common(1)[0][0]
    are_listed = all(map(_NUMBERED.fullmatch, views))
    if tally[count] < (len(views) if are_listed or known is None else 1):
        for_labels = f", for {known} labels or ids" if known else ""
        raise ValueError(f"The views in {path} differ in length{for_labels}: {shapes}.")
    could_differ = list(tally.values()).count(len(views)) > 1
    if known is None and is_matlab and could_differ:
        notes.append(f"Read {shapes} as {count} items. If that is wrong, add `ids` or labels.")
    return count


def _has_items_last(shape: tuple[int, ...]) -> bool:
    """MATLAB's habit is H×W×N or H×W×C×N, and files written from Python have N first."""
    if len(shape) == 4:
        return shape[2] in (1, 3)
    first, middle, last = shape[:3]
    return max(first / middle, middle / first) < max(last / middle, middle / last)


def _as_pictures(array: NDArray[Any], is_matlab: bool) -> NDArray[Any]:
    # Logicals are read as 0 and 1 in uint8, and so are doubles that hold nothing else.
    if is_matlab and array.dtype.kind in "iu" and array.min() >= 0 and array.max() <= 1:
        array = array.astype(bool)
    # These files often keep 8-bit values as doubles or wide integers.
    if array.dtype not in (np.uint8, np.uint16) and 1 < array.max() <= 255:
        as_bytes = array.astype(np.uint8)
        array = as_bytes if np.array_equal(as_bytes, array) else array
    return array[:, None] if array.ndim == 3 else array
