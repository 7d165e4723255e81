"""Example: mvdzoo retrain edge-mnist -o runs/edge-mnist"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mvdzoo.cli import options


def command(
    name: Annotated[str, Argument(help="A zoo name.")],
    out: options.Output,
    data: Annotated[Path | None, Option(help="Where the data set is; else it is fetched.")] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Train a zoo model again from its recipe, and name its clusters."""
    from mvdzoo.zoo.retraining import retrain as train

    train(name, out, root=data, seed=seed, device=device)
    echo(f"Saved the model in {out}.")
