"""Builds the picture encoder that a config names. timm and torchvision load only when needed."""

import torch

from mvdzoo.config import PHOTO_DIMS, ModelConfig
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.encoders.compact import CompactEncoder


def build(config: ModelConfig) -> PictureEncoder:
    settings = config.encoder
    encoder: PictureEncoder
    if settings.kind == "compact":
        encoder = CompactEncoder(config.channels, config.size, settings.widths)
    elif settings.kind in PHOTO_DIMS:
        from mvdzoo.encoders.pretrained import PhotoEncoder

        encoder = PhotoEncoder(settings.kind, config.size)
    elif settings.kind == "timm":
        from mvdzoo.encoders.backbones import FrozenBackbone, TimmBackbone

        encoder = (FrozenBackbone if settings.frozen else TimmBackbone)(settings, config.size)
    else:
        from mvdzoo.encoders.resnet import PaperResNet

        encoder = PaperResNet(settings.kind, config.channels, config.size)
    encoder.to(memory_format=torch.channels_last)
    return encoder
