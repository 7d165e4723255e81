"""Builds the encoder that a config names. timm and torchvision load only when needed."""

from pkgutil import resolve_name

import torch

from mvdzoo.config import ENCODERS, ModelConfig
from mvdzoo.encoders.base import Encoder


def build_encoder(config: ModelConfig) -> Encoder:
    encoder: Encoder = resolve_name(f"mvdzoo.encoders.{ENCODERS[config.encoder.kind]}")(config)
    encoder.to(memory_format=torch.channels_last)
    return encoder
