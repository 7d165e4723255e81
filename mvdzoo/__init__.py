"""Pretrained models that separate what an item's views share from what each view alone has."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mvdzoo.checkpoints.registry import list_models
    from mvdzoo.gallery import Gallery
    from mvdzoo.model import MultiViewDisentangler
    from mvdzoo.views.text import Text

__version__ = "0.4.0"
__all__ = ["Gallery", "MultiViewDisentangler", "Text", "list_models"]
_HOMES = {
    "Gallery": "mvdzoo.gallery",
    "MultiViewDisentangler": "mvdzoo.model",
    "Text": "mvdzoo.views.text",
    "list_models": "mvdzoo.checkpoints.registry",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `mvdzoo --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'mvdzoo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
