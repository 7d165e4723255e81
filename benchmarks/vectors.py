"""Feature-vector views on the field's nine benchmarks. FOLDER holds their `.mat` files.

python benchmarks/vectors.py accuracy FOLDER [SET...]
python benchmarks/vectors.py completion FOLDER [SET...]
python benchmarks/vectors.py contest FOLDER [SET...]    # pip install seaborn; --no-deps mvlearn
python benchmarks/vectors.py scaling
"""

import json
import logging
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from common import machine, python, read_result, record
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from mvdzoo.data import read_dataset
from mvdzoo.estimator import MultiViewClustering
from mvdzoo.evaluation import clustering_scores
from mvdzoo.evaluation.scores import match_clusters, percent
from mvdzoo.training import fit

SEEDS = range(5)
WITH_GAPS = ("MNIST_USPS", "BDGP", "Handwritten")
PUBLISHED = json.loads((Path(__file__).parent / "published.json").read_bytes())["feature_vectors"]
Sets = Annotated[list[str] | None, typer.Argument()]
app = typer.Typer(add_completion=False)


def shuffled(folder, name, seed):
    """Most of the files are sorted by class."""
    data = read_dataset(folder / f"{name}.mat")
    data = data.subset(np.random.default_rng(seed).permutation(len(data)).tolist())
    return [column.matrix for column in data.views.values()], np.array(data.labels)


def dense(matrix):
    return np.array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def split(views):
    cut = round(0.8 * views[0].shape[0])
    return [view[:cut] for view in views], [view[cut:] for view in views], cut


def with_gaps(views, rng):
    """Half of the items lose at least one view, and keep at least one."""
    views, count = [dense(view) for view in views], views[0].shape[0]
    lost = rng.integers(1, 2 ** len(views) - 1, count) * (rng.permutation(count) < count // 2)
    for index, view in enumerate(views):
        view[lost >> index & 1 == 1] = np.nan
    return views


def record_set(topic, name, figures):
    record("vectors", {topic: read_result("vectors").get(topic, {}) | {name: figures}})


def accuracy_run(folder, name, seed):
    views, labels = shuffled(folder, name, seed)
    rng, estimator = np.random.default_rng(seed), MultiViewClustering(len(set(labels)))
    estimator.set_params(random_state=seed)
    run = clustering_scores(labels, estimator.fit_predict(views))
    seen, unseen, cut = split(views)
    run["seen"] = clustering_scores(labels[:cut], estimator.fit_predict(seen))["acc"]
    named = match_clusters(labels[:cut], estimator.labels_)
    guesses = np.array([named.get(cluster) for cluster in estimator.predict(unseen).tolist()])
    run["held_out"] = percent((guesses == labels[cut:]).mean())
    if name in WITH_GAPS:
        run["gaps"] = clustering_scores(labels, estimator.fit_predict(with_gaps(views, rng)))["acc"]
    if seed == 0:
        noisy = [*views, rng.normal(size=(len(labels), 100))]
        run["noise"] = clustering_scores(labels, estimator.fit_predict(noisy))["acc"]
        run["noise_weight"] = float(estimator.view_weights_[-1])
    return run


@app.command()
def accuracy(folder: Path, sets: Sets = None):
    """On all items, on held-out items, with gaps, and with a view of noise."""
    for name in sets or PUBLISHED:
        record_set("accuracy", name, [accuracy_run(folder, name, seed) for seed in SEEDS])


@app.command()
def completion(folder: Path, sets: Sets = None):
    """Each view of held-out items from their others: our squared error over a baseline's."""
    for name in sets or PUBLISHED:
        views, labels = shuffled(folder, name, 0)
        seen, unseen, _ = split([dense(view) for view in views])
        model = fit(seen, len(set(labels)), progress=False)
        clusters, ratios = model.cluster(seen).numpy(), {"cluster_mean": [], "ridge": []}
        for index, view in enumerate(model.view_names):
            given = [None if other == index else x for other, x in enumerate(unseen)]
            means = np.stack([seen[index][clusters == c].mean(0) for c in range(model.n_clusters)])
            known, new = (np.hstack(x[:index] + x[index + 1 :]) for x in (seen, unseen))
            # The ridge gets the better of raw and standardised input, by its own validation.
            ridges = [
                (RidgeCV(np.logspace(-3, 6, 10)).fit(scale(known), seen[index]), scale)
                for scale in (np.asarray, StandardScaler().fit(known).transform)
            ]
            ridge, scale = max(ridges, key=lambda pair: pair[0].best_score_)
            guesses = model.complete(given)[view].numpy(), means[model.cluster(given)]
            ours, *others = (
                np.square(guess - unseen[index]).mean()
                for guess in (*guesses, ridge.predict(scale(new)))
            )
            for found, other in zip(ratios.values(), others, strict=True):
                found.append(round(float(ours / other), 3))
        record_set("completion", name, ratios)


@app.command()
def contest(folder: Path, sets: Sets = None):
    """Against mvlearn, which gets z-scored views and a neighbour graph."""
    from mvlearn.cluster import MultiviewCoRegSpectralClustering

    for name in sets or PUBLISHED:
        views, labels = shuffled(folder, name, 0)
        count, scaled = len(set(labels)), [StandardScaler().fit_transform(dense(x)) for x in views]
        theirs = MultiviewCoRegSpectralClustering(count, affinity="nearest_neighbors")
        figures = {}
        for who, estimator, given in (
            ("ours", MultiViewClustering(count), views),
            ("mvlearn", theirs, scaled),
        ):
            start = time.perf_counter()
            clusters = estimator.set_params(random_state=0).fit_predict(given)
            seconds = round(time.perf_counter() - start, 2)
            figures[who] = {"seconds": seconds, "acc": clustering_scores(labels, clusters)["acc"]}
        record_set("contest", name, figures)
    record("vectors", {"machine": machine()})


@app.command()
def scaling():
    """A default fit, and clustering all the items, each size in a new process."""
    runs = [json.loads(python(__file__, "synthetic", count)) for count in (10_000, 100_000)]
    record("vectors", {"scaling": runs, "machine": machine()})


@app.command(hidden=True)
def synthetic(count: int):
    import resource

    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=count)
    hidden = 4 * np.eye(10)[labels] + rng.normal(size=(count, 10))
    views = [
        np.tanh(hidden @ rng.normal(size=(10, width)) / 4) + rng.normal(size=(count, width))
        for width in (500, 200, 100)
    ]
    start = time.perf_counter()
    clusters = fit(views, 10, progress=False).cluster(views).cpu()
    figures = {"items": count, "seconds": round(time.perf_counter() - start, 1)}
    figures["gigabytes"] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)
    print(json.dumps(figures | {"acc": clustering_scores(labels, clusters)["acc"]}))


if __name__ == "__main__":
    logging.getLogger("mvdzoo").setLevel(logging.ERROR)
    app()
