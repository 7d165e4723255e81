"""Speed, as ratios to baselines that are timed in the same run. Run it on an idle machine.

python benchmarks/speed.py --help
"""

import compileall
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
import typer
from common import ROOT, machine, python, race, record, seconds
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchvision import datasets, transforms

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_public, load_sample
from mvdzoo.decoders.vae import PictureVae
from mvdzoo.encoders.resnet import PaperResNet
from mvdzoo.evaluation import evaluate
from mvdzoo.grids import to_image
from mvdzoo.training import fit, load_recipe

app = typer.Typer()
load = MultiViewDisentangler.from_pretrained
CHANNELS_LAST = {"memory_format": torch.channels_last}


def digit_pairs(count):
    return {v: np.resize(x.numpy(), (count, 1, 28, 28)) for v, x in load_sample().views.items()}


@app.command()
@torch.no_grad()
def arrays():
    """edge-mnist against the paper's networks and timm. Baselines get ready float batches."""
    model, pairs, one = load("edge-mnist"), digit_pairs(10_000), digit_pairs(1)
    recipe = load_recipe("paper-resnet18")
    paper = replace(model.config, encoder=recipe.encoder, vae=recipe.vae)
    resnet = PaperResNet(paper).eval().to(**CHANNELS_LAST)
    mobilenet = timm.create_model("mobilenetv3_small_100", in_chans=1, num_classes=0)
    mobilenet.eval().to(**CHANNELS_LAST)
    vae = PictureVae(paper, paper.views[0]).to(**CHANNELS_LAST)
    floats, ids = torch.rand(512, 1, 32, 32), torch.arange(10_000) % 10
    matrix, latents = torch.rand(2048, 2048), torch.randn(512, 10)
    work = {  # name: items, function
        "cluster": (10_000, lambda: model.cluster(pairs)),
        "encode_consistent": (10_000, lambda: model.encode_consistent(pairs)),
        "encode_specific": (10_000, lambda: model.encode_specific(pairs)),
        "generate": (10_000, lambda: model.generate(ids)),
        "resnet18": (32, lambda: resnet(floats[:64])),
        "mobilenet": (1024, lambda: [mobilenet(floats) for _ in range(4)]),
        "vae_encoder": (1024, lambda: [vae.posterior(floats, ids[:512]) for _ in range(4)]),
        "vae_decoder": (1024, lambda: [vae.logits(latents, ids[:512]).sigmoid() for _ in range(4)]),
        "matrix": (2 * 2048**3, lambda: matrix @ matrix),
    }
    # These race first and apart: after the large batches, the ResNet runs a third slower.
    single = {
        "cluster_one": (100, lambda: [model.cluster(one) for _ in range(100)]),
        "resnet18_one": (10, lambda: [resnet(floats[:2]) for _ in range(10)]),
    }
    rates = {}
    for group in (single, work):
        times = race({name: function for name, (_, function) in group.items()})
        rates |= {name: group[name][0] / time for name, time in times.items()}
    with FlopCounterMode(display=False) as counter:
        model.cluster(one)
    contests = [
        ("cluster", "resnet18"),
        ("encode_consistent", "resnet18"),
        ("cluster", "mobilenet"),
        ("cluster_one", "resnet18_one"),
        ("encode_specific", "vae_encoder"),
        ("generate", "vae_decoder"),
    ]
    rows = [
        [a, round(rates[a]), b, round(rates[b]), round(rates[a] / rates[b], 1)] for a, b in contests
    ]
    share = rates["cluster"] * counter.get_total_flops() / rates["matrix"]
    matrix_rate = {"gflops": round(rates["matrix"] / 1e9), "share": round(share, 2)}
    record("speed", {"machine": machine(), "arrays": rows, "matrix": matrix_rate})


@app.command()
def start():
    """From a new process to one clustered item, against `import torch` alone."""
    compileall.compile_dir(ROOT / "mvdzoo", quiet=1)  # as pip does when it installs
    use = ".cluster(torch.zeros(28, 28))"
    api = "import torch, mvdzoo; mvdzoo.MultiViewDisentangler.from_pretrained('edge-mnist')"
    hub = f"import torch; torch.hub.load({str(ROOT)!r}, 'edge_mnist', source='local')"
    with tempfile.TemporaryDirectory() as folder:
        to_image(load_sample().views["image"][0] / 255).save(Path(folder, "7.png"))
        commands = {
            "import torch": ("-c", "import torch"),
            "from_pretrained": ("-c", api + use),
            "torch.hub": ("-c", hub + use),
            "mvdzoo cluster": ("-m", "mvdzoo", "cluster", "edge-mnist", folder),
            "mvdzoo --help": ("-m", "mvdzoo", "--help"),
        }
        times = race({name: lambda c=c: python(*c) for name, c in commands.items()}, rounds=8)
    record("speed", {"start": {name: round(time, 2) for name, time in times.items()}})


@app.command()
@torch.no_grad()
def files():
    """Folders, against a DataLoader, without and with workers, that feeds the same network."""
    model, digits = load("edge-mnist"), load_sample().views["image"] / 255
    steps = [transforms.Grayscale(), transforms.Resize((28, 28)), transforms.ToTensor()]

    def page(index):
        sheet = np.array(
            ImageOps.invert(to_image(digits[index])).resize((4000, 3000)).convert("RGB")
        )
        return Image.fromarray(
            sheet - np.random.randint(0, 12, sheet.shape, np.uint8).clip(max=sheet)
        )

    def through_loader(folder, workers):
        dataset = datasets.ImageFolder(folder, transforms.Compose(steps))
        for batch, _ in DataLoader(
            dataset, max(4, min(256, len(dataset) // 8)), num_workers=workers
        ):
            model.clusters.head(model.encoder(batch) + model.encoder(batch))

    figures = {}
    for name, suffix, count, make in (
        ("small PNGs", "png", 5000, lambda index: to_image(digits[index % 1000])),
        ("12-megapixel JPEGs", "jpg", 12, page),
    ):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "all").mkdir()
            for index in range(count):
                make(index).save(Path(folder, "all", f"{index}.{suffix}"))
            loaders = {
                n: lambda n=n: through_loader(folder, n) for n in (0, torch.get_num_threads())
            }
            times = race({"ours": lambda: model.cluster(folder), **loaders}, rounds=3)
        figures[name] = [round(count / time, 1) for time in times.values()]
    record("speed", {"files": figures})


@app.command()
def training(data: Path, seed: int = 0):
    """Default `fit` on Edge-MNIST, against one contrastive epoch of the paper's ResNet-18."""
    train, test = (load_public("edge-mnist", split, data) for split in ("train", "test"))
    resnet, batch = PaperResNet("resnet18", 1, 32).to(**CHANNELS_LAST), torch.rand(64, 1, 32, 32)
    step = race({"step": lambda: resnet(batch).sum().backward()}, rounds=2)["step"]
    epoch = step * 4 * len(train) / len(batch)  # two augmentations of each of two views
    models = []
    fitting = seconds(lambda: models.append(fit(train.views, 10, seed=seed)))
    figures = {"fit_s": round(fitting), "epoch_s": round(epoch)}
    record("default_fit", {f"seed {seed}": figures | evaluate(models[0], test, quick=True)["head"]})


if __name__ == "__main__":
    app()
