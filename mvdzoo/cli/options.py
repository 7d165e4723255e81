"""Arguments that several commands share, what they open, and the guard on `--out`."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from mvdzoo.data import MultiViewDataset
    from mvdzoo.model import MultiViewDisentangler

Model = Annotated[str, Argument(help="A zoo name, a model's folder, or owner/repo on the Hub.")]
Input = Annotated[Path, Argument(help="A folder, a picture, or a .csv, .npz or .mat file.")]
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
        command(**arguments)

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


def open_data(
    path: Path, pattern: str | None, skip: bool, out: Path | None = None
) -> "MultiViewDataset":
    import logging

    from mvdzoo.data import read_dataset
    from mvdzoo.data.readers.matrices import feature_files
    from mvdzoo.views.picture_files import is_picture_name

    protect(out, [path])
    dataset = read_dataset(path, pattern=pattern, skip_unreadable=skip)
    if out is not None and out.is_file():
        # No command that reads data writes one picture, so this covers those that were left out.
        protect(out, filter(is_picture_name, (out, out.resolve())))
        if dataset.has_vectors:
            protect(out, feature_files(path) if path.is_dir() else ())
        protect(out, (row.path for row in dataset.rows() if row.path))
    logging.getLogger("mvdzoo").info(f"Read {dataset.headline()}")
    return dataset
