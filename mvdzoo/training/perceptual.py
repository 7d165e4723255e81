"""The fixed network through which drawn and real pictures are compared."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mvdzoo.checkpoints.storage import WEIGHTS
from mvdzoo.chunks import in_chunks
from mvdzoo.encoders.frozen import pinned_file
from mvdzoo.training.losses import perceptual_distance

NETWORK = "resnet18.a1_in1k"
_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
WIDTHS = (64, 64, 128, 256)  # of the feature maps


class PerceptualNetwork:
    """A pretrained ResNet's first stages, or fixed random filters, which need no download.

    It is no module, so that it stays out of every optimiser and saved state.
    """

    def __init__(
        self, pretrained: bool, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self.stages = _resnet_stages() if pretrained else _random_stages()
        self.stages.requires_grad_(False).eval().to(device, dtype)
        self.stages.to(memory_format=torch.channels_last)
        self.mean, self.std = (torch.tensor(v, device=device).view(3, 1, 1) for v in (_MEAN, _STD))
        self.dtype = dtype

    def maps(self, pictures: Tensor, depth: int) -> list[Tensor]:
        """The first `depth` feature maps of grey or colour pictures in 0..1."""
        normalised = ((pictures - self.mean) / self.std).to(self.dtype)
        maps = [normalised.contiguous(memory_format=torch.channels_last)]
        for stage in self.stages[:depth]:
            maps.append(stage(maps[-1]))
        return maps[1:]

    @torch.no_grad()
    def distance(self, drawn: Tensor, real: Tensor) -> float:
        """The mean perceptual distance over the first three maps."""

        def compare(first: Tensor, second: Tensor) -> Tensor:
            return perceptual_distance(self.maps(first, 3), self.maps(second, 3))

        return float(in_chunks(compare, WIDTHS[0] * real.shape[-1] ** 2, drawn, real).mean())


@lru_cache(maxsize=1)
def weights_file() -> str:
    """Downloads the pretrained network's 47 MB, unless they are cached."""
    return str(pinned_file(f"timm/{NETWORK}", WEIGHTS, _REVISION, _SHA256))


def _resnet_stages() -> nn.Sequential:
    import timm

    overlay = {"file": weights_file()}
    with torch.random.fork_rng(devices=[]):
        resnet: Any = timm.create_model(NETWORK, pretrained=True, pretrained_cfg_overlay=overlay)
    for block in [module for module in resnet.eval().modules() if hasattr(module, "bn1")]:
        for conv, norm in (("conv1", "bn1"), ("conv2", "bn2")):
            if hasattr(block, norm):
                setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
                setattr(block, norm, nn.Identity())
    first, second = (resnet.conv1, resnet.act1), (resnet.maxpool, resnet.layer1)
    return nn.Sequential(
        nn.Sequential(*first), nn.Sequential(*second), resnet.layer2, resnet.layer3
    )


def _random_stages() -> nn.Sequential:
    stages = nn.Sequential()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for inputs, outputs in zip((3, *WIDTHS), WIDTHS, strict=False):
            convolution = nn.Conv2d(inputs, outputs, 3, 2, 1)
            weight = nn.init.kaiming_normal_(convolution.weight).data
            if inputs == 3:  # flat colour would outweigh every edge
                weight -= 0.7 * weight.mean((2, 3), keepdim=True)
            stages.append(nn.Sequential(convolution, nn.ReLU(inplace=True)))
    return stages
