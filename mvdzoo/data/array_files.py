"""Reading picture arrays from `.npz` and `.mat` files."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvdzoo.data.dataset import natural_order

_LABEL_KEYS = ("labels", "label", "y", "gt", "truth", "gnd")


def read_array_file(path: Path) -> tuple[Any, NDArray[Any] | None, NDArray[Any] | None]:
    """The views (a mapping if they have names, else a list), the labels and the ids."""
    is_matlab = path.suffix.lower() == ".mat"
    arrays = _load_mat(path) if is_matlab else _load_npz(path)
    keys = {key.casefold(): key for key in arrays}
    labels = next((arrays.pop(keys[k]).ravel() for k in _LABEL_KEYS if k in keys), None)
    ids = arrays.pop(keys["ids"]).ravel() if "ids" in keys else None
    if "x" in keys and arrays[keys["x"]].dtype == object:
        arrays = {f"X{index}": cell for index, cell in enumerate(arrays[keys["x"]].ravel())}
    views = {key: array for key, array in arrays.items() if min(array.shape[:1] or [0]) > 0}
    views = {key: array for key, array in views.items() if array.squeeze().ndim >= 2}
    if not views or any(array.ndim < 3 for array in views.values()):
        shapes = ", ".join(f"{key} {array.shape}" for key, array in arrays.items())
        raise ValueError(
            f"{path} holds feature vectors, not pictures: {shapes}. If they are flattened "
            "pictures, reshape each view to N×H×W or N×H×W×C and pass those."
        )
    views = {key: _as_pictures(array, is_matlab) for key, array in views.items()}
    if all(re.fullmatch(r"(x|view)_?\d*", key, re.IGNORECASE) for key in views):
        return [views[key] for key in sorted(views, key=natural_order)], labels, ids
    return views, labels, ids


def _load_npz(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {path} as plain NumPy arrays: {error}") from error


def _load_mat(path: Path) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat, matlab

    try:
        return {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    except (NotImplementedError, ValueError, matlab.MatReadError) as error:
        raise ValueError(f"Cannot read {path} ({error}). Save it with MATLAB's -v7.") from error


def _as_pictures(array: NDArray[Any], is_matlab: bool) -> NDArray[Any]:
    # MATLAB's habit is H×W×N or H×W×C×N.
    square_first = array.ndim == 3 and array.shape[0] == array.shape[1] != array.shape[2]
    channels_third = array.ndim == 4 and array.shape[2] in (1, 3)
    if is_matlab and (square_first or channels_third):
        array = np.moveaxis(array, -1, 0)
    # These files often keep 8-bit values as doubles or wide integers.
    if array.dtype not in (np.uint8, np.uint16) and 1 < array.max() <= 255:
        as_bytes = array.astype(np.uint8)
        array = as_bytes if np.array_equal(as_bytes, array) else array
    return array if array.ndim == 4 else array[:, None]
