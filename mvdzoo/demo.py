"""A first run: cluster real digits, and draw new ones."""

import torch

from mvdzoo.data.public import load_sample
from mvdzoo.devices import DeviceLike
from mvdzoo.files import PathLike
from mvdzoo.grids import grid, save_image
from mvdzoo.model import MultiViewDisentangler


def run_demo(picture: PathLike, device: DeviceLike = "cpu") -> str:
    """Write a picture of generated digits, and return what was measured."""
    model = MultiViewDisentangler.from_pretrained("edge-mnist", device=device)
    digits = load_sample("edge-mnist")
    named = [model.cluster_names[cluster] for cluster in model.cluster(digits).tolist()]
    right = sum(name == label for name, label in zip(named, digits.labels or (), strict=True))
    generated = model.generate(torch.arange(10).repeat(6), seed=0)["image"]
    save_image(grid(list(generated.split(10))), picture)
    return (
        f"Clustered {len(digits)} MNIST test digits (LeCun, Cortes and Burges): "
        f"accuracy {right / len(digits):.1%}\nWrote generated digits to {picture}"
    )
