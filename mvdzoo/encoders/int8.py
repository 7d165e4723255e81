"""Linear layers in 8-bit integers, by oneDNN on x86 CPUs.

Each token has a scale of its own, so no picture's result depends on another's. A layer's
`calibration` centres and evens out its inputs beforehand (SmoothQuant, Xiao et al., 2023).
"""

import threading
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from mvdzoo.encoders.frozen import Unread

_GELU_FLOOR = -0.17  # just below the least value of GELU
_WHOLE = 2.0**23  # adding it rounds a float32, and leaves the integer in its lowest bits
_TYPICAL_ROWS = 1024  # oneDNN chooses the weights' layout by it


@dataclass(frozen=True)
class Calibration:
    mean: Tensor  # of each input
    spread: Tensor  # by which each input is divided, and its weights multiplied
    after_gelu: bool  # then the inputs have a floor, and all 256 levels lie above it


class Product:
    """A matrix, rounded and packed."""

    def __init__(self, weight: Tensor, calibration: Calibration) -> None:
        mean, spread = calibration.mean.float(), calibration.spread.float()
        centre = torch.full_like(mean, _GELU_FLOOR) if calibration.after_gelu else mean
        self.gain, self.shift = 1 / spread, -centre / spread
        self.zero = 0 if calibration.after_gelu else 128
        self.rounder = torch.full_like(mean, _WHOLE + self.zero)
        levels = weight * spread
        self.steps = _largest(levels)[:, 0] / 127
        levels.div_(self.steps[:, None]).round_()
        # The mean input goes through the exact matrix, which keeps rounding from adding a bias.
        self.offset = weight @ mean - self.steps * (levels @ ((mean - centre) / spread))
        shape = [_TYPICAL_ROWS, len(mean)]
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), shape)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, x: Tensor, bias: Tensor) -> Tensor:
        """It overwrites `x`: new tensors of this size cost as much as the arithmetic."""
        torch.addcmul(self.shift, x, self.gain, out=x)
        step = (_largest(x) if self.zero else x.amax(-1, True)) / (255 - self.zero)
        torch.addcmul(self.rounder, x, step.reciprocal(), out=x)
        levels = x.view(torch.int32).to(torch.uint8)
        weights = self.packed, self.steps, self.zeros
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, self.zero, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(bias + self.offset, sums, step, out=sums)


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(-1, True), -rows.amin(-1, True)).clamp_(min=1e-20)


# Kept beside the models and not in them, so a copy or a pickle of one holds none of this.
_products: Any = WeakIdKeyDictionary()
_packing = threading.Lock()


def linear(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer(x)`, in integers if it has a calibration and no adapter or hook has joined it.

    `x` may be overwritten.
    """
    calibration = getattr(layer, "calibration", None)
    is_hooked = layer._forward_hooks or layer._forward_pre_hooks
    if type(layer) is not nn.Linear or calibration is None or is_hooked:
        return cast(Tensor, layer(x))
    return _product(layer.weight, calibration)(x, layer.bias)


def _product(weight: Tensor, calibration: Calibration) -> Product:
    """Packed anew whenever the weights are not those that were packed."""
    with _packing:
        sketch = torch.empty(0) if isinstance(weight, Unread) else _sketch(weight)
        if weight not in _products or not torch.equal(sketch, _products[weight][0]):
            values = weight.peek() if isinstance(weight, Unread) else weight
            _products[weight] = sketch, Product(values, calibration)
        return cast(Product, _products[weight][1])


def _sketch(weight: Tensor) -> Tensor:
    """Its product with an irregular vector, which any change that could matter here moves."""
    return weight @ torch.arange(1.0, weight.shape[1] + 1).to(weight).sin()
