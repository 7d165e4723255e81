"""The convolution blocks of the networks that draw photos."""

from torch import nn


def level_widths(widths: tuple[int, ...], count: int) -> list[int]:
    """Channels at `count` resolutions, coarsest first. Those past the last width get half of it."""
    return [*widths, *[max(1, widths[-1] // 2)] * count][:count]


def same(inputs: int, outputs: int) -> nn.Sequential:
    return _normalised(nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), outputs)


def halving(inputs: int, outputs: int) -> nn.Sequential:
    return _normalised(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), outputs)


def doubling(inputs: int, outputs: int) -> nn.Sequential:
    return _normalised(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False), outputs)


def _normalised(convolution: nn.Module, outputs: int) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
