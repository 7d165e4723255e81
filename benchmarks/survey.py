"""Every method and command, at every size that makes sense. Run it on an idle machine.

python benchmarks/survey.py --help
"""

import json
import re
import tempfile
from functools import partial
from pathlib import Path

import torch
import typer
from common import python, race, record, seconds
from torch.nn.functional import normalize

from mvdzoo import MultiViewDisentangler, list_models
from mvdzoo.data.public import load_sample
from mvdzoo.grids import to_image
from mvdzoo.search import search
from mvdzoo.training.neighbours import nearest_neighbours

app = typer.Typer()
load = MultiViewDisentangler.from_pretrained
METHODS = {
    "cluster": lambda model, x, _: model.cluster(x),
    "encode_consistent": lambda model, x, _: model.encode_consistent(x),
    "encode_specific": lambda model, x, _: model.encode_specific(x),
    "generate": lambda model, _, ids: model.generate(ids),
    "search": lambda model, x, _: search(model, {view: p[:1] for view, p in x.items()}, x)[1],
    "complete": lambda model, x, _: model.complete(dict(list(x.items())[1:])),
}


def items(name, model, count):
    """uint8 views on the model's device: the bundled sample, or else the model's own drawings."""
    if name.startswith("edge-"):
        views = load_sample(name).views
    else:
        drawn = model.generate(torch.arange(100) % model.n_clusters, seed=0)
        views = {view: (255 * pictures).byte() for view, pictures in drawn.items()}
    return {v: x[torch.arange(count) % len(x)].to(model.device) for v, x in views.items()}


def as_images(views):
    return {view: [to_image(picture / 255) for picture in x.cpu()] for view, x in views.items()}


def write_folder(images, folder):
    for view, pictures in images.items():
        Path(folder, view).mkdir(parents=True)
        for index, picture in enumerate(pictures):
            picture.save(Path(folder, view, f"{index}.png"))


@app.command()
def methods(device: str = "cpu"):
    """Items per second for every model, method and size, from tensors, PIL images and files."""
    figures = {}
    for name in list_models():
        model = load(name, device=device)
        slow = model.config.encoder.frozen and device == "cpu"
        largest = 100 if slow else 100_000 if name == "edge-mnist" else 10_000
        for count in (n for n in (1, 100, 10_000, 100_000) if n <= largest):
            x, ids = items(name, model, count), torch.arange(count) % model.n_clusters
            images = as_images(x)
            with tempfile.TemporaryDirectory() as folder:
                write_folder(images, folder)
                calls = {key: (method, x) for key, method in METHODS.items()}
                calls["PIL"] = METHODS["cluster"], images
                calls["files"] = METHODS["cluster"], folder
                work = {key: partial(f, model, given, ids) for key, (f, given) in calls.items()}
                quick = count <= (1 if slow else 100)
                times = race(work, 3) if quick else {key: seconds(f) for key, f in work.items()}
            figures[f"{name} × {count:,}"] = {key: round(count / t) for key, t in times.items()}
    record("survey", {f"methods_{device}": figures})


@app.command()
def commands():
    """Seconds for each command, from a new process."""
    figures = {}
    for name, count in [*((name, 100) for name in list_models()), ("edge-mnist", 10_000)]:
        model = load(name)
        images = as_images(items(name, model, count))
        first, second, *_ = images
        with tempfile.TemporaryDirectory() as scratch:
            folder, gaps, out = (Path(scratch, part) for part in ("all", "gaps", "out"))
            write_folder(images, folder)
            write_folder({first: images[first][::2], second: images[second]}, gaps)
            arguments = {
                "cluster": (folder,),
                "embed": (folder, "-o", out / "codes.npz"),
                "search": (folder / first / "0.png", folder),
                "generate": ("-o", out / "new.png"),
                "complete": (gaps, "-o", out / "drawn"),
                "report": (folder, "-o", out / "report.html"),
                "export": ("-o", out / "model.onnx"),
            }
            figures[f"{name} × {count:,}"] = {
                command: round(seconds(partial(python, "-m", "mvdzoo", command, name, *rest)), 1)
                for command, rest in arguments.items()
            }
    record("survey", {"commands": figures})


@app.command()
def scaling():
    """`edge-mnist` on 10,000 and 100,000 items: time, and memory beyond the input and results."""
    model, counts, figures = load("edge-mnist"), (10_000, 100_000), {}
    inputs = {n: (items("edge-mnist", model, n), torch.arange(n) % 10) for n in counts}
    for key, method in METHODS.items():
        small, large = race({n: partial(method, model, *inputs[n]) for n in counts}, 3).values()
        memory = [json.loads(python(__file__, "working-memory", key, n)) for n in counts]
        figures[key] = {"time_ratio": round(large / small, 1), "megabytes": memory}
    record("survey", {"scaling": figures})


@app.command(hidden=True)
def working_memory(method: str, count: int):
    """Megabytes by which one call raises this process's peak, less its results. Linux only."""

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    model = load("edge-mnist")
    x, ids = items("edge-mnist", model, count), torch.arange(count) % 10
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak; see proc(5)
    before = peak()
    results = METHODS[method](model, x, ids)
    results = results.values() if isinstance(results, dict) else [results]
    print(round((peak() - before - sum(result.nbytes for result in results)) / 1e6))


@app.command()
def neighbours():
    """Seconds to find ten neighbours for each item, and the share of the true ten that is found."""
    figures = {}
    for count in (100_000, 1_000_000):
        # Like real features: 64 dimensions, in groups that each vary along a few.
        groups = [torch.randn(count // 20, 8) @ torch.randn(8, 64) for _ in range(20)]
        unit = normalize(torch.cat([group + 3 * torch.randn(64) for group in groups]))
        unit, found = unit[torch.randperm(count)], []
        time = seconds(lambda u=unit, f=found: f.append(nearest_neighbours(u, 10)))
        exact = (unit[:200] @ unit.T).topk(11).indices[:, 1:]
        recall = (exact[:, :, None] == found[0][:200, None]).any(2).float().mean()
        figures[f"{count:,}"] = {"seconds": round(time, 1), "recall": round(100 * float(recall), 1)}
    record("survey", {"neighbours": figures})


if __name__ == "__main__":
    app()
