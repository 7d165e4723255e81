"""Names, hints and descriptions.

python benchmarks/hints.py photos WORK       # WORK holds grocery/, office/ and aerial/, unpacked
python benchmarks/hints.py vectors FOLDER    # the nine .mat files
"""

import logging
from pathlib import Path

import numpy as np
import torch
import typer
from common import record
from photo_tasks import remember_features
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.data.batch import Batch
from mvdzoo.encoders.text import text_vectors
from mvdzoo.evaluation import clustering_scores
from mvdzoo.groups.assignment import assign_surveyed, guidance_for
from mvdzoo.groups.description import describe
from mvdzoo.groups.survey import Survey
from mvdzoo.inference import Inference
from mvdzoo.training import fit

DRAWS = range(5)
# Aerial's folder names, as plain words.
SPACED = (
    *("baseball diamond", "dense residential", "golf course", "medium residential", "parking lot"),
    *("mobile home park", "sparse residential", "storage tanks", "tennis court"),
)
# Model-labelled: suggested words that mean a class, beside the class's own name.
ALSO = {
    "back pack": "backpack",
    "bike": "bicycle",
    "bike helmet": "helmet",
    "bottle": "pop bottle, water bottle",
    "desk chair": "swivel chair",
    "desk lamp": "lamp, table lamp",
    "desktop computer": "computer system, personal computer",
    "headphones": "headset",
    "laptop computer": "laptop",
    "monitor": "computer monitor",
    "mug": "coffee cup, coffee mug",
    "paper notebook": "notebook",
    "phone": "telephone set, desk phone",
    "ring binder": "binder",
    "trash can": "dustbin, garbage can, bin",
    "airplane": "aircraft, plane",
    "beach": "seashore",
    "buildings": "building complex",
    "dense residential": "housing, residential area, residential district",
    "medium residential": "suburb, residential area, residential district",
    "sparse residential": "country house, ranch house",
    "harbor": "marina",
    "storage tanks": "storage tank",
}
app = typer.Typer(add_completion=False)


def percent(right):
    return round(100 * float(np.mean(right)), 2)


def drawn(labels, count, seed):
    """`count` random items of each class keep their label, and the others get −1."""
    hints, random = np.full(len(labels), -1), np.random.default_rng(seed)
    for label in np.unique(labels):
        hints[random.permutation((labels == label).nonzero()[0])[:count]] = label
    return hints


def uneven(labels, absent):
    """Every fifth class is absent; the classes are in turn whole, a quarter and a seventh."""
    rows = [(labels == label).nonzero()[0] for label in np.unique(labels)]
    cut = [own[: max(1, len(own) // (1, 4, 7)[label % 3])] for label, own in enumerate(rows)]
    return np.concatenate([own for label, own in enumerate(cut) if label % 5 != absent])


def features_of(model, paths):
    with torch.no_grad():
        return torch.cat(list(Inference(model, paths).item_features()))


class Photos:
    """What `model.assign` does, on features that are computed once."""

    def __init__(self, model, paths):
        self.model, self.paths, self.features = model, paths, features_of(model, paths)
        folders, self.labels = np.unique([path.parent.name for path in paths], return_inverse=True)
        spaced = {name.replace(" ", ""): name for name in SPACED}
        self.names = [
            spaced.get(x, x.replace("-", " ").replace("_", " ")) for x in map(str, folders)
        ]

    def survey(self, rows=slice(None)):
        paths, features = list(np.array(self.paths)[rows]), self.features[rows]
        return Survey(
            self.model, paths, known=lambda items: Batch.whole({"image": features[items]})
        )

    def assign(self, rows=slice(None), names=None, hints=None, n_clusters=None):
        survey = self.survey(rows)
        guidance = guidance_for(survey, names, hints, n_clusters)
        return assign_surveyed(survey, survey.encode(familiarity=True), guidance, n_clusters)

    def named(self, rows=slice(None)):
        """Ours, and the script's: each photo takes the caption of the highest cosine."""
        captions = text_vectors(f"a photo of {name}" for name in self.names)
        script = (self.survey(rows).meanings.mean() @ captions.T).argmax(1)
        ours = self.assign(rows, names=self.names).clusters
        return [percent(found.numpy() == self.labels[rows]) for found in (ours, script)]

    def hinted(self, seed):
        hints, labels = drawn(self.labels, 2, seed), self.labels
        rest, points = hints < 0, self.survey().encode().grouping_points()
        points = F.normalize(points - points.mean(0))
        means = torch.stack([points[hints == label].mean(0) for label in range(len(self.names))])
        # One more item of every tenth class is hinted as the next class.
        wrong, spoilt = (
            [(rest & (labels == c)).argmax() for c in range(0, len(means) - 1, 10)],
            hints.copy(),
        )
        spoilt[wrong] = labels[wrong] + 1
        despite = self.assign(hints=spoilt)
        disputed = despite.favoured.numpy() >= 0
        half = self.assign(hints=np.where(hints % 2, -1, hints), n_clusters=len(means)).clusters
        return {
            "hints": percent((self.assign(hints=hints).clusters.numpy() == labels)[rest]),
            "nearest_mean": percent(
                ((points @ F.normalize(means).T).argmax(1).numpy() == labels)[rest]
            ),
            "half": clustering_scores(labels[rest], half[rest])["acc"],
            "with_wrong": percent((despite.clusters.numpy() == labels)[spoilt < 0]),
            "wrong_disputed": percent(disputed[wrong]),
            "right_disputed": percent(disputed[~rest]),
        }

    def suggestions(self, clusters):
        """Each group's majority class and first three words."""
        majority = (np.bincount(self.labels[clusters == c]).argmax() for c in np.unique(clusters))
        groups = describe(self.survey(), clusters, None, 3)
        pairs = [
            (self.names[label], [word for word, _ in group.markers["image"]])
            for label, group in zip(majority, groups, strict=True)
        ]
        return {
            "suggestions": [f"{name}: {', '.join(words)}" for name, words in pairs],
            "missed": [
                name
                for name, words in pairs
                if not {name, *ALSO.get(name, "").split(", ")} & set(words)
            ],
        }


def means_of(runs):
    return {key: round(float(np.mean([run[key] for run in runs])), 2) for key in runs[0]}


@app.command()
def photos(work: Path):
    remember_features(work)
    model, results = MultiViewDisentangler.from_pretrained("photos"), {}
    sets = {
        "grocery": Photos(model, sorted(work.glob("grocery/test/*/*"))),
        "office": Photos(model, sorted(work.glob("office/*/*/*"))),
        "aerial": Photos(model, sorted(work.glob("aerial/*/*.jpg"))[::3]),
    }
    for (name, own), other in zip(sets.items(), ("office", "aerial", "grocery"), strict=True):
        clusters = own.assign(n_clusters=len(own.names)).clusters.numpy()
        results[name] = {
            "unaided": clustering_scores(own.labels, clusters)["acc"],
            "names": own.named(),
            "uneven": [own.named(uneven(own.labels, absent)) for absent in range(5)],
            "unsure": [
                percent(own.assign(names=names).confidence.numpy() < 0.5)
                for names in (own.names, sets[other].names)
            ],
            **means_of([own.hinted(seed) for seed in DRAWS]),
            **(own.suggestions(clusters) if name != "grocery" else {}),
        }
    record("hints", {"photos": results})


@app.command()
def vectors(folder: Path):
    results = {}
    for path in sorted(folder.glob("*.mat")):
        data = read_dataset(path)
        data = data.subset(np.random.default_rng(0).permutation(len(data)).tolist())
        labels = np.unique(data.labels, return_inverse=True)[1]
        model = fit(data, labels.max() + 1, decoders=False, progress=False)
        unaided, runs = model.cluster(data).cpu(), []
        joined = StandardScaler().fit_transform(np.hstack([x.dense() for x in data.views.values()]))
        for hints in (drawn(labels, 5, seed) for seed in DRAWS):
            rest = hints < 0
            regression = LogisticRegression(max_iter=500).fit(joined[~rest], hints[~rest])
            runs.append(
                {
                    "unaided": clustering_scores(labels[rest], unaided[rest])["acc"],
                    "logistic": percent(regression.predict(joined[rest]) == labels[rest]),
                    "hints": percent(
                        (model.cluster(data, hints=hints).cpu().numpy() == labels)[rest]
                    ),
                }
            )
        kept = fit(data, hints=hints, decoders=False, progress=False).cluster(data).cpu().numpy()
        last = {"fitted": percent((kept == labels)[rest]), "kept": percent((kept == hints)[~rest])}
        results[path.stem] = means_of(runs) | last | {"last_draw": runs[-1]["hints"]}
    record("hints", {"vectors": results})


if __name__ == "__main__":
    logging.getLogger("mvdzoo").setLevel(logging.ERROR)
    app()
