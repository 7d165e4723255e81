"""Example: mvdzoo fit photos/ -o run/ --n-clusters 8"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from mvdzoo.cli import knowledge, options


def command(
    data: Annotated[Path, Argument(help="A folder, a table, or a .npz or .mat file.")],
    out: options.Output,
    n_clusters: Annotated[
        int | None, Option("--n-clusters", "--clusters", "-k", help="By default, an estimate.")
    ] = None,
    names: knowledge.Names = None,
    hints: knowledge.Hints = None,
    base: Annotated[str | None, Option(help="A model to fine-tune.")] = None,
    backbone: Annotated[str | None, Option(help="photos-small, compact, or a timm name.")] = None,
    train_backbone: Annotated[
        bool | None,
        Option("--train-backbone/--frozen-backbone", help="By default, where it helps."),
    ] = None,
    recipe: Annotated[str | None, Option(help="A bundled recipe, or a TOML file.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Clusters are of one size.")] = False,
    decoders: Annotated[bool, Option(help="Without them it only clusters and searches.")] = True,
    size: Annotated[int | None, Option(help="The side at which pictures are read.")] = None,
    draw_size: Annotated[int | None, Option(help="The side of drawn pictures.")] = None,
    effort: Annotated[float, Option(help="Multiplies the length of every stage.")] = 1.0,
    max_minutes: Annotated[float | None, Option(help="A time budget.")] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Train a model without labels. The same command resumes a stopped run."""
    from mvdzoo import training

    training.fit(
        options.read_data(data, pattern, skip),
        n_clusters,
        names=knowledge.listed(names),
        hints=hints,
        seed=seed,
        out=out,
        base=base,
        backbone=backbone,
        train_backbone=train_backbone,
        recipe=recipe,
        balanced=balanced or None,
        decoders=decoders,
        size=size,
        draw_size=draw_size,
        effort=effort,
        max_minutes=max_minutes,
        device=device,
        overwrite=overwrite,
    )
    echo(f"Saved the model in {out}. Open {out / 'report.html'} to see what it found.")
