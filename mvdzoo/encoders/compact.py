"""The compact picture encoder."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mvdzoo.config import ModelConfig
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.encoders.parts import Part, Parts

# 28² pictures end as a 3×3 grid, with 1.8 million multiply-adds at the default widths.
_GRID = 3
_FEW_PICTURES = 8  # up to here, setting up a convolution takes longer than running it


class CompactEncoder(PictureEncoder):
    """A few small convolutions. BatchNorm exists only while it trains from scratch."""

    chunks_per_batch = 16

    def __init__(self, config: ModelConfig) -> None:
        channels, size, widths = config.channels, config.size, config.encoder.widths
        super().__init__(channels)
        # Four times the widest layer: its neighbours and the scratch space must fit the cache too.
        self.footprint = max(widths[0] * size**2, max(widths) * size**2 // 8)
        shapes = [(5, 2, 2), (3, 2, 1), *[(3, 1, 1)] * (len(widths) - 3), (3, 2, 0)]
        self.layers = nn.ModuleList()
        for width, (kernel, stride, padding) in zip(widths, shapes, strict=True):
            self.layers.append(nn.Conv2d(channels, width, kernel, stride, padding))
            channels, size = width, (size + 2 * padding - kernel) // stride + 1
        self.pooled = size > _GRID
        self.parts = Parts(Part("look", channels * min(size, _GRID) ** 2))

    def forward(self, pictures: Tensor) -> Tensor:
        for convolution in self.layers:
            pictures = convolution(pictures).relu_()
        return self._flattened(pictures)

    def infer(self, pictures: Tensor) -> Tensor:
        layers = [layer for layer in self.layers if isinstance(layer, nn.Conv2d)]
        if len(pictures) > _FEW_PICTURES or not pictures.is_cpu or not layers:
            return super().infer(pictures)
        maps = pictures.permute(0, 2, 3, 1)
        for layer in layers:
            maps = _convolve_as_product(maps, layer).relu_()
        return self._flattened(maps.permute(0, 3, 1, 2))

    def _flattened(self, maps: Tensor) -> Tensor:
        if self.pooled:  # MPS cannot pool a side that the grid does not divide
            maps = F.adaptive_avg_pool2d(maps if maps.is_cuda else maps.cpu(), _GRID).to(maps)
        return maps.permute(0, 2, 3, 1).flatten(1)

    def prepare_training(self) -> None:
        for index, layer in enumerate(self.layers):
            weight = cast(Tensor, layer.weight)
            layer.register_parameter("bias", None)
            self.layers[index] = nn.Sequential(layer, nn.BatchNorm2d(len(weight)).to(weight))

    def finish_training(self) -> None:
        for index, pair in enumerate(self.layers):
            if isinstance(pair, nn.Sequential):
                layer, norm = pair.eval()
                convolution = cast(nn.Conv2d, layer)
                self.layers[index] = fuse_conv_bn_eval(convolution, cast(nn.BatchNorm2d, norm))
        self.to(memory_format=torch.channels_last)


def _convolve_as_product(maps: Tensor, layer: nn.Conv2d) -> Tensor:
    """`layer` on N×H×W×C maps, without oneDNN's set-up, which outlasts the work on so few."""
    kernel, stride, padding = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
    maps = torch.constant_pad_nd(maps, (0, 0, *[padding] * 4)) if padding else maps
    # A patch's row is one run of memory, so the maps are unfolded with their channels flattened.
    depth = maps.shape[3]
    patches = maps.flatten(2).unfold(1, kernel, stride).unfold(2, kernel * depth, stride * depth)
    return F.linear(patches.flatten(3), layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)
