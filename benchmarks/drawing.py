"""Can drawn pictures be recognised, and are completed ones near the truth?

python benchmarks/drawing.py eth DATA     # about 5 minutes
python benchmarks/drawing.py coil DATA    # k-means on both codes, however the poses are paired
python benchmarks/drawing.py shop DATA    # one default fit
python benchmarks/drawing.py zoo DATA     # the checks and speeds of the bundled decoders

Each also writes its grid of unselected pictures into docs/images/.
"""

import shutil
import tempfile
import time
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import timm
import torch
import typer
from common import ROOT, machine, race, record
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_public
from mvdzoo.encoders.towers import SIGLIP, Tower
from mvdzoo.evaluation.scores import k_means_scores, percent
from mvdzoo.generation import targets
from mvdzoo.grids import grid
from mvdzoo.training import fit
from mvdzoo.training.drawing import quick_dtype
from mvdzoo.training.perceptual import PerceptualNetwork

JUDGE = "vit_small_patch14_dinov2.lvd142m"
JUDGE_SIZES = (224, 112)
SIGLIP_SIZE = 160
PAIRINGS = 100
CPU = torch.device("cpu")
app = typer.Typer()
load = MultiViewDisentangler.from_pretrained


@cache
def dinov2():
    network = timm.create_model(JUDGE, pretrained=True, num_classes=0, dynamic_img_size=True)
    return network.eval().to(quick_dtype(CPU))


@torch.no_grad()
def judge_features(pictures, size):
    mean, std = (torch.tensor(dinov2().pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))

    def encode(piece):
        enlarged = F.interpolate(piece, size, mode="bicubic").clamp(0, 1)
        return dinov2()(((enlarged - mean) / std).to(quick_dtype(CPU))).float()

    return F.normalize(torch.cat([encode(piece) for piece in pictures.split(16)]))


@torch.no_grad()
def siglip_features(pictures):
    tower = Tower(SIGLIP, SIGLIP_SIZE)
    return F.normalize(torch.cat([tower.infer(piece)[0] for piece in pictures.split(16)]))


def recognised(features, labels, shown):
    """A judge learns from these features. `shown` maps names to others, and their labels."""
    judge = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 10, 100, 1000]})
    judge.fit(features.numpy(), labels.numpy())
    return {name: percent(judge.score(x.numpy(), y.numpy())) for name, (x, y) in shown.items()}


def save_grid(name, rows):
    folder = ROOT / "docs" / "images"
    folder.mkdir(exist_ok=True)
    grid(rows).save(folder / f"{name}.webp", quality=90)


def redrawn(model, data, view):
    codes = model.encode(data)
    return model.generate(codes.probs.argmax(1), specific=codes.specific)[view]


@app.command()
def eth(data: Path):
    loaded = load("eth-80")
    train, test = (load_public("eth-80", split, data) for split in ("train", "test"))
    known, truth = (
        torch.tensor([loaded.cluster_names.index(label) for label in split.labels])
        for split in (train, test)
    )
    asked = torch.arange(8).repeat(50)
    pictures = {
        "real": (targets(loaded, test, "view0"), truth),
        "reconstructions": (redrawn(loaded, test, "view0"), truth),
        "samples": (loaded.generate(asked, seed=0)["view0"], asked),
    }
    real, scores = targets(loaded, train, "view0"), {"other_poses": {}}
    other_poses = torch.cat([targets(loaded, test, view) for view in ("view1", "view2")])
    networks = {str(size): partial(judge_features, size=size) for size in JUDGE_SIZES}
    for network, features in (networks | {"siglip": siglip_features}).items():
        shown = {name: (features(x), wanted) for name, (x, wanted) in pictures.items()}
        scores["other_poses"][network] = recognised(features(other_poses), truth.repeat(2), shown)
        if network in networks:
            scores[network] = recognised(features(real), known, shown)
    record("drawing", {"eth": {"counts": {k: len(v[1]) for k, v in pictures.items()}, **scores}})
    spread = torch.arange(16) * len(truth) // 16
    samples = pictures["samples"][0][:64].unflatten(0, (4, 2, 8)).transpose(1, 2).flatten(1, 2)
    save_grid(
        "eth-80", [pictures["real"][0][spread], pictures["reconstructions"][0][spread], *samples]
    )


@app.command()
def coil(data: Path):
    model, test = load("coil-20"), load_public("coil-20", "test", data)
    objects = np.array([test.views[view] for view in model.view_names], object).T.reshape(20, 12)
    scores = []
    for seed in range(PAIRINGS):
        pairs = np.random.default_rng(seed).permuted(objects, axis=1).reshape(-1, 2)
        codes = model.encode(dict(zip(model.view_names, pairs.T.tolist(), strict=True)))
        joined = torch.cat([codes.consistent, *codes.specific.values()], 1)
        scores.append(k_means_scores(joined.numpy(), np.arange(20).repeat(6))["acc"])
    record("drawing", {"coil": {"pairings": PAIRINGS, "lowest": min(scores)}})


@app.command()
def shop(data: Path, out: Path | None = None):
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(data / "shop.zip", folder)
        fronts = sorted(Path(folder).rglob("*_main.jpg"))

        def garments(mains):
            backs = [path.with_name(path.name.replace("_main", "_back")) for path in mains]
            return {"main": mains, "back": backs}

        train = garments([path for index, path in enumerate(fronts) if index % 4])
        test = garments(fronts[::4])
        cpu_start, start = time.process_time(), time.perf_counter()
        model = fit(train, out=out or Path(folder, "run"), device="cpu", progress=False)
        times = {
            "cpu_seconds": round(time.process_time() - cpu_start),
            "seconds": round(time.perf_counter() - start),
        }
        drawn = model.complete({"main": test["main"]})["back"]
        front, back = (targets(model, test, view) for view in test)

    perceptual, truth = PerceptualNetwork(True, CPU), judge_features(back, JUDGE_SIZES[0])
    scores = {
        name: {
            "distance": round(perceptual.distance(pictures, back), 3),
            "cosine": round(
                float((judge_features(pictures, JUDGE_SIZES[0]) * truth).sum(1).mean()), 3
            ),
        }
        for name, pictures in (("copy", front), ("completed", drawn))
    }
    setting = {"items": len(back), "bfloat16": quick_dtype(CPU) == torch.bfloat16, **machine()}
    checks = [asdict(check) for check in model.config.checks]
    record("drawing", {"shop": scores | times | setting | {"checks": checks}})
    save_grid("shop", [front[:32:2], drawn[:32:2], back[:32:2]])


@app.command()
def zoo(data: Path):
    checks, speeds, rows = {}, {}, []
    for name in ("eth-80", "coil-20", "coil-100", "edge-fmnist"):
        model = load(name)
        checks[name] = [asdict(check) | {"passed": check.passed} for check in model.config.checks]
        ids = torch.arange(256) % model.n_clusters
        speeds[name] = round(256 / race({name: partial(model.generate, ids)}, rounds=2)[name])
        if name != "eth-80":
            view, test = model.view_names[0], load_public(name, "test", data)
            spread = torch.arange(16) * len(test) // 16
            rows += [targets(model, test, view)[spread], redrawn(model, test, view)[spread]]
            rows.append(model.generate(model.cluster(test)[spread], seed=0)[view])
    record("drawing", {"checks": checks, "items_per_second": speeds, "machine": machine()})
    save_grid("zoo", [F.interpolate(row, 64, mode="bicubic").clamp(0, 1) for row in rows])


if __name__ == "__main__":
    app()
