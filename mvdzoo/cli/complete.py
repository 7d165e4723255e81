"""Example: mvdzoo complete run/ photos/ -o drawn/"""

import os
import secrets
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, echo

from mvdzoo.cli import options
from mvdzoo.files import SCRATCH_PREFIX
from mvdzoo.outputs import file_name, write_table

if TYPE_CHECKING:
    from torch import Tensor


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    anyway: Annotated[bool, Option("--anyway", help="Draw views that failed fit's check.")] = False,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Draw each item's missing views, as OUT/<view>/<id>.png or the rows of OUT/<view>.csv.

    Existing files are never replaced.
    """
    from mvdzoo.data.inputs import Inputs
    from mvdzoo.generation import incomplete_views
    from mvdzoo.views import VectorView

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    inputs = Inputs(data, loaded.config)
    gaps = {
        view: (~inputs.present(view)).nonzero()[0].tolist() for view in incomplete_views(inputs)
    }
    refused = [view for view in gaps if loaded.config.failed("complete", view) and not anyway]
    gaps = {view: rows for view, rows in gaps.items() if view not in refused}
    tables = {
        view: out / f"{file_name(view.name)}.csv"
        for view in loaded.config.vector_views
        if view.name in gaps and isinstance(view, VectorView)
    }
    folders = {v: out / file_name(v) for v in gaps if loaded.config.view(v) not in tables}
    pictures = {
        view: [os.path.join(folder, f"{file_name(data.ids[row])}.png") for row in gaps[view]]
        for view, folder in folders.items()
    }
    targets = chain(map(str, tables.values()), *pictures.values())
    if taken := next((path for path in targets if os.path.lexists(path)), None):
        raise FileExistsError(f"{taken} already exists. Choose an empty folder.")
    completed = loaded.complete(data)
    for view, paths in pictures.items():
        _write_pictures(completed[view], gaps[view], paths, folders[view])
    for vectors, path in tables.items():
        values = completed[vectors.name].cpu().numpy()
        rows = ((data.ids[row], *values[row]) for row in gaps[vectors.name])
        write_table(path, ("id", *vectors.headers), rows)
    echo(f"Drew {sum(map(len, gaps.values()))} missing views into {out}")
    if refused:
        raise ValueError(
            f"This model draws {', '.join(refused)} no better than a plain baseline, so those were "
            "not written. Train on more items or with a higher --effort, or pass --anyway."
        )


def _write_pictures(pictures: "Tensor", rows: list[int], paths: list[str], folder: Path) -> None:
    """Each appears whole. For a small new file, `atomic_path` would cost more than the drawing."""
    from PIL import Image

    from mvdzoo.chunks import in_chunks
    from mvdzoo.views.pixels import to_bytes

    pixels = in_chunks(to_bytes, pictures[0].numel(), pictures)
    arrays = pixels.permute(0, 2, 3, 1).squeeze(3).cpu().numpy()
    folder.mkdir(parents=True, exist_ok=True)
    draft = os.path.join(folder, SCRATCH_PREFIX + secrets.token_hex(8))
    try:
        for row, path in zip(rows, paths, strict=True):
            if os.path.lexists(path):
                raise FileExistsError(f"Two ids make the name {path}: this disk ignores case.")
            Image.fromarray(arrays[row]).save(draft, "PNG")
            os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
