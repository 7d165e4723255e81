"""Arguments that several commands share, and what they open."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
Seed = Annotated[int, Option(help="The same seed gives the same result.")]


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

    if out is not None and out.resolve() == path.resolve():
        raise ValueError(f"The output would replace the input {path}. Choose another --out.")
    dataset = read_dataset(path, pattern=pattern, skip_unreadable=skip)
    logging.getLogger("mvdzoo").info(dataset.summary())
    return dataset
