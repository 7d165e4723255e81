"""How often the report's misfiled flag is right: python benchmarks/report_flags.py SHOP FEATURES"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import record

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.dataset import take
from mvdzoo.data.inputs import Inputs
from mvdzoo.data.public import load_sample
from mvdzoo.report.findings import examine
from mvdzoo.training import fit


def score(data, view, model_for):
    """A twentieth of the items pass `view` on to each other."""
    moved = np.random.default_rng(1).choice(len(data), len(data) // 20, replace=False)
    home = np.arange(len(data))
    home[moved] = np.roll(moved, 1)
    data = replace(data, views={**data.views, view: take(data.views[view], home.tolist())})
    model = model_for(data)
    entries = examine(model, Inputs(data, model.config)).entries
    flagged = entries.misfiled()
    rivals = dict(zip(entries.item[flagged].tolist(), entries.rival[flagged].tolist(), strict=True))
    return {
        "items": len(data),
        "moved": len(moved),
        "found": len(rivals.keys() & set(moved)),
        "sent_home": sum(rivals.get(item) == int(home[item]) for item in moved),
        "false": len(rivals.keys() - set(moved)),
    }


if __name__ == "__main__":
    shop, features = map(Path, sys.argv[1:])
    load = MultiViewDisentangler.from_pretrained
    tasks = {
        "Shop, `photos-small`": (read_dataset(shop), "back", lambda _: load("photos-small")),
        "MNIST, `edge-mnist`": (load_sample("edge-mnist"), "edge", lambda _: load("edge-mnist")),
    }
    for name in ("CUB", "Handwritten"):
        vectors = read_dataset(features / f"{name}.mat")
        tasks[f"{name}, fitted"] = (vectors, vectors.view_names[-1], lambda data: fit(data, 10))
    record("report_flags", {name: score(*task) for name, task in tasks.items()})
