"""Weights that come from the Hub. A checkpoint holds only those of them that were changed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class HubLayers(nn.Module):
    """Layers whose `network` starts with the Hub's weights."""

    network: Any

    def pretrained(self) -> nn.Module:
        """`network` as the Hub has it."""
        raise NotImplementedError

    def unchanged(self) -> set[str]:
        """The tensors that are still the Hub's, in whatever type they are now."""
        theirs, ours = self.pretrained().state_dict(), self.network.state_dict()
        return {f"network.{k}" for k, x in ours.items() if torch.equal(x, theirs[k].to(x))}


def saved_state(module: nn.Module) -> dict[str, Tensor]:
    """Every tensor but those that the Hub has."""
    known = {
        f"{home}.{name}".lstrip(".")
        for home, layers in module.named_modules()
        if isinstance(layers, HubLayers)
        for name in layers.unchanged()
    }
    return {name: tensor for name, tensor in module.state_dict().items() if name not in known}


def load_saved(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """The inverse of `saved_state`. A missing or extra tensor is a `RuntimeError`."""
    homes = (home for home, layers in module.named_modules() if isinstance(layers, HubLayers))
    from_hub = tuple(f"{home}.network.".lstrip(".") for home in homes)
    missing, extra = module.load_state_dict(tensors, strict=False)
    if (missing := [name for name in missing if not name.startswith(from_hub)]) or extra:
        raise RuntimeError(f"Missing tensors: {missing[:4]}. Unexpected tensors: {extra[:4]}.")
