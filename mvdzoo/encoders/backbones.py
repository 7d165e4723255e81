"""Encoders made from timm models."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.checkpoints.storage import WEIGHTS, sha256_of
from mvdzoo.config import EncoderConfig, ModelConfig
from mvdzoo.encoders.base import FrozenEncoder, PictureEncoder
from mvdzoo.encoders.frozen import HubLayers, pinned_file
from mvdzoo.encoders.parts import Part, Parts

_FOOTPRINT_PER_PIXEL = 12  # between a small ViT and a ResNet
_COLOUR_LEVELS, _COLOUR_GRID = 6, 28  # saved models were fitted on this histogram


def pin_backbone(settings: EncoderConfig) -> EncoderConfig:
    """Record the commit and hash of the backbone's weights as they are now."""
    path = _weights_file(settings)
    return replace(settings, revision=path.parent.name, sha256=sha256_of(path))


def _pretrained_cfg(name: str) -> Any:
    # A name with a source prefix, from a stranger's config, could make timm read anything.
    if ":" in name or not timm.is_model(name):
        raise ValueError(f"Unknown backbone {name!r}. See timm.list_models(pretrained=True).")
    try:
        return timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise ValueError(f"Unknown backbone {name!r}: {error}") from error


def _weights_file(settings: EncoderConfig) -> Path:
    repo = getattr(_pretrained_cfg(str(settings.backbone)), "hf_hub_id", None)
    if not repo:
        raise ValueError(f"The backbone {settings.backbone!r} has no weights on the Hub.")
    return pinned_file(repo, WEIGHTS, settings.revision, settings.sha256)


def whole_patches(name: str, size: int) -> int:
    """The least side from `size` up that leaves no part of the picture out of the patches."""
    _pretrained_cfg(name)
    with torch.device("meta"):
        network = timm.create_model(name)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    patch = patch if isinstance(patch, int) else patch[0]
    return int(math.ceil(size / patch) * patch)


def _create(settings: EncoderConfig, size: int, pretrained: bool) -> Any:
    name = str(settings.backbone)
    options: dict[str, Any] = {"num_classes": 0, "pretrained": pretrained}
    if getattr(_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if pretrained:
        # Older timm gives the file of a `custom_load` checkpoint to NumPy, whatever it holds.
        overlay = {"file": str(_weights_file(settings)), "custom_load": False}
        options["pretrained_cfg_overlay"] = overlay
    return timm.create_model(name, **options)


@functools.lru_cache(maxsize=1)  # a gallery asks for the fingerprint again and again
def _pretrained_state(settings: EncoderConfig, size: int) -> dict[str, Tensor]:
    with torch.random.fork_rng(devices=[]):
        return dict(_create(settings, size, pretrained=True).state_dict())


def timm_encoder(config: ModelConfig) -> PictureEncoder:
    return (FrozenBackbone if config.encoder.frozen else TimmBackbone)(config.encoder, config.size)


class TimmBackbone(PictureEncoder):
    """A timm model that is trained. The checkpoint holds its weights."""

    def __init__(self, settings: EncoderConfig, size: int) -> None:
        super().__init__(3)
        self.footprint = _FOOTPRINT_PER_PIXEL * size**2
        self.settings, self.size = settings, size
        self.network = _create(settings, size, pretrained=settings.frozen)
        dim = getattr(self.network, "head_hidden_size", self.network.num_features)
        self.parts = Parts(Part("look", dim))
        statistics = torch.tensor([self.network.pretrained_cfg[key] for key in ("mean", "std")])
        self.statistics = nn.Buffer(statistics[..., None, None], persistent=False)

    def prepare_training(self) -> None:
        if not self.settings.frozen:
            self.network.load_state_dict(_pretrained_state(self.settings, self.size))

    def forward(self, pictures: Tensor) -> Tensor:
        mean, std = self.statistics
        return cast(Tensor, self.network((pictures - mean) / std))


class FrozenBackbone(TimmBackbone, FrozenEncoder, HubLayers):
    """A timm model's unit-length features, then a colour histogram.

    Backbones are taught to ignore colour, yet it is what a product keeps from every angle.
    """

    def __init__(self, settings: EncoderConfig, size: int) -> None:
        super().__init__(settings, size)
        colour = Part("colour", _COLOUR_LEVELS**3, {"grouping": 0, "clusters": 0})
        self.parts = Parts(*self.parts.parts, colour)
        self.requires_grad_(False).eval()

    def pretrained(self) -> dict[str, Tensor]:
        return _pretrained_state(self.settings, self.size)

    def forward(self, pictures: Tensor) -> Tensor:
        return torch.cat([F.normalize(super().forward(pictures)), _colour_histogram(pictures)], 1)


def _colour_histogram(pictures: Tensor) -> Tensor:
    """Square roots of a soft RGB histogram, which have unit length."""
    small = F.avg_pool2d(pictures, max(1, pictures.shape[-1] // _COLOUR_GRID)).expand(-1, 3, -1, -1)
    levels = torch.arange(_COLOUR_LEVELS, device=pictures.device)
    distance = small.flatten(2)[..., None] * (_COLOUR_LEVELS - 1) - levels
    red, green, blue = (1 - distance.abs()).relu().unbind(1)
    counts = (red[..., None] * green[..., None, :]).flatten(2).transpose(1, 2) @ blue
    return (counts.flatten(1) / red.shape[1] + 1e-8).sqrt()
