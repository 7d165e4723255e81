"""How often the report's misfiled flag is right: python benchmarks/report_flags.py SHOP"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import record

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.dataset import take
from mvdzoo.data.public import load_sample
from mvdzoo.groups.survey import Survey
from mvdzoo.report.findings import examine


def score(data, view, name):
    """A twentieth of the items pass `view` on to each other."""
    moved = np.random.default_rng(1).choice(len(data), len(data) // 20, replace=False)
    home = np.arange(len(data))
    home[moved] = np.roll(moved, 1)
    data = replace(data, views={**data.views, view: take(data.views[view], home.tolist())})
    entries = examine(Survey(MultiViewDisentangler.from_pretrained(name), data)).entries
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
    tasks = {
        "Shop, `photos-small`": (read_dataset(Path(sys.argv[1])), "back", "photos-small"),
        "MNIST, `edge-mnist`": (load_sample("edge-mnist"), "edge", "edge-mnist"),
    }
    record("report_flags", {name: score(*task) for name, task in tasks.items()})
