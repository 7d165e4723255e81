"""The jobs that users bring: unequal clusters, missing views, fine-tuning.

python benchmarks/own_pictures.py --help
"""

from pathlib import Path

import numpy as np
import torch
import typer
from common import record
from sklearn.datasets import load_digits

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.public import load_public
from mvdzoo.evaluation import clustering_scores
from mvdzoo.evaluation.disentanglement import psnr
from mvdzoo.evaluation.scores import k_means_scores, percent
from mvdzoo.inference import Pass
from mvdzoo.training import fit

app = typer.Typer()
load = MultiViewDisentangler.from_pretrained


@torch.no_grad()
def backbone_features(model, x):
    """The frozen backbone's own features, without the colour histogram."""
    features = torch.cat(list(Pass(model, x).item_features()))
    return model.encoder.semantic(features)


@app.command()
def frozen_k_means(data: Path):
    """The baseline for eth-80: k-means on its frozen backbone's features of the test items."""
    test = load_public("eth-80", "test", data)
    features = backbone_features(load("eth-80"), test).numpy()
    record(
        "own_pictures", {"eth_80_frozen_k_means": k_means_scores(features, np.array(test.labels))}
    )


def fitted_scores(items, n_clusters, recipe, **options):
    model = fit(items.views, n_clusters, recipe=recipe, decoders=False, progress=False, **options)
    return clustering_scores(items.labels, model.cluster(items.views))


@app.command()
def backbones(data: Path):
    """On a third of ETH-80's training items: frozen k-means, and `fit` frozen and trained."""
    train = load_public("eth-80", "train", data)
    items = train.subset(range(0, len(train), 3))
    features = backbone_features(load("eth-80"), items).numpy()
    figures = {
        "k_means": k_means_scores(features, np.array(items.labels))["acc"],
        "frozen": fitted_scores(items, 8, "photos-timm")["acc"],
        "trained": fitted_scores(items, 8, "photos-trained", train_backbone=True)["acc"],
    }
    record("own_pictures", {"backbones": figures})


@app.command()
def unequal(data: Path, draws: int = 8):
    """Default clusters of 180, 15 and 5 training items, from three random classes each time."""
    random, figures = np.random.default_rng(2), {}
    for name, recipe in (
        ("edge-mnist", "small"),
        ("edge-fmnist", "small"),
        ("eth-80", "photos-small"),
    ):
        train = load_public(name, "train", data)
        if name == "eth-80":  # it has only 91 items a class, so each picture is an item
            pictures = list(train.rows())
            train = read_dataset([p.path for p in pictures], labels=[p.label for p in pictures])
        labels, scores = np.array(train.labels), []
        for _ in range(draws):
            classes = zip(random.permutation(np.unique(labels)), (180, 15, 5), strict=False)
            rows = [random.permutation(np.flatnonzero(labels == c))[:n] for c, n in classes]
            scores.append(fitted_scores(train.subset(np.concatenate(rows).tolist()), 3, recipe))
        figures[name] = {key: sorted(score[key] for score in scores) for key in ("acc", "ari")}
    record("own_pictures", {"unequal": figures})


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
        fit(pictures[::2], base=model), pictures[1::2], targets[1::2]
    )
    record("own_pictures", {"digits": figures})


if __name__ == "__main__":
    app()
