"""Time the reading of tables against pandas, and the listing of folders.

python benchmarks/reading.py
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from common import machine, race, record

from mvdzoo.data import read_dataset

SHAPES = ((60, 20_000), (200, 20_000), (2000, 2000), (100_000, 20))
LAYOUTS = {
    "IMG_0042.jpg": lambda item, view: f"IMG_{3 * item + view:05}.jpg",
    "sku42_front.jpg": lambda item, view: f"sku{item}_{('front', 'back', 'side')[view]}.jpg",
    "front/42.jpg": lambda item, view: f"{('front', 'back', 'side')[view]}/{item}.jpg",
    "sku42/front.jpg": lambda item, view: f"sku{item}/{('front', 'back', 'side')[view]}.jpg",
}


def table_seconds(path, rows, columns):
    values = np.random.default_rng(0).lognormal(size=(rows, columns)).round(4)
    if rows < 100:  # counts, which pandas parses fastest
        values = (values * 30).astype(int)
    lines = (f"S{row}," + ",".join(map(str, cells)) for row, cells in enumerate(values.tolist()))
    header = "sample," + ",".join(f"gene{column}" for column in range(columns))
    path.write_text("\n".join([header, *lines]))
    contenders = {
        "ours": lambda: read_dataset(path),
        "pandas": lambda: pd.read_csv(path, index_col=0),
    }
    return race(contenders, rounds=2)


def microseconds_a_file(root, name, items):
    for item in range(items):
        for view in range(3):
            (path := root / name(item, view)).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return race({"ours": lambda: read_dataset(root)}, rounds=2)["ours"] / (3 * items) * 1e6


def main(items: int = 10_000):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        tables = {
            f"{rows:,} × {columns:,}": table_seconds(Path(scratch, "rna.csv"), rows, columns)
            for rows, columns in SHAPES
        }
        folders = {
            example: microseconds_a_file(Path(scratch, str(number)), name, items)
            for number, (example, name) in enumerate(LAYOUTS.items())
        }
    record(
        "reading", {"machine": machine(), "tables": tables, "files": 3 * items, "folders": folders}
    )


if __name__ == "__main__":
    typer.run(main)
