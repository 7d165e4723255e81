"""Views of different kinds: sketches against photos, and thermal against colour pictures.

python benchmarks/pairs.py DATA WORK                                # WORK keeps the unpacked sets
python benchmarks/pairs.py DATA WORK --model photos --task shoes    # one fit
"""

import json
import tempfile
import time
import zipfile
from pathlib import Path

import typer
from common import read_result, record

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.training import fit

VIEWS = {"shoes": ("photo", "sketch"), "roads": ("rgb", "thermal")}  # known, and asked


def recall(model, folder, known, asked):
    photos, queries = (sorted((folder / view).iterdir()) for view in (known, asked))
    gallery = Gallery(model)
    gallery.add(photos, ids=[path.stem for path in photos])
    found = gallery.search(queries, top=1)[1]
    right = sum(ids[0] == path.stem for ids, path in zip(found, queries, strict=True))
    return round(100 * right / len(queries), 1)


def measure(name, folder, views):
    untrained = recall(MultiViewDisentangler.from_pretrained(name), folder / "test", *views)
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        fit(folder / "train", backbone=name, decoders=False, out=out, report=False, progress=False)
        minutes = round((time.process_time() - start) / 60, 1)
        held_out = json.loads(Path(out, "training.json").read_text())["held_out"]
        fitted = recall(MultiViewDisentangler.from_pretrained(out), folder / "test", *views)
    return {"untrained": untrained, "fitted": fitted, "cpu_minutes": minutes, "held_out": held_out}


def main(data: Path, work: Path, model: str = "", task: str = ""):
    for each in [task] if task else VIEWS:
        if not (work / each).exists():
            zipfile.ZipFile(data / f"{each}.zip").extractall(work)
        for name in [model] if model else ("photos", "photos-small"):
            figures = {name: measure(name, work / each, VIEWS[each])}
            record("pairs", {each: read_result("pairs").get(each, {}) | figures})


if __name__ == "__main__":
    typer.run(main)
