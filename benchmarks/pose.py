"""Does the specific code of one photo find its pose, and can it be drawn in another cluster?

python benchmarks/pose.py codes DATA WORK     # about 2 minutes. WORK keeps the unpacked sets
python benchmarks/pose.py fitted DATA WORK    # one default fit
"""

import random
import re
from pathlib import Path

import numpy as np
import torch
import typer
from common import ROOT, record
from photo_tasks import Sets
from PIL import Image
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import MultiViewDataset
from mvdzoo.generation import targets
from mvdzoo.grids import grid
from mvdzoo.training import fit
from mvdzoo.training.perceptual import PerceptualNetwork

KINDS, ANIMALS = ("car", "cow", "cup", "dog", "horse"), ("cow", "dog", "horse")
TASK, OTHERS = range(1, 7), range(7, 11)  # ETH-80's objects, by number. Cars lack 4, 8 and 10
app = typer.Typer()


def level_photos(work, numbers):
    """ETH-80's photos from the side, at eight azimuths; their objects; and those azimuths."""
    found = (work.glob(f"eth-80/{kind}{n}/*-090-*.jpg") for kind in KINDS for n in numbers)
    paths = [path for own in found for path in sorted(own) if int(path.stem[-3:]) % 45 == 0]
    azimuths = np.array([int(path.stem[-3:]) for path in paths])
    return paths, np.array([path.parent.name for path in paths]), azimuths


def kinds_of(objects):
    return np.array([re.match("[a-z]+", name)[0] for name in objects])


def nearest(queries, known, allowed):
    similarity = F.normalize(queries) @ F.normalize(known).T
    return similarity.masked_fill(~torch.from_numpy(allowed), -2).argmax(1).numpy()


def share(hits):
    return round(100 * float(np.mean(hits)), 1)


def pose_task(codes, objects, azimuths):
    kinds = kinds_of(objects)
    among = {
        "other_objects": objects[:, None] != objects,
        "all_photos": ~np.eye(len(objects), dtype=bool),
        "other_kinds": kinds[:, None] != kinds,
    }
    return {k: share(azimuths[nearest(codes, codes, x)] == azimuths) for k, x in among.items()}


def other_sets(shop, coil, sets):
    garments = np.array([*sets.main.values(), *sets.back.values()])
    is_back = np.arange(len(garments)) >= len(sets.main)
    found = nearest(shop, shop, garments[:, None] != garments)
    objects, rows = np.array(list(sets.coil.values())), np.arange(len(coil))
    others = rows[:, None] != rows
    turn = (nearest(coil, coil, others & (objects[:, None] == objects)) - rows) % 12
    return {
        "shop_side": share(is_back[found] == is_back),
        "coil_next_pose": share(np.isin(turn, (1, 11))),
        "coil_same_object": share(objects[nearest(coil, coil, others)] == objects),
    }


def both_codes(model, paths):
    """Each photo is an item of its own."""
    encoding = model.encode(paths)
    return {"P": next(iter(encoding.specific.values())), "S": encoding.consistent}


def grey_pixels(paths):
    pixels = np.stack([Image.open(path).convert("L").resize((32, 32)) for path in paths])
    rows = torch.from_numpy(pixels).flatten(1).float()
    return rows - rows.mean(1, keepdim=True)


@app.command()
def codes(data: Path, work: Path):
    sets = Sets(data, work)
    task, others = level_photos(work, TASK), level_photos(work, OTHERS)
    photos = task[0], others[0], [*sets.main, *sets.back], list(sets.coil)
    contenders = {"grey pixels": [grey_pixels(paths) for paths in photos]}
    for name in ("photos", "photos-small"):
        model = MultiViewDisentangler.from_pretrained(name)
        encoded = [both_codes(model, paths) for paths in photos]
        contenders |= {f"{code} of `{name}`": [x[code] for x in encoded] for code in "PS"}
    figures = {
        name: {
            "task": pose_task(of_task, *task[1:]),
            "others": pose_task(of_others, *others[1:]),
            **other_sets(shop, coil, sets),
        }
        for name, (of_task, of_others, shop, coil) in contenders.items()
    }
    record("pose", {"codes": figures})


def three_poses(work):
    """Items of three random poses of the objects that the task leaves out."""
    rows, draw = [], random.Random(0).sample
    for name in dict.fromkeys(level_photos(work, OTHERS)[1]):
        paths = draw(sorted(work.glob(f"eth-80/{name}/*.jpg")), 39)
        rows += [paths[start : start + 3] for start in range(0, 39, 3)]
    views = {f"view{index}": [row[index] for row in rows] for index in range(3)}
    return MultiViewDataset([str(row) for row in range(len(rows))], views, naming="poses")


def carried_poses(model, work, specific, kinds, azimuths):
    """Each code is drawn in the cluster of each kind. Which real photo of it is that most like?"""
    paths, objects, known_azimuths = level_photos(work, OTHERS)
    network, known_kinds = PerceptualNetwork(True, torch.device("cpu")), kinds_of(objects)
    ids = model.cluster(paths)

    def look(pictures):
        return F.normalize(network.maps(pictures, 3)[2]).flatten(1)

    known, hits, drawn = look(targets(model, paths, "view0")), [], []
    for kind in KINDS:
        cluster = ids[known_kinds == kind].mode().values.repeat(len(specific))
        drawn.append(model.generate(cluster, specific={"view0": specific})["view0"])
        found = nearest(look(drawn[-1]), known, known_kinds == kind)
        hits.append(known_azimuths[found] == azimuths)
    hits, own = np.stack(hits, 1), kinds[:, None] == np.array(KINDS)
    animals = np.isin(kinds, ANIMALS)[:, None] & np.isin(KINDS, ANIMALS)
    pairs = {"own": own, "other": ~own, "other_animal": ~own & animals}
    return {name: share(hits[chosen]) for name, chosen in pairs.items()}, drawn


@app.command()
def fitted(data: Path, work: Path, backbone: str | None = None, out: Path | None = None):
    Sets(data, work)
    model = fit(three_poses(work), len(KINDS), backbone=backbone, out=out, report=False)
    paths, objects, azimuths = level_photos(work, TASK)
    specific, kinds = both_codes(model.cpu(), paths)["P"], kinds_of(objects)
    carried, drawn = carried_poses(model, work, specific, kinds, azimuths)
    figures = {"task": pose_task(specific, objects, azimuths), "carried": carried}
    record("pose", {"fitted": figures | {"backbone": model.config.encoder.kind}})
    shown = torch.arange(16) * (len(paths) - 1) // 15
    rows = [pictures[shown] for pictures in (targets(model, paths, "view0"), *drawn)]
    grid(rows).save(ROOT / "docs" / "images" / "poses.webp", quality=90)


if __name__ == "__main__":
    app()
