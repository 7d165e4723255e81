"""Each feature by each route, at a small and a large size, to show where time is lost.

python benchmarks/survey.py DATA WORK

Figures are CPU seconds in a warm process. The command line and torch.hub also load the model.
"""

import contextlib
import io
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import photo_tasks as tasks
import torch
import typer
from common import ROOT, record
from PIL import Image

from mvdzoo import Gallery, MultiViewDisentangler, Text
from mvdzoo.cli import app
from mvdzoo.data.public import load_sample
from mvdzoo.training import fit

load = MultiViewDisentangler.from_pretrained
NAMES = ["fruit", "vegetable", "carton"]


def hub(name):
    return torch.hub.load(str(ROOT), name.replace("-", "_"), source="local")


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app([str(argument) for argument in arguments], standalone_mode=False)


def routes(job, model, name, arrays, files, *arguments):
    """`job(model, x)` from arrays, from files and by torch.hub, and the command that does it."""
    found = {"arrays": partial(job, model, arrays), "files": partial(job, model, files)}
    if arguments:
        found["command line"] = partial(command, arguments[0], name, *arguments[1:])
    if isinstance(name, str):
        found["hub"] = lambda: job(hub(name), arrays)
    return found


def saved(arrays, folder):
    folder.mkdir()
    for index, array in enumerate(arrays):
        Image.fromarray(array).save(folder / f"{index:05}.png", compress_level=1)
    return folder


def digits(count, scratch):
    """With a network this quick, any other cost shows."""
    sample, model = load_sample(), load("edge-mnist")
    arrays = np.resize(sample.views["image"].numpy(), (count, 28, 28))
    arrays[:, 14, 14] ^= np.uint8(np.arange(count) // len(sample))  # no two are the same
    folder, hints = saved(arrays, scratch / "digits"), [None] * count
    hints[:20] = sample.labels[:20]
    known = {"id": [f"{index:05}.png" for index in range(20)], "name": hints[:20]}
    pd.DataFrame(known).to_csv(table := scratch / "hints.csv", index=False)
    by = model, "edge-mnist", arrays, folder
    index = ("index", folder, "-o", scratch / "digits.gallery")
    (synced := Gallery(model)).sync(folder)
    return {
        "digits: consistent code": routes(lambda m, x: m.encode_consistent(x), *by),
        "digits: specific code": routes(
            lambda m, x: m.encode_specific(x), *by, "embed", folder, "-o", scratch / "codes.npz"
        ),
        "digits: hints": routes(
            lambda m, x: m.cluster(x, hints=hints), *by, "cluster", folder, "--hints", table
        ),
        "digits: complete": routes(
            lambda m, x: m.complete(x), *by, "complete", folder, "-o", scratch / "drawn"
        ),
        "digits: first sync": routes(lambda m, x: Gallery(m).add(x), *by, *index)
        | {"files": lambda: Gallery(model).sync(folder)},
        "digits: sync, nothing new": {
            "files": lambda: synced.sync(folder),
            "command line": partial(command, "index", "edge-mnist", *index[1:]),
        },
    }


def photos(paths, scratch):
    arrays = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])
    folder, model = saved(arrays, scratch / "photos"), load("photos")
    clusters, by = torch.arange(len(paths)) % 2, (model, "photos", arrays, folder)
    gallery = Gallery(model)
    gallery.add(folder)
    gallery.save(stored := scratch / "photos.gallery")
    words = [f"{path.parent.name.replace('-', ' ')} on a shelf" for path in paths]
    named = ("cluster", folder, "--names", ",".join(NAMES))
    return {
        "photos: specific code": routes(
            lambda m, x: m.encode_specific(x), *by, "embed", folder, "-o", scratch / "codes.npz"
        ),
        "photos: names": routes(lambda m, x: m.cluster(x, names=NAMES), *by, *named),
        "photos: describe": routes(
            lambda m, x: m.describe(x, clusters), *by, "cluster", folder, "-k", 2
        ),
        "text: search": {
            "arrays": lambda: gallery.search(Text(words)),
            "command line": partial(
                command, "search", "photos", stored, *(f"--text={text}" for text in words)
            ),
            "hub": lambda: Gallery.load(stored, hub("photos")).search(Text(words)),
        },
    }


def tables(count, scratch):
    random, kinds = np.random.default_rng(0), np.arange(count) % 4
    arrays = {
        view: np.float32(3 * random.normal(size=(4, dim))[kinds] + random.normal(size=(count, dim)))
        for view, dim in (("genes", 100), ("lipids", 20))
    }
    (folder := scratch / "tables").mkdir()
    for view, rows in arrays.items():
        frame = pd.DataFrame(rows).add_prefix(view).rename(index="item{}".format)
        frame.to_csv(folder / f"{view}.csv", index_label="id")
    model = fit({view: rows[:200] for view, rows in arrays.items()}, 4, progress=False)
    model.save_pretrained(name := scratch / "model")
    clusters, by = model.cluster(arrays), (model, name, arrays, folder)
    return {
        "tables: cluster": routes(lambda m, x: m.cluster(x), *by, "cluster", folder),
        "tables: describe": routes(lambda m, x: m.describe(x, clusters), *by),
    }


def cpu_seconds(work):
    start = time.process_time()
    work()
    return round(time.process_time() - start, 2)


def main(data: Path, work: Path, most_photos: int = 16):
    paths, figures = list(tasks.Sets(data, work).test)[::29], {}
    for prepare, sizes in (
        (digits, (40, 4000)),
        (tables, (200, 20_000)),
        (lambda count, scratch: photos(paths[:count], scratch), (4, most_photos)),
    ):
        for lap, count in enumerate((sizes[0], *sizes)):  # the first lap pays for the imports
            with tempfile.TemporaryDirectory() as scratch:
                for feature, jobs in prepare(count, Path(scratch)).items():
                    if lap:
                        times = {route: cpu_seconds(job) for route, job in jobs.items()}
                        figures.setdefault(feature, {})[count] = times
                    else:
                        next(iter(jobs.values()))()
    record("survey", {"features": figures})


if __name__ == "__main__":
    typer.run(main)
