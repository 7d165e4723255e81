"""torch.hub entry points: `torch.hub.load("owner/mvdzoo", "edge_mnist")`."""

from mvdzoo.model import MultiViewDisentangler as _Model

dependencies = ["numpy", "PIL", "safetensors", "torch", "tqdm"]


def edge_mnist(*, device: str = "cpu") -> _Model:
    """Digits and their edges, in 10 clusters."""
    return _Model.from_pretrained("edge-mnist", device=device)


def edge_fmnist(*, device: str = "cpu") -> _Model:
    """Garments and their edges, in 10 clusters."""
    return _Model.from_pretrained("edge-fmnist", device=device)


def coil_20(*, device: str = "cpu") -> _Model:
    """Grey poses of 20 objects."""
    return _Model.from_pretrained("coil-20", device=device)


def coil_100(*, device: str = "cpu") -> _Model:
    """Colour poses of 100 objects."""
    return _Model.from_pretrained("coil-100", device=device)


def eth_80(*, device: str = "cpu") -> _Model:
    """Photos of objects in 8 categories. Needs timm, and downloads its backbone."""
    return _Model.from_pretrained("eth-80", device=device)
