"""The jobs that users bring: search, missing views, fine-tuning, unequal and unfamiliar input.

python benchmarks/own_pictures.py --help
"""

import io
import zipfile
from pathlib import Path

import numpy as np
import torch
import typer
from common import record
from PIL import Image
from sklearn.datasets import load_digits
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.public import load_public, pose_files
from mvdzoo.evaluation import clustering_scores
from mvdzoo.evaluation.disentanglement import psnr
from mvdzoo.evaluation.scores import k_means_scores, percent
from mvdzoo.inference import Inference
from mvdzoo.search import search as find
from mvdzoo.training import fit

app = typer.Typer()
load = MultiViewDisentangler.from_pretrained
UNEQUAL_RECIPES = {"edge-mnist": "small", "edge-fmnist": "small", "eth-80": "photos-small"}


@torch.no_grad()
def item_features(model, x):
    return torch.cat(list(Inference(model, x).item_features()))


@app.command()
def frozen_k_means(data: Path):
    """The baseline for eth-80: k-means on its frozen backbone's features of the test items."""
    model, test = load("eth-80"), load_public("eth-80", "test", data)
    features = model.encoder.semantic(item_features(model, test)).numpy()
    record("own_pictures", {"eth_80_frozen_k_means": k_means_scores(features, test.labels)})


@app.command()
def unequal(data: Path, draws: int = 8):
    """Clusters of 180, 15 and 5 training items, from three random classes each time."""
    random, figures = np.random.default_rng(2), {}
    for name, recipe in UNEQUAL_RECIPES.items():
        train = load_public(name, "train", data)
        if name == "eth-80":  # it has only 91 items a class, so each picture is an item
            pictures = list(train.rows())
            train = read_dataset([p.path for p in pictures], labels=[p.label for p in pictures])
        labels, scores = np.array(train.labels), []
        for _ in range(draws):
            classes = zip(random.permutation(np.unique(labels)), (180, 15, 5), strict=False)
            rows = [random.permutation(np.flatnonzero(labels == c))[:n] for c, n in classes]
            items = train.subset(np.concatenate(rows).tolist())
            model = fit(items.views, 3, recipe=recipe, decoders=False, progress=False)
            scores.append(clustering_scores(items.labels, model.cluster(items.views)))
        figures[name] = {key: sorted(score[key] for score in scores) for key in ("acc", "ari")}
    record("own_pictures", {"unequal": figures})


@app.command()
def search(data: Path):
    """Fit on COIL-100's objects 1–50, then find each of 51–100 from a pose 90° away."""
    files = {(int(name[3:]), angle): path for path, name, _, angle in pose_files("coil-100", data)}
    random = np.random.default_rng(0)
    poses = [
        (n, 15 * group) for n in range(1, 51) for group in random.permutation(24).reshape(-1, 3)
    ]
    views = [[files[n, angles[view]] for n, angles in poses] for view in range(3)]
    model = fit(views, 50, recipe="photos-timm", decoders=False)
    unseen = [files[n, angle] for angle in range(0, 360, 30) for n in range(51, 101)]
    features, recalls = item_features(model, unseen), {}
    for name, codes in {
        "backbone": model.encoder.semantic(features),
        "with_colour": F.normalize(features),
        "fitted": F.normalize(model.consistent(features)),
    }.items():
        gallery = codes.view(12, 50, -1)
        found = (gallery.roll(3, 0) @ gallery.mT).argmax(2)
        recalls[name] = percent((found == torch.arange(50)).float().mean())
    record("own_pictures", {"recall_at_1": recalls})


@app.command()
def familiarity(data: Path):
    """The share of each kind of picture that edge-mnist calls unfamiliar."""
    with zipfile.ZipFile(data / "grocery.zip") as archive:
        names = [name for name in archive.namelist() if "/test/" in name and name.endswith(".jpg")]
        photos = [Image.open(io.BytesIO(archive.read(name))) for name in names[::2]]
    digits, random = load_public("edge-mnist", "test", data), np.random.default_rng(0)
    greys = random.uniform(0, 1, (200, 1, 1)) + random.normal(0, 0.01, (200, 100, 100))
    kinds = {
        "MNIST's test digits": digits,
        "scikit-learn's digits": load_digits().images / 16,
        "Fashion-MNIST's test garments": load_public("edge-fmnist", "test", data),
        "Grocery photos": photos,
        "Blank pictures with faint noise": greys.clip(0, 1),
        "Digits with shuffled pixels": random.permuted(
            digits.views["image"][:200].flatten(1).numpy(), axis=1
        ).reshape(-1, 28, 28),
    }
    model = load("edge-mnist")
    shares = {
        kind: percent((model.familiarity(x) < 0.5).float().mean()) for kind, x in kinds.items()
    }
    record("own_pictures", {"unfamiliar": shares})


@app.command()
def digits(data: Path):
    """Missing views, completion, and fine-tuning on scikit-learn's 8×8 digits."""
    model = load("edge-mnist")
    train, test = (load_public("edge-mnist", split, data) for split in ("train", "test"))
    labels, known = (torch.tensor([int(label) for label in s.labels]) for s in (test, train))

    def accuracy(model, x, labels):
        return percent((model.cluster(x) == labels).float().mean())

    mixed = {
        view: [None if item % 3 == gap else picture for item, picture in enumerate(pictures)]
        for gap, (view, pictures) in enumerate(test.views.items())
    }
    figures = {
        f"{view}_alone": accuracy(model, {view: x}, labels) for view, x in test.views.items()
    }
    figures["two_thirds_missing"] = accuracy(model, mixed, labels)
    first = {view: pictures[:1000] for view, pictures in test.views.items()}
    found = find(model, {"edge": first["edge"]}, {"image": first["image"]}, top=1)[1][:, 0]
    figures["edge_finds_image"] = percent((found == torch.arange(1000)).float().mean())
    truth = test.views["image"] / 255
    means = torch.stack(
        [(train.views["image"][known == digit] / 255).mean(0) for digit in range(10)]
    )
    figures["completed_psnr"] = psnr(model.complete({"edge": test.views["edge"]})["image"], truth)
    figures["class_mean_psnr"] = psnr(means[labels], truth)

    shifted = load_digits()
    pictures, targets = shifted.images / 16, torch.tensor(shifted.target)
    figures["shifted_before"] = accuracy(model, pictures[1::2], targets[1::2])
    figures["shifted_after"] = accuracy(
        fit(pictures[::2], base=model, decoders=False), pictures[1::2], targets[1::2]
    )
    record("own_pictures", {"digits": figures})


if __name__ == "__main__":
    app()
