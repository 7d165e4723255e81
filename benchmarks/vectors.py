"""Feature-vector views on the field's nine benchmarks. FOLDER holds their `.mat` files.

python benchmarks/vectors.py accuracy FOLDER [SET...]
python benchmarks/vectors.py uneven FOLDER [SET...]
python benchmarks/vectors.py text FOLDER
python benchmarks/vectors.py completion FOLDER [SET...]
python benchmarks/vectors.py contest FOLDER [SET...]    # pip install seaborn; --no-deps mvlearn
python benchmarks/vectors.py count
python benchmarks/vectors.py scaling
"""

import json
import logging
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from common import machine, python, read_result, record
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

from mvdzoo.clustering.count import estimate_count
from mvdzoo.data import read_dataset
from mvdzoo.estimator import MultiViewClustering
from mvdzoo.evaluation import clustering_scores
from mvdzoo.evaluation.scores import match_clusters, percent
from mvdzoo.training import fit

SEEDS = range(3)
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
    if seed:
        return run
    seen, unseen, cut = split(views)
    run["seen"] = clustering_scores(labels[:cut], estimator.fit_predict(seen))["acc"]
    named = match_clusters(labels[:cut], estimator.labels_)
    guesses = np.array([named.get(cluster) for cluster in estimator.predict(unseen).tolist()])
    run["held_out"] = percent((guesses == labels[cut:]).mean())
    if name in WITH_GAPS:
        run["gaps"] = clustering_scores(labels, estimator.fit_predict(with_gaps(views, rng)))["acc"]
    holed = [np.where(rng.random(view.shape) < 0.1, np.nan, dense(view)) for view in views]
    run["cells"] = clustering_scores(labels, estimator.fit_predict(holed))["acc"]
    noisy = [*views, rng.normal(size=(len(labels), 100))]
    run["noise"] = clustering_scores(labels, estimator.fit_predict(noisy))["acc"]
    run["noise_weight"] = float(estimator.view_weights_[-1])
    return run


@app.command()
def accuracy(folder: Path, sets: Sets = None):
    """On all items, on held-out items, with gaps, and with a view of noise."""
    for name in sets or PUBLISHED:
        record_set("accuracy", name, [accuracy_run(folder, name, seed) for seed in SEEDS])


def uneven_run(folder, name, seed):
    views, labels = shuffled(folder, name, seed)
    classes = np.random.default_rng(seed).permutation(np.unique(labels))
    members = [np.flatnonzero(labels == label) for label in classes]
    shares = zip(members, np.geomspace(1, 1 / 20, len(classes)), strict=True)
    kept = np.sort(np.concatenate([rows[: max(1, round(len(rows) * x))] for rows, x in shares]))
    views, labels = [view[kept] for view in views], labels[kept]
    joined = StandardScaler().fit_transform(np.hstack([dense(view) for view in views]))
    found = {
        "ours": MultiViewClustering(len(classes), random_state=seed).fit_predict(views),
        "k_means": KMeans(len(classes), n_init=10, random_state=seed).fit_predict(joined),
    }
    return {who: clustering_scores(labels, clusters)["ari"] for who, clusters in found.items()}


@app.command()
def uneven(folder: Path, sets: Sets = None):
    """The classes are cut to shares from 1 down to 1/20, in equal ratios."""
    for name in sets or PUBLISHED:
        record_set("uneven", name, [uneven_run(folder, name, seed) for seed in SEEDS])


def shortened(words, length, rng):
    """Each text keeps about `length` of its words."""
    words = sparse.csr_array(words, dtype=float)
    words.data = 1.0 * (rng.random(words.nnz) < length * words.shape[0] / words.nnz)
    return words


def citations(labels, rng):
    """Each item cites about two others: popular ones, and four times in five of its own class."""
    popularity, links = rng.pareto(1.5, len(labels)) + 0.3, np.zeros((len(labels),) * 2)
    for item in np.repeat(np.arange(len(labels)), 1 + rng.poisson(1, len(labels))):
        chances = popularity * (labels == labels[item] if rng.random() < 0.8 else 1)
        links[item, rng.choice(len(labels), p=chances / chances.sum())] = 1
    return links


@app.command()
def text(folder: Path):
    """Short texts, and texts with simulated citations, made from bbcsport."""
    runs = {}
    for seed in SEEDS:
        (first, second), labels = shuffled(folder, "bbcsport_2view", seed)
        rng = np.random.default_rng(seed)
        words, links = shortened(first, 18, rng), citations(labels, rng)
        for name, views in {
            "Two views of 18 words": [words, shortened(second, 18, rng)],
            "One view of 30 words": [shortened(first, 30, rng)],
            "18 words and links": [words, links + links.T],
            "18 words, links out, in and both": [words, links, links.T, links + links.T],
        }.items():
            clusters = MultiViewClustering(5, random_state=seed).fit_predict(views)
            runs.setdefault(name, []).append(clustering_scores(labels, clusters))
    record("vectors", {"text": runs})


@app.command()
def count():
    """The estimate for 1,000 Gaussian groups of ten."""
    torch.manual_seed(0)
    points = torch.randn(1000, 64).repeat(10, 1) + 0.5 * torch.randn(10_000, 64)
    record("vectors", {"count": estimate_count(torch.nn.functional.normalize(points))})


def best_r2(others, factors):
    """Of any one factor, by cross-validated ridge regression."""
    factors, probe = (
        factors[:, factors.any(0)],
        RidgeCV(np.logspace(0, 5, 6), alpha_per_target=True),
    )
    guesses = cross_val_predict(probe, StandardScaler().fit_transform(others), factors, cv=3)
    return round(float(r2_score(factors, guesses, multioutput="raw_values").max()), 3)


@app.command()
def completion(folder: Path, sets: Sets = None):
    """Each view of held-out items from their others: our squared error over a baseline's.

    And how well their others predict each of its specific factors.
    """
    for name in sets or PUBLISHED:
        views, labels = shuffled(folder, name, 0)
        seen, unseen, _ = split([dense(view) for view in views])
        model = fit(seen, len(set(labels)), progress=False)
        clusters, ratios = model.cluster(seen).numpy(), {"cluster_mean": [], "ridge": []}
        factors = [model.encode_specific(x) for x in (seen, unseen)]
        r2 = {"r2_fitted": [], "r2_held_out": []}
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
            for found, given, codes in zip(r2.values(), (known, new), factors, strict=True):
                found.append(best_r2(given, codes[view].numpy()))
        record_set("completion", name, ratios | r2)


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
