"""torch.hub entry points, one per zoo model: `torch.hub.load("owner/mvdzoo", "edge_mnist")`."""

from collections.abc import Callable as _Callable
from importlib.util import find_spec as _find_spec
from typing import Any as _Any

from mvdzoo.checkpoints import registry as _zoo

dependencies = ["numpy", "PIL", "safetensors", "scipy", "torch", "tqdm"]
backbone_dependencies = ["huggingface_hub", "sklearn", "timm"]  # of the models for photos


def _entry_point(name: str, description: str) -> _Callable[..., _Any]:
    def load(pretrained: bool = True, *, device: str = "cpu") -> _Any:
        # Imported here, so that torch.hub can name missing dependencies first.
        from mvdzoo.checkpoints.sources import locate
        from mvdzoo.devices import resolve_device
        from mvdzoo.model import MultiViewDisentangler

        config = locate(name).config
        missing = [module for module in backbone_dependencies if not _find_spec(module)]
        if missing and config.encoder.pretrained:
            raise RuntimeError(f"Missing dependencies of {name}: {', '.join(missing)}")
        if pretrained:
            return MultiViewDisentangler.from_pretrained(name, device=device)
        return MultiViewDisentangler(config).to(resolve_device(device))

    load.__doc__ = f"{description}. With pretrained=False, its own layers are untrained."
    return load


def from_pretrained(folder: str, *, device: str = "cpu") -> _Any:
    """A model that `fit` or `save_pretrained` wrote, from its folder or its Hub repo."""
    from mvdzoo.model import MultiViewDisentangler

    return MultiViewDisentangler.from_pretrained(folder, device=device)


def Text(texts: _Any) -> _Any:
    """Marks a string, or a list of them, as text for a model that reads it."""
    from mvdzoo.views.text import Text

    return Text(texts)


for _name, _entry in _zoo.registry().items():
    globals()[_name.replace("-", "_")] = _entry_point(_name, _entry["description"])
