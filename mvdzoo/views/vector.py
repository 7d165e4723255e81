"""A feature-vector view: from dense and sparse matrices to float32 rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mvdzoo.config import View
from mvdzoo.fields import require_int
from mvdzoo.views.column import TypedColumn

MAX_COLUMNS = 1_000_000


def is_sparse(matrix: Any) -> bool:
    """Whether it is SciPy's, without importing SciPy."""
    return hasattr(matrix, "tocsr")


@dataclass(frozen=True, eq=False)
class Vectors(TypedColumn):
    """One view's column in a data set: a row per item. NaN is a missing cell, or row."""

    matrix: Any  # a NumPy array, or a SciPy CSR matrix
    present: NDArray[np.bool_]
    names: tuple[str, ...] = ()  # of the matrix's columns, if they have any

    @classmethod
    def of(cls, given: Any, view: str, names: tuple[str, ...] = ()) -> "Vectors":
        """Check an array, tensor, sparse matrix, or list of rows with None for gaps."""
        if isinstance(given, Vectors):
            return given
        matrix = _as_matrix(given, view)
        if matrix.ndim != 2 or not 0 < matrix.shape[1] <= MAX_COLUMNS:
            raise ValueError(
                f"The view {view!r} has the shape {matrix.shape}. Feature vectors need a row per "
                f"item, and 1 to {MAX_COLUMNS:,} columns."
            )
        return cls(matrix, _present_rows(matrix, view, names), names)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.matrix.shape[1]

    def view(self, name: str) -> View:
        return VectorView(name, self.shape[1], self.names)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self[[rows]].dense()[0] if self.present[rows] else None
        return replace(self, matrix=self.matrix[rows], present=self.present[rows])

    def existing(self) -> Any:
        """A float32 copy of the rows that are present, still sparse if the matrix is."""
        return self.matrix[self.present].astype(np.float32, copy=False)

    def dense(self) -> NDArray[np.float32]:
        rows = self.existing()
        return np.ascontiguousarray(rows.toarray() if is_sparse(rows) else rows)


@dataclass(frozen=True)
class VectorView(View):
    kind: str = field(default="vector", init=False)
    columns: int = 1
    column_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_int("columns", self.columns, 1, MAX_COLUMNS)
        if len(self.column_names) not in (0, self.columns):
            raise ValueError(f"view {self.name!r} must name all of its columns, or none")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns,)

    @cached_property
    def headers(self) -> tuple[str, ...]:
        """What to call the columns in a table."""
        return self.column_names or tuple(map(str, range(self.columns)))

    def column(self, given: Any) -> Vectors:
        if getattr(given, "ndim", None) == 1 and given.shape[0] == self.columns:
            given = given[None]  # one item
        elif isinstance(given, list | tuple) and all(row is None for row in given):
            given = np.full((len(given), self.columns), np.nan, np.float32)
        vectors = Vectors.of(given, self.name)
        if vectors.names and self.column_names and vectors.names != self.column_names:
            vectors = self._in_own_order(vectors)
        if vectors.shape[1] != self.columns:
            raise ValueError(
                f"The view {self.name!r} has {vectors.shape[1]} columns here, "
                f"and the model was fitted on {self.columns}."
            )
        return vectors

    def present(self, entries: Vectors) -> NDArray[np.bool_]:
        return entries.present

    def prepare(self, entries: Vectors, device: torch.device) -> Tensor:
        """float32 N×D, in the user's units."""
        return torch.from_numpy(entries.dense()).to(device)

    def _in_own_order(self, vectors: Vectors) -> Vectors:
        places = {name: place for place, name in enumerate(vectors.names)}
        folded = {name.casefold(): place for name, place in places.items()}
        for name in set(self.column_names) - places.keys():
            if len(folded) == len(vectors.names) and name.casefold() in folded:
                places[name] = folded[name.casefold()]
        if lacking := [name for name in self.column_names if name not in places]:
            raise ValueError(
                f"The view {self.name!r} lacks {len(lacking)} of the columns that the model was "
                f"fitted on, such as {lacking[0]!r}."
            )
        order = [places[name] for name in self.column_names]
        return replace(vectors, matrix=vectors.matrix[:, order], names=self.column_names)


def _as_matrix(given: Any, view: str) -> Any:
    if isinstance(given, Tensor):
        given = given.detach().cpu()
        given = given.float().numpy() if given.layout == torch.strided else _as_scipy(given)
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(float), np.nan)
    try:
        if isinstance(given, list | tuple) and given:
            gap = np.full(np.shape(next((row for row in given if row is not None), 0)), np.nan)
            given = [gap if row is None else row for row in given]
        matrix = given.tocsr() if is_sparse(given) else np.asarray(given)
        if matrix.dtype == object:
            matrix = matrix.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The view {view!r} is not a matrix of numbers: {error}") from error
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"The view {view!r} must hold real numbers, not {matrix.dtype}.")
    return matrix


def _as_scipy(tensor: Tensor) -> Any:
    from scipy import sparse

    entries = tensor.to_sparse_coo().coalesce()
    places = tuple(entries.indices().numpy())
    return sparse.coo_array((entries.values().float().numpy(), places), shape=tensor.shape)


def _present_rows(matrix: Any, view: str, names: tuple[str, ...]) -> NDArray[np.bool_]:
    """The rows that are not all NaN. Refuses any value that float32 cannot hold."""
    count, width = matrix.shape
    values = matrix.data if is_sparse(matrix) else matrix
    if matrix.dtype.kind != "f" or not values.size:
        return np.ones(count, bool)
    largest = float(np.finfo(np.float32).max)
    if max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)).item() > largest:
        row, column = (int(places[0]) for places in (abs(matrix) > np.float64(largest)).nonzero())
        raise ValueError(
            f"The view {view!r} has {matrix[row, column]} in column "
            f"{repr(names[column]) if names else column}, row {row} (counting from 0). "
            "Mend such values, or set them to NaN to mark them as missing."
        )
    if not is_sparse(matrix):
        return np.asarray(~np.isnan(matrix).all(1))
    rows = np.searchsorted(matrix.indptr, np.isnan(values).nonzero()[0], "right") - 1
    return np.asarray(np.bincount(rows, minlength=count) < width)
