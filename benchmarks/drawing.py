"""Can drawn pictures be recognised, and are completed ones near the truth?

python benchmarks/drawing.py eth DATA     # about 3 minutes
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

import timm
import torch
import typer
from common import ROOT, machine, race, record
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from torch.nn import functional as F

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_public
from mvdzoo.evaluation.scores import percent
from mvdzoo.generation import targets
from mvdzoo.grids import grid
from mvdzoo.training import fit
from mvdzoo.training.drawing import quick_dtype
from mvdzoo.training.perceptual import PerceptualNetwork

JUDGE = "vit_small_patch14_dinov2.lvd142m"
JUDGE_SIZES = (224, 112)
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
    real, scores = targets(loaded, train, "view0"), {}
    for size in JUDGE_SIZES:
        judge = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 10, 100, 1000]})
        judge.fit(judge_features(real, size).numpy(), known.numpy())
        scores[str(size)] = {
            name: percent(judge.score(judge_features(shown, size).numpy(), wanted.numpy()))
            for name, (shown, wanted) in pictures.items()
        }
    record("drawing", {"eth": {"counts": {k: len(v[1]) for k, v in pictures.items()}, **scores}})
    spread = torch.arange(16) * len(truth) // 16
    samples = pictures["samples"][0][:64].unflatten(0, (4, 2, 8)).transpose(1, 2).flatten(1, 2)
    save_grid(
        "eth-80", [pictures["real"][0][spread], pictures["reconstructions"][0][spread], *samples]
    )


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
