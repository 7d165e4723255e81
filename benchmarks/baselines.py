"""k-means and an SVM on concatenated pixels, and the paper's ablation on a short schedule.

python benchmarks/baselines.py pixels DATA
python benchmarks/baselines.py ablation DATA
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import typer
from common import record

from mvdzoo import MultiViewDisentangler, list_models
from mvdzoo.config import PHOTO_DIMS
from mvdzoo.data.inputs import Inputs
from mvdzoo.data.public import load_public
from mvdzoo.evaluation import evaluate
from mvdzoo.evaluation.scores import k_means_scores, svm_scores
from mvdzoo.inference import view_pictures
from mvdzoo.training import fit, load_recipe

SVM_ITEMS, ABLATION_ITEMS = 5000, 10_000
app = typer.Typer()


def first(dataset, count):
    return dataset.subset(range(min(count, len(dataset))))


@app.command()
def pixels(data: Path):
    for name in (name for name in list_models() if name not in PHOTO_DIMS):
        config = MultiViewDisentangler.from_pretrained(name).config
        splits = []
        for split, count in (("train", SVM_ITEMS), ("test", 10_000)):
            dataset = first(load_public(name, split, data), count)
            views = [view_pictures(Inputs(dataset, config), v, 28) for v in config.view_names]
            splits += [torch.cat(views, 1).flatten(1).numpy(), np.array(dataset.labels)]
        record(
            "pixels", {name: {"k_means": k_means_scores(*splits[2:]), "svm": svm_scores(*splits)}}
        )


@app.command()
def ablation(data: Path):
    """ins: contrastive learning. clu: clustering. spc: the VAEs."""
    train = first(load_public("edge-fmnist", "train", data), ABLATION_ITEMS)
    test = load_public("edge-fmnist", "test", data)
    full = replace(load_recipe("edge-fmnist"), teacher=None).scaled(0.25)

    def without(*stages):
        return replace(full, **{s: replace(getattr(full, s), steps=0) for s in stages})

    def accuracy(*codes):
        return k_means_scores(torch.cat(codes, 1).numpy(), np.array(test.labels))["acc"]

    for name, recipe in {
        "ins+clu": full,
        "ins": without("clustering"),
        "clu": replace(without("contrastive"), contrastive_weight=0.0),
    }.items():
        model = fit(train, recipe=recipe, progress=False)
        codes = model.encode(test)
        scores = {name: accuracy(codes.consistent)}
        scores[f"{name}+spc"] = accuracy(codes.consistent, *codes.specific.values())
        scores[f"{name} head"] = evaluate(model, test, quick=True)["head"]["acc"]
        record("ablation", scores)
    alone = fit(train, 1, recipe=without("contrastive", "clustering", "flow"), progress=False)
    record("ablation", {"spc": accuracy(*alone.encode_specific(test).values())})


@app.command()
def leak(data: Path):
    """What P tells about the digit, with and without each means of disentangling."""
    from mvdzoo.evaluation.probes import leak as probe

    train, test = (load_public("edge-mnist", split, data) for split in ("train", "test"))
    train = first(train, 20_000)
    base = MultiViewDisentangler.from_pretrained("edge-mnist")
    # Under a new view name the VAE starts afresh, while the encoder and clusters stay the zoo's.
    recipe = load_recipe("small").scaled(0.5)
    stages = ("contrastive", "clustering", "completion")
    recipe = replace(recipe, **{s: replace(getattr(recipe, s), steps=0) for s in stages})
    no_flow = replace(recipe, flow=replace(recipe.flow, steps=0))
    for name, variant in {
        "neither": replace(no_flow, dependence_weight=0.0),
        "dependence loss": no_flow,
        "dependence loss and flow": recipe,
    }.items():
        model = fit({"digit": train.views["image"]}, base=base, recipe=variant, progress=False)
        parts = []
        for split in (train, test):
            codes = model.encode_specific({"digit": split.views["image"]})["digit"]
            parts += [codes, torch.tensor([int(label) for label in split.labels])]
        record("leak", {name: probe(*parts)})


if __name__ == "__main__":
    app()
