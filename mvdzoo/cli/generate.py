"""Example: mvdzoo generate edge-mnist 7 7 3 -o digits.png"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mvdzoo.cli import options


def command(
    model: options.Model,
    ids: Annotated[list[int] | None, Argument(help="Cluster ids. By default all.")] = None,
    out: options.Output = Path("generated.png"),
    count: Annotated[int, Option("--count", "-n", min=1, max=100, help="Items per id.")] = 1,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Draw new items into one picture: a column per id, a row per view."""
    from mvdzoo.grids import grid, save_image

    loaded = options.open_model(model, device)
    ids = ids or list(range(len(loaded.cluster_names)))
    views = [view.split(len(ids)) for view in loaded.generate(ids * count, seed=seed).values()]
    save_image(grid([view[index] for index in range(count) for view in views]), out)
