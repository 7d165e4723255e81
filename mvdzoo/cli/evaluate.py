"""Example: mvdzoo evaluate edge-mnist labelled/ -o scores.json"""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from mvdzoo.cli import options
from mvdzoo.outputs import write_text


def command(
    model: options.Model,
    input: options.Input,
    train: Annotated[
        Path | None, Option(help="Labelled data to fit the SVM and probes on.")
    ] = None,
    public: Annotated[
        str | None, Option(help="INPUT holds this public data set, such as edge-mnist.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Score only the cluster head.")] = False,
    out: options.OutputOrStdout = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Score a model on labelled data, as JSON."""
    from mvdzoo.data.public import load_public
    from mvdzoo.evaluation import evaluate as score

    loaded = options.open_model(model, device)
    if public:
        options.protect(out, (file for file in input.rglob("*") if file.suffix != ".json"))
        tested, fitted = (
            load_public(public, "test", input),
            None if quick else load_public(public, "train", input),
        )
    else:
        tested = options.open_data(input, pattern, skip, out)
        fitted = None if train is None else options.open_data(train, pattern, skip, out)
    write_text(out, json.dumps(score(loaded, tested, train=fitted, quick=quick), indent=2) + "\n")
