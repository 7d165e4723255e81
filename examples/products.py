"""The whole job on real photos: group products, find one from another angle, fill in a view.

COIL-100 (Nene, Nayar and Murase, 1996) stands in for a catalogue.

    python examples/products.py            # downloads COIL-100
    python examples/products.py DATA       # a folder that holds coil-100.zip
"""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from mvdzoo.data import read_dataset
from mvdzoo.data.public import pose_files
from mvdzoo.grids import grid
from mvdzoo.search import search
from mvdzoo.training import fit

ANGLES = {"front": 0, "side": 90, "back": 180}
TURNS = range(-15, 20, 5)  # each object is set down seven times, which gives seven items


def make_catalogue(files, objects):
    """photos/front/07-3.png and so on, with every fifth back view left out."""
    items = [(number, turn) for number in range(1, objects + 1) for turn in TURNS]
    for index, (number, turn) in enumerate(items):
        for view, angle in ANGLES.items():
            if view != "back" or index % 5:
                target = Path("photos", view, f"{number:02}-{TURNS.index(turn)}.png")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(files[f"obj{number}", (angle + turn) % 360], target)


def main(
    data: Annotated[Path | None, typer.Argument()] = None, objects: int = 20, effort: float = 1
):
    if Path("photos").exists():
        raise SystemExit("There is already a folder photos/ here. Run this in an empty folder.")
    files = {(name, angle): path for path, name, _, angle in pose_files("coil-100", data)}
    make_catalogue(files, objects)

    photos = read_dataset("photos")
    print(photos.summary())
    model = fit(photos, n_clusters=objects, out="run", effort=effort)
    print("items per cluster:", model.cluster(photos).bincount().tolist())

    # No training photo shows an object from 270°.
    snapshots = [files[f"obj{number}", 270] for number in range(1, objects + 1)]
    _, found = search(model, snapshots, photos, top=1)
    right = sum(photos.ids[i].startswith(f"{n:02}-") for n, i in enumerate(found[:, 0], 1))
    print(f"found the right object for {right} of {objects} snapshots")

    incomplete = photos.subset(range(0, len(photos), 5))
    grid([model.complete(incomplete)["back"]]).save("backs.png")
    print("Open run/report.html, and backs.png for the missing views.")


if __name__ == "__main__":
    typer.run(main)
