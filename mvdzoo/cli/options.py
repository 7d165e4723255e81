"""Arguments that several commands share, what they open, and the guard on `--out`."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from mvdzoo.data import MultiViewDataset
    from mvdzoo.model import MultiViewDisentangler

Model = Annotated[str, Argument(help="A zoo name, a model's folder, or owner/repo on the Hub.")]
Input = Annotated[Path, Argument(help="A folder, a picture, a table, or a .npz or .mat file.")]
Output = Annotated[Path, Option("--out", "-o", help="Where to write.")]
OutputOrStdout = Annotated[Path | None, Option("--out", "-o", help="Where to write; else stdout.")]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. By default CUDA if there is one.")]
Pattern = Annotated[str | None, Option(help="A folder's layout, such as '{item}_{view}' or '**'.")]
Skip = Annotated[bool, Option("--skip-unreadable", help="Leave out corrupt pictures and go on.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a model that is already there.")]
Groups = Annotated[
    int | None, Option("--n-clusters", "-k", help="Group these items among themselves.")
]
Seed = Annotated[int, Option(help="On one CPU, the same seed gives the same result.")]

_Names = list[str] | None
# `read_dataset`'s arguments for tables. Every command that reads data gets them.
_TABLE_OPTIONS = {
    "text_column": Annotated[_Names, Option(help="A column that is a text view. Repeatable.")],
    "id_column": Annotated[_Names, Option(help="The column of ids. Repeatable.")],
    "label_column": Annotated[_Names, Option(help="The column of labels.")],
    "ignore": Annotated[_Names, Option(help="A column or table to leave out. Repeatable.")],
    "id_pattern": Annotated[str | None, Option(help="A regex for the part of an id that counts.")],
    "transpose": Annotated[_Names, Option(help="A table with items in columns; or all, or none.")],
    "header": Annotated[bool | None, Option(help="Whether tables have column names.")],
    "decimal": Annotated[str | None, Option(help="The tables' decimal mark: '.' or ','.")],
}
_table_options: ContextVar[dict[str, Any]] = ContextVar("table_options")
_MODEL_FILES = ("config.json", "model.safetensors", "README.md", "training.json")
_NAMES_OR_PATHS = ("model", "base", "recipe")


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The command, refusing an `out` that is another of its arguments or a model's file.

    The pictures that an input names are known once it is read, so `open_data` checks those.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if (out := arguments.get("out")) is not None:
            given = {
                name: Path(value).expanduser()
                for name, value in arguments.items()
                if name != "out" and value and (isinstance(value, Path) or name in _NAMES_OR_PATHS)
            }
            out = arguments["out"] = out.expanduser()
            folders = (out.parent, Path(os.path.realpath(out)).parent, *given.values())
            models = (folder for folder in folders if (folder / "model.safetensors").is_file())
            protect(out, (model / name for model in models for name in _MODEL_FILES))
            protect(out, (path for name, path in given.items() if name == "base" or path.is_file()))
            if out.is_file() and not command.__module__.endswith(".index"):
                from mvdzoo.gallery.contents import is_gallery

                if out.suffix == ".gallery" or is_gallery(out):
                    raise FileExistsError(f"{out} is a gallery. Choose another --out.")
        command(**arguments)

    return run


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command with `_TABLE_OPTIONS`, which it hands to `read_data`, if it takes a pattern."""
    signature = inspect.signature(command)
    if "pattern" not in signature.parameters:
        return command

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in _TABLE_OPTIONS}
        given["text"], names = given.pop("text_column"), tuple(given["transpose"] or ())
        given["transpose"] = {("all",): True, ("none",): False, (): None}.get(names, names)
        _table_options.set(given)
        command(**arguments)

    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _TABLE_OPTIONS.items()
    ]
    vars(run)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), *added]
    )
    run.__annotations__ = command.__annotations__ | _TABLE_OPTIONS
    return run


def protect(out: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of these inputs, by any name or link."""
    if out is not None and out.exists():
        written = out.stat()
        for path in inputs:
            if path.exists() and os.path.samestat(written, path.stat()):
                raise ValueError(
                    f"The output would replace the input {path}. Choose another --out."
                )


def open_model(name: str, device: str | None) -> "MultiViewDisentangler":
    from mvdzoo.model import MultiViewDisentangler

    model = MultiViewDisentangler.from_pretrained(name, device=device)
    model.show_progress = True
    return model


def read_data(path: Path, pattern: str | None, skip: bool) -> "MultiViewDataset":
    from mvdzoo.data import read_dataset

    return read_dataset(path, pattern=pattern, skip_unreadable=skip, **_table_options.get({}))


def open_data(
    path: Path, pattern: str | None, skip: bool, out: Path | None = None
) -> "MultiViewDataset":
    import logging

    from mvdzoo.views.picture_files import is_picture_name

    protect(out, [path])
    dataset = read_data(path, pattern, skip)
    if out is not None and out.is_file():
        # No command that reads data writes one picture, so this covers those that were left out.
        protect(out, filter(is_picture_name, (out, out.resolve())))
        protect(out, dataset.tables)
        protect(out, (row.path for row in dataset.rows() if row.path))
    logging.getLogger("mvdzoo").info(f"Read {dataset.headline()}")
    return dataset
