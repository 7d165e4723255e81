"""Commands that use a trained model."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from mvdzoo.cli.options import (
    Device,
    Input,
    Model,
    Output,
    OutputOrStdout,
    Pattern,
    Seed,
    Skip,
    open_data,
    open_model,
)
from mvdzoo.files import atomic_path
from mvdzoo.outputs import file_name, write_table, write_text

app = Typer()


@app.command(epilog="Example: mvdzoo demo -o digits.png")
def demo(out: Output = Path("generated.png"), device: Device = None) -> None:
    """Cluster a sample of real digits, and draw new ones."""
    from mvdzoo.demo import run_demo

    echo(run_demo(out, device))


@app.command("list", epilog="Example: mvdzoo list")
def list_zoo() -> None:
    """List the zoo's models."""
    from mvdzoo.checkpoints.registry import registry

    for name, entry in registry().items():
        echo(f"{name:<12} {entry['description']}")


@app.command(epilog="Example: mvdzoo cluster edge-mnist digits/ -o clusters.csv")
def cluster(
    model: Model,
    input: Input,
    out: OutputOrStdout = None,
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Write each item's cluster as CSV: id, cluster, name, confidence."""
    loaded, data = open_model(model, device), open_data(input, pattern, skip, out)
    confidences, clusters = loaded.cluster_probs(data).max(1)
    rows = (
        (item, found, loaded.cluster_names[found], round(confidence, 4))
        for item, found, confidence in zip(
            data.ids, clusters.tolist(), confidences.tolist(), strict=True
        )
    )
    write_table(out, ("id", "cluster", "name", "confidence"), rows)


@app.command(epilog="Example: mvdzoo embed edge-mnist digits/ -o codes.npz")
def embed(
    model: Model,
    input: Input,
    out: Output,
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Write the codes as .npz: ids, consistent, specific_<view>."""
    import numpy as np

    loaded, data = open_model(model, device), open_data(input, pattern, skip, out)
    encoding = loaded.encode(data)
    codes = {"consistent": encoding.consistent}
    codes |= {f"specific_{view}": code for view, code in encoding.specific.items()}
    arrays = {name: code.cpu().numpy() for name, code in codes.items()}
    with atomic_path(out) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, ids=np.array(data.ids, dtype=str), **arrays)


@app.command(epilog="Example: mvdzoo search run/ snapshot.jpg photos/ --top 3")
def search(
    model: Model,
    query: Annotated[Path, Argument(help="The picture or pictures to look for.")],
    gallery: Annotated[Path, Argument(help="The items to look among.")],
    top: Annotated[int, Option("--top", "-k", help="Matches per query.")] = 5,
    out: OutputOrStdout = None,
    pattern: Annotated[str | None, Option(help="The gallery folder's layout.")] = None,
    query_pattern: Annotated[str | None, Option(help="The query folder's layout.")] = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Find the most similar items, as CSV: query, rank, id, similarity."""
    from mvdzoo.search import search as find

    loaded = open_model(model, device)
    wanted, known = (
        open_data(query, query_pattern, skip, out),
        open_data(gallery, pattern, skip, out),
    )
    scores, indices = (part.tolist() for part in find(loaded, wanted, known, top))
    rows = (
        (item, rank + 1, known.ids[index], round(scores[row][rank], 4))
        for row, item in enumerate(wanted.ids)
        for rank, index in enumerate(indices[row])
    )
    write_table(out, ("query", "rank", "id", "similarity"), rows)


@app.command(epilog="Example: mvdzoo generate edge-mnist 7 7 3 -o digits.png")
def generate(
    model: Model,
    ids: Annotated[list[int] | None, Argument(help="Cluster ids. By default all.")] = None,
    out: Output = Path("generated.png"),
    count: Annotated[int, Option("--count", "-n", min=1, max=100, help="Items per id.")] = 1,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Draw new items into one picture: a column per id, a row per view."""
    from mvdzoo.grids import grid, save_image

    loaded = open_model(model, device)
    ids = ids or list(range(loaded.n_clusters))
    views = [view.split(len(ids)) for view in loaded.generate(ids * count, seed=seed).values()]
    save_image(grid([view[index] for index in range(count) for view in views]), out)


@app.command(epilog="Example: mvdzoo complete run/ photos/ -o drawn/")
def complete(
    model: Model,
    input: Input,
    out: Output,
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Draw each item's missing views, as OUT/<view>/<id>.png. Existing files are never replaced."""
    from mvdzoo.data.inputs import Inputs
    from mvdzoo.grids import save_image, to_image

    loaded, data = open_model(model, device), open_data(input, pattern, skip, out)
    inputs = Inputs(data, loaded.config)
    targets = {
        (view, row): out / file_name(view) / f"{file_name(data.ids[row])}.png"
        for view in loaded.view_names
        for row in inputs.rows_without(view)
    }
    if taken := next((path for path in targets.values() if path.exists()), None):
        raise FileExistsError(f"{taken} already exists. Choose an empty folder.")
    drawn = loaded.complete(data)
    for (view, row), path in targets.items():
        save_image(to_image(drawn[view][row]), path)
    echo(f"Drew {len(targets)} missing views into {out}")


@app.command(epilog="Example: mvdzoo evaluate edge-mnist labelled/ -o scores.json")
def evaluate(
    model: Model,
    input: Input,
    train: Annotated[
        Path | None, Option(help="Labelled data to fit the SVM and probes on.")
    ] = None,
    public: Annotated[
        str | None, Option(help="INPUT holds this public data set, such as edge-mnist.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Score only the cluster head.")] = False,
    out: OutputOrStdout = None,
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Score a model on labelled data, as JSON."""
    from mvdzoo.data.public import load_public
    from mvdzoo.evaluation import evaluate as score

    loaded = open_model(model, device)
    if public:
        tested, fitted = (
            load_public(public, "test", input),
            None if quick else load_public(public, "train", input),
        )
    else:
        tested = open_data(input, pattern, skip, out)
        fitted = None if train is None else open_data(train, pattern, skip, out)
    write_text(out, json.dumps(score(loaded, tested, train=fitted, quick=quick), indent=2) + "\n")


@app.command(epilog="Example: mvdzoo report edge-mnist digits/ -o report.html")
def report(
    model: Model,
    input: Input,
    out: Output = Path("report.html"),
    pattern: Pattern = None,
    skip: Skip = False,
    device: Device = None,
) -> None:
    """Write one offline page that shows what the model sees in the data."""
    from mvdzoo.report import write_report

    record = Path(model, "training.json")
    losses = json.loads(record.read_bytes())["losses"] if record.is_file() else None
    write_report(
        open_model(model, device), open_data(input, pattern, skip, out), out, losses=losses
    )
