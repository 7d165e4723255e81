"""Example: mvdzoo demo -o digits.png"""

from pathlib import Path

from typer import echo

from mvdzoo.cli import options


def command(out: options.Output = Path("generated.png"), device: options.Device = None) -> None:
    """Cluster a sample of real digits, and draw new ones."""
    from mvdzoo.data.public import load_sample
    from mvdzoo.grids import grid, save_image
    from mvdzoo.model import MultiViewDisentangler

    model = MultiViewDisentangler.from_pretrained("edge-mnist", device=device)
    digits = load_sample("edge-mnist")
    named = [model.cluster_names[cluster] for cluster in model.cluster(digits).tolist()]
    right = sum(name == label for name, label in zip(named, digits.labels or (), strict=True))
    generated = model.generate(list(range(10)) * 6, seed=0)["image"]
    save_image(grid(list(generated.split(10))), out)
    echo(
        f"Clustered {len(digits)} MNIST test digits (LeCun, Cortes and Burges): "
        f"accuracy {right / len(digits):.1%}\nWrote generated digits to {out}"
    )
