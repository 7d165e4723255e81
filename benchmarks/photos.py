"""The photo models against plain DINOv2 and CLIP scripts.

python benchmarks/photos.py DATA WORK    # WORK keeps the unpacked sets and the features
"""

from functools import partial
from pathlib import Path

import numpy as np
import photo_tasks as tasks
import torch
import typer
from common import record

from mvdzoo.data import MultiViewDataset
from mvdzoo.training import fit

MODELS, SCRIPTS = ("photos", "photos-small"), ("dinov2", "clip")


def counts(model, sets):
    return {
        name: {"true": len(set(labels)), "estimated": len(model.cluster(views).unique())}
        for name, (views, labels) in sets.groupings().items()
    }


def k_means(model, sets):
    return {
        name: tasks.accuracy(
            labels, tasks.k_means_runs(model.encode_consistent(views), len(set(labels)))
        )
        for name, (views, labels) in sets.groupings().items()
    }


def swapped_backs(model, sets, draws=5):
    """How many of ten items with each other's backs are among the 12 most suspect."""
    found = []
    for seed in range(draws):
        backs, swapped = (
            list(sets.back),
            np.random.default_rng(seed).permutation(len(sets.back))[:10],
        )
        for row, back in zip(swapped, [backs[row] for row in np.roll(swapped, 1)], strict=True):
            backs[row] = back
        margins = model.mismatch({"main": list(sets.main), "back": backs})
        suspects = torch.stack(list(margins.values())).amax(0).topk(12).indices
        found.append(len(set(suspects.tolist()) & set(swapped.tolist())))
    return found


def products(sets, names):
    """Each product is an item, whose poses are its catalogue and training pictures."""
    photos = sets.catalogue | sets.train
    rows = [[path for path, label in photos.items() if label == name] for name in names]
    columns = {f"view{index}": list(column) for index, column in enumerate(zip(*rows, strict=True))}
    return MultiViewDataset(names, columns, naming="poses")


def catalogue_fit(name, untrained, sets):
    everything = list(sets.catalogue.values())
    seen = [label for index, label in enumerate(everything) if index % 4]
    train = partial(fit, decoders=False, progress=False)

    def scores(model, groups):
        queries = {k: {p: x for p, x in sets.test.items() if x in v} for k, v in groups.items()}
        return {k: tasks.recall(tasks.Model(model), q, sets.catalogue) for k, q in queries.items()}

    groups = {"seen": seen, "new": everything[::4]}
    fitted = train(products(sets, seen), backbone=name)
    first = train(products(sets, seen[::2]), backbone=name)
    second = train(products(sets, seen[1::2]), base=first)
    halves = {"old": seen[::2], "added": seen[1::2]}
    return {
        "untrained": scores(untrained, groups),
        "fitted": scores(fitted, groups),
        "first_half": scores(first, halves),
        "second_half": scores(second, halves),
    }


def fitted_groups(name, sets):
    """`fit` on the items of a grouping task: its clusters, and k-means on its codes."""
    figures = {}
    for task in ("shop", "office"):
        views, labels = sets.groupings()[task]
        count = len(set(labels))
        model = fit(views, count, backbone=name, decoders=False, progress=False)
        codes = model.encode(views, specific=False)
        figures[task] = {
            "cluster": tasks.accuracy(labels, [codes.probs.argmax(1)]),
            "k_means": tasks.accuracy(labels, tasks.k_means_runs(codes.consistent, count)),
        }
    return figures


def main(data: Path, work: Path):
    sets = tasks.Sets(data, work)
    tasks.remember_features(work)
    contenders = {name: tasks.Model(name) for name in MODELS}
    models = {name: contender.model for name, contender in contenders.items()}
    contenders |= {name: tasks.Script(name, work) for name in SCRIPTS}
    figures = {"tasks": {name: tasks.task_scores(x, sets) for name, x in contenders.items()}}
    for measure in (k_means, counts, swapped_backs):
        figures[measure.__name__] = {name: measure(model, sets) for name, model in models.items()}
    figures["fit"] = {name: catalogue_fit(name, model, sets) for name, model in models.items()}
    figures["fitted_groups"] = {name: fitted_groups(name, sets) for name in models}
    record("photos", figures)


if __name__ == "__main__":
    typer.run(main)
