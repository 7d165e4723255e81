"""Commands that train, export and publish models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from mvdzoo.cli.options import Device, Model, Output, Overwrite, Pattern, Seed, Skip, open_model

app = Typer()


@app.command(epilog="Example: mvdzoo fit photos/ -o run/ --n-clusters 8")
def fit(
    data: Annotated[Path, Argument(help="A folder, or a .csv, .npz or .mat file.")],
    out: Output,
    n_clusters: Annotated[
        int | None, Option("--n-clusters", "--clusters", "-k", help="By default, an estimate.")
    ] = None,
    base: Annotated[str | None, Option(help="A model to fine-tune.")] = None,
    backbone: Annotated[str | None, Option(help="A timm name, or 'compact'.")] = None,
    train_backbone: Annotated[bool, Option("--train-backbone", help="Do not freeze it.")] = False,
    recipe: Annotated[str | None, Option(help="A bundled recipe, or a TOML file.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Clusters are of one size.")] = False,
    effort: Annotated[float, Option(help="Multiplies the length of every stage.")] = 1.0,
    max_minutes: Annotated[float | None, Option(help="A time budget.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Train a model without labels. The same command resumes a stopped run."""
    from mvdzoo import training
    from mvdzoo.data import read_dataset

    training.fit(
        read_dataset(data, pattern=pattern, skip_unreadable=skip),
        n_clusters,
        seed=seed,
        out=out,
        base=base,
        backbone=backbone,
        train_backbone=train_backbone,
        recipe=recipe,
        balanced=balanced or None,
        effort=effort,
        max_minutes=max_minutes,
        device=device,
        overwrite=overwrite,
    )
    echo(f"Saved the model in {out}. Open {out / 'report.html'} to see what it found.")


@app.command(epilog="Example: mvdzoo retrain edge-mnist -o runs/edge-mnist")
def retrain(
    name: Annotated[str, Argument(help="A zoo name.")],
    out: Output,
    data: Annotated[Path | None, Option(help="Where the data set is; else it is fetched.")] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Train a zoo model again from its recipe, and name its clusters."""
    from mvdzoo.training.zoo import retrain as train

    train(name, out, root=data, seed=seed, device=device)
    echo(f"Saved the model in {out}.")


@app.command(epilog="Example: mvdzoo export edge-mnist -o edge-mnist.onnx")
def export(model: Model, out: Output) -> None:
    """Write the model as ONNX, with a dynamic batch."""
    from mvdzoo.export import export_onnx

    export_onnx(open_model(model, "cpu"), out)


@app.command(epilog="Example: mvdzoo publish --namespace my-team")
def publish(
    namespace: Annotated[str, Option(help="Your user or organisation on the Hub.")],
    private: Annotated[bool, Option("--private", help="Make new repos private.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Upload the zoo, with its cards, to the Hugging Face Hub."""
    from mvdzoo.checkpoints.hub import publish_zoo

    echo("\n".join(publish_zoo(namespace, private=private, overwrite=overwrite)))
