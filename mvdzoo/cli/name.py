"""Example: mvdzoo name run/ names.json"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mvdzoo.cli import options


def command(
    model: options.Model,
    names: Annotated[Path, Argument(help="The file from a report's 'Save names' button.")],
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder for a named copy; else MODEL is renamed.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Give a model the group names that you saved from its report."""
    from mvdzoo.report import apply_names

    loaded = options.open_model(model, "cpu")
    had_clusters = loaded.clusters is not None
    apply_names(loaded, names)
    if out is None:
        if not (isinstance(loaded.source, Path) and had_clusters):
            why = "is not a folder of yours" if had_clusters else "has no fixed groups"
            raise ValueError(f"{model} {why}. Add -o FOLDER to save a copy that has these groups.")
        out, overwrite = loaded.source, True
    loaded.save_pretrained(out, overwrite=overwrite)
    echo(f"Saved the model in {out}, with {loaded.n_clusters} named groups.")
