"""From one table, a folder of them, or several among arrays, to a data set."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvdzoo.data.dataset import MultiViewDataset, Naming, examples
from mvdzoo.data.readers.joining import Piece, join
from mvdzoo.data.readers.tables import TableOptions, view_name
from mvdzoo.data.readers.tables.cells import PROSE, Table, key, open_tables
from mvdzoo.data.readers.tables.features import has_measurements, read_features
from mvdzoo.data.readers.tables.manifests import is_manifest, read_manifest

_RESULTS = (["id", "cluster", "name"], ["query", "rank", "id"])  # as our commands write them


def read_table(source: Any, options: TableOptions) -> MultiViewDataset:
    is_file = isinstance(source, Path)
    tables = open_tables(source, view_name(source) if is_file else "features", options)
    first, folder = next(iter(tables.values())), source.parent if is_file else Path()
    has_others = any(has_measurements(table, 0) for table in [*tables.values()][1:])
    if isinstance(first, Table) and not has_others and is_manifest(first, folder, options):
        _require_columns({"": first}, options)
        dataset = read_manifest(first, folder, options)
        others = [f"Left out the sheet {name}." for name in tables][1:]
        return replace(dataset, notes=(*dataset.notes, *others))
    is_named = is_file or len(tables) > 1 or options.text
    return _read(tables, "named" if is_named else "single", options, by_row=is_file)


def read_table_folder(
    root: Path, names: list[str], options: TableOptions, pictures: int, plots: int
) -> MultiViewDataset | None:
    """The tables `names`; or None if they only describe the folder's pictures."""
    found, faults = {}, {}
    for name in names:
        if not (
            {name, view_name(name)} & {*options.ignore} or (PROSE.match(name) and ".txt" in name)
        ):
            try:
                found[name] = open_tables(root / name, view_name(name), options)
            except (ValueError, ImportError) as error:
                faults[name] = error
    read = [name for name in found if not any(map(_is_result, found[name].values()))]
    tables = {view: table for name in read for view, table in found[name].items()}
    are_views = (
        has_measurements(table, 2 * pictures)
        and not (isinstance(table, Table) and is_manifest(table, root, options))
        for table in tables.values()
    )
    # A table that cannot be read may be a view, unless there are pictures for it to describe.
    is_broken = any(not pictures or name.lower().endswith((".h5ad", ".h5mu")) for name in faults)
    if not is_broken and not (any(are_views) if pictures or plots else tables):
        return None
    for fault in faults.values():
        raise fault
    if len(tables) < sum(len(found[name]) for name in read):
        raise ValueError(f"Two of {examples(read, 8)} have one name. Leave one out with ignore=.")
    columns = {*options.ignore} - {*names, *map(view_name, names)}
    dataset = _read(tables, "named", replace(options, ignore=tuple(columns)), by_row=True)
    return replace(dataset, tables=tuple(root / name for name in read))


def read_among_arrays(
    sources: Mapping[str, Any], naming: Naming, options: TableOptions, check: bool
) -> MultiViewDataset:
    """Each source is a table, or a `Piece` that is already read."""
    tables: dict[str, Any] = {}
    for name, source in sources.items():
        source = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
        tables |= (
            {name: source} if isinstance(source, Piece) else open_tables(source, name, options)
        )
    by_row = any(isinstance(source, str | os.PathLike) for source in sources.values())
    return _read(tables, naming, options, by_row=by_row, are_named=True, check=check)


def _read(
    sources: Mapping[str, Any], naming: Naming, options: TableOptions, *, by_row: bool, **how: bool
) -> MultiViewDataset:
    """With `by_row`, the user is told of a join by row: files are not seen side by side."""
    tables = {name: table for name, table in sources.items() if not isinstance(table, Piece)}
    _require_columns(tables, options)
    read = {piece.name: piece for piece in read_features(tables, options, **how)}
    keyed = sum(bool(piece.ids) and not piece.is_counted for piece in read.values())
    for name, piece in read.items():
        if not by_row and piece.ids is None and isinstance(tables[name], Table):  # a plain index
            piece.ids, piece.is_counted = [*map(str, range(len(tables[name].frame)))], True
    dataset = join(
        [read.get(name, table) for name, table in sources.items()], naming, options.id_pattern
    )
    is_by_row = max(1, keyed) < len(read) and (keyed or by_row)
    note = "Not every table has ids, so they are joined in the order of their rows."
    return replace(dataset, notes=(*dataset.notes, note)) if is_by_row else dataset


def _is_result(table: Any) -> bool:
    return isinstance(table, Table) and table.keys[:3] in _RESULTS


def _require_columns(tables: Mapping[str, Any], options: TableOptions) -> None:
    if named := (*options.text, *options.id_column, *options.label_column, *options.ignore):
        lists = (t.header if isinstance(t, Table) else t.obs.columns for t in tables.values())
        headers = [str(header) for headers in lists for header in headers]
        for name in (name for name in named if key(name) not in map(key, headers)):
            raise ValueError(
                f"There is no column {name!r}. The columns are {examples(headers, 12)}."
            )
    for name in options.transpose if isinstance(options.transpose, tuple) else ():
        if name not in tables:
            raise ValueError(f"There is no table {name!r} to transpose, only {examples(tables)}.")
