"""Real photos, no training: group products, find one from a new angle, catch a misfiled photo.

COIL-100 (Nene, Nayar and Murase, 1996) stands in for a catalogue.

    python examples/products.py            # downloads COIL-100
    python examples/products.py DATA       # a folder that holds coil-100.zip
"""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.public import pose_files

ANGLES = {"front": 0, "side": 90, "back": 180}
TURNS = (-15, 0, 15)  # each object is set down three times, which gives three items


def make_catalogue(files, objects):
    """photos/front/07-2.png and so on, with every fifth back view left out."""
    items = [(number, turn) for number in range(1, objects + 1) for turn in TURNS]
    for index, (number, turn) in enumerate(items):
        for view, angle in ANGLES.items():
            if view != "back" or index % 5:
                target = Path("photos", view, f"{number:02}-{TURNS.index(turn)}.png")
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(files[f"obj{number}", (angle + turn) % 360], target)


def main(
    data: Annotated[Path | None, typer.Argument()] = None,
    objects: int = 20,
    name: str = "photos-small",
):
    if Path("photos").exists():
        raise SystemExit("There is already a folder photos/ here. Run this in an empty folder.")
    files = {(obj, angle): path for path, obj, _, angle in pose_files("coil-100", data)}
    make_catalogue(files, objects)
    shutil.copy(files["obj1", 180], "photos/back/02-1.png")  # filed under the wrong product

    photos, model = read_dataset("photos"), MultiViewDisentangler.from_pretrained(name)
    print(photos.summary())
    print("items per group:", model.cluster(photos, n_clusters=objects).bincount().tolist())

    gallery = Gallery(model)
    gallery.add(photos)
    # No photo in the catalogue shows an object from 270°.
    snapshots = [files[f"obj{number}", 270] for number in range(1, objects + 1)]
    _, found = gallery.search(snapshots, top=1)
    right = sum(ids[0].startswith(f"{number:02}-") for number, ids in enumerate(found, 1))
    print(f"found the right object for {right} of {objects} snapshots")

    margins = model.mismatch(photos)["back"].nan_to_num(-1)
    print("the most suspect back is that of", photos.ids[int(margins.argmax())])


if __name__ == "__main__":
    typer.run(main)
