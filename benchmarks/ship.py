"""Put the best of several `mvdzoo retrain` runs into the zoo, and score it.

python benchmarks/ship.py edge-mnist DATA runs/edge-mnist-0 runs/edge-mnist-1 runs/edge-mnist-2
python benchmarks/ship.py edge-mnist DATA    # only score the zoo's model
"""

import json
from pathlib import Path
from typing import Annotated

import typer
from common import record

from mvdzoo import MultiViewDisentangler
from mvdzoo.checkpoints.registry import REGISTRY_FILE, WEIGHTS_FOLDER, registry
from mvdzoo.checkpoints.storage import CONFIG, WEIGHTS, sha256_of
from mvdzoo.data.public import load_public
from mvdzoo.evaluation import evaluate
from mvdzoo.files import write_atomically, write_together
from mvdzoo.training.folder import RECORD


def pin(name, model):
    """Make `model` the zoo's model of this name, in half precision."""
    state, folder = model.saved_state(), WEIGHTS_FOLDER / name
    model.load_saved({k: v.half() if v.is_floating_point() else v for k, v in state.items()})
    files = model.checkpoint_files()
    write_together(folder, {file: files[file] for file in (CONFIG, WEIGHTS)})
    entries = registry()
    entries[name]["sha256"] = {file: sha256_of(folder / file) for file in (CONFIG, WEIGHTS)}
    write_atomically(REGISTRY_FILE, json.dumps(entries, indent=2) + "\n")


def choose(name, data, runs):
    records = {run: json.loads((run / RECORD).read_text()) for run in runs}
    # The choice is made before any label is read.
    chosen = min(runs, key=lambda run: records[run]["normalised_cut"])
    pin(name, MultiViewDisentangler.from_pretrained(chosen))

    test = load_public(name, "test", data)
    load = MultiViewDisentangler.from_pretrained
    summaries = [
        {
            "seed": records[run]["settings"]["seed"],
            "normalised_cut": round(records[run]["normalised_cut"], 5),
            "shipped": run == chosen,
            **evaluate(load(run), test, quick=True)["head"],
        }
        for run in runs
    ]
    record(name, {"runs": summaries})


def main(name: str, data: Path, runs: Annotated[list[Path] | None, typer.Argument()] = None):
    if runs:
        choose(name, data, runs)
    train, test = (load_public(name, split, data) for split in ("train", "test"))
    record(
        name, {"scores": evaluate(MultiViewDisentangler.from_pretrained(name), test, train=train)}
    )


if __name__ == "__main__":
    typer.run(main)
