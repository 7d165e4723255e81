"""The paper's ablation, and ours of the means of disentangling, on short schedules.

python benchmarks/baselines.py --help
"""

from dataclasses import replace
from pathlib import Path

import torch
import typer
from common import record

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_public
from mvdzoo.evaluation import evaluate
from mvdzoo.evaluation.probes import leak as probe
from mvdzoo.evaluation.scores import k_means_scores
from mvdzoo.training import Recipe, fit, load_recipe

ABLATION_ITEMS = 10_000
CODES_ONLY = ("familiarity", "prior", "completion", "carrying", "check")  # stages to leave out
app = typer.Typer()


def first(dataset, count):
    return dataset.subset(range(min(count, len(dataset))))


@app.command()
def ablation(data: Path):
    """ins: contrastive learning. clu: clustering. spc: the VAEs."""
    train = first(load_public("edge-fmnist", "train", data), ABLATION_ITEMS)
    test = load_public("edge-fmnist", "test", data)
    full = replace(load_recipe("edge-fmnist"), teacher=None, vae=Recipe().vae)
    full = replace(full, pretrained_loss=False).scaled(0.25).without(*CODES_ONLY)

    def accuracy(*codes):
        return k_means_scores(torch.cat(codes, 1).numpy(), test.labels)["acc"]

    for name, recipe in {
        "ins+clu": full,
        "ins": full.without("clustering"),
        "clu": replace(full.without("contrastive"), contrastive_weight=0.0),
    }.items():
        model = fit(train, recipe=recipe, progress=False)
        codes = model.encode(test)
        scores = {name: accuracy(codes.consistent)}
        scores[f"{name}+spc"] = accuracy(codes.consistent, *codes.specific.values())
        scores[f"{name} head"] = evaluate(model, test, quick=True)["head"]["acc"]
        record("ablation", scores)
    alone = fit(train, 1, recipe=full.without("contrastive", "clustering", "flow"), progress=False)
    record("ablation", {"spc": accuracy(*alone.encode_specific(test).values())})


@app.command()
def leak(data: Path):
    """What P tells about the digit, with and without each means of disentangling."""
    train, test = (load_public("edge-mnist", split, data) for split in ("train", "test"))
    train = first(train, 20_000)
    base = MultiViewDisentangler.from_pretrained("edge-mnist")
    # Under a new view name the VAE starts afresh, while the encoder and clusters stay the zoo's.
    recipe = Recipe().scaled(0.5).without("contrastive", "clustering", *CODES_ONLY)
    no_flow = recipe.without("flow")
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
