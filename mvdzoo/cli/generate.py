"""Example: mvdzoo generate edge-mnist 7 7 3 -o digits.png"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mvdzoo.cli import options
from mvdzoo.outputs import write_arrays


def command(
    model: options.Model,
    ids: Annotated[list[str] | None, Argument(help="Cluster ids or names. By default all.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="By default generated.png, or generated.npz.")
    ] = None,
    count: Annotated[int, Option("--count", "-n", min=1, max=100, help="Items per id.")] = 1,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Draw new items into one picture: a column per id, a row per view.

    A model with feature vectors writes a .npz instead: an array per view, and their `labels`.
    """
    from mvdzoo.grids import grid, save_image

    loaded = options.open_model(model, device)
    names = loaded.cluster_names
    # A number is an id, unless no cluster has that id.
    meant = {name: i for i, name in enumerate(names)} | {str(i): i for i in range(len(names))}
    clusters = [meant.get(text, text) for text in ids] if ids else list(range(len(names)))
    generated = loaded.generate(clusters * count, seed=seed)
    if loaded.config.vector_views:
        out = out or Path("generated.npz")
        if out.suffix.lower() != ".npz":
            raise ValueError(f"This model generates feature vectors. Give a .npz file, not {out}.")
        arrays = {view: values.cpu().numpy() for view, values in generated.items()}
        write_arrays(out, {"labels": clusters * count} | arrays)
        return
    views = [view.split(len(clusters)) for view in generated.values()]
    save_image(
        grid([view[index] for index in range(count) for view in views]),
        out or Path("generated.png"),
    )
