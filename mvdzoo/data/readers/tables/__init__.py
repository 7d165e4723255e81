"""Tables: manifests of pictures and text, and feature vectors. Its modules import pandas."""

import os
import re
from dataclasses import dataclass
from typing import Any

TEXT_SUFFIXES = tuple(f".{kind}{gz}" for kind in ("csv", "tsv", "txt") for gz in ("", ".gz"))
SUFFIXES = (*TEXT_SUFFIXES, ".xlsx", ".parquet", ".h5ad", ".h5mu")


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `read_dataset` that settle what a table leaves open."""

    text: tuple[str, ...] = ()
    id_column: tuple[str, ...] = ()
    label_column: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    id_pattern: str | None = None
    transpose: bool | tuple[str, ...] | None = None
    header: bool | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")


NO_OPTIONS = TableOptions()


def view_name(path: str | os.PathLike[str]) -> str:
    return re.sub(r"(?i)\.\w+(\.gz)?$", "", os.path.basename(path))


def is_table(source: Any) -> bool:
    """A table's path, a pandas or Polars DataFrame, or an AnnData or MuData object."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(SUFFIXES)
    is_frame = hasattr(source, "columns") and hasattr(source, "to_numpy")
    return is_frame or hasattr(source, "obs_names")
