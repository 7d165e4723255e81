"""Linear layers in 8-bit integers, by oneDNN on x86 CPUs.

Each token has a scale of its own, so no picture's result depends on another's. A layer's
`calibration` centres and evens out its inputs beforehand (SmoothQuant, Xiao et al., 2023).
"""

import functools
import threading
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from mvdzoo.encoders.frozen import Unread, values_of

_GELU_FLOOR = -0.17  # just below the least value of GELU
_WHOLE = 2.0**23  # adding it rounds a float32, and leaves the integer in its lowest bits
_TOP_WITHOUT_VNNI = 100  # rare overflows cost less than the coarser levels that would end them
_TYPICAL_ROWS = 1024  # oneDNN chooses a packed matrix's layout by it


@dataclass(frozen=True)
class Calibration:
    mean: Tensor  # of each input
    spread: Tensor  # by which each input is divided, and its weights multiplied
    after_gelu: bool  # then the inputs have a floor, and all 256 levels lie above it


class Product:
    """A matrix, rounded to integers."""

    def __init__(self, weight: Tensor, calibration: Calibration, packed: bool) -> None:
        """A packed one gives the same sums a little sooner, but packing is slow."""
        mean, spread = calibration.mean.float(), calibration.spread.float()
        centre = torch.full_like(mean, _GELU_FLOOR) if calibration.after_gelu else mean
        self.gain, self.shift = 1 / spread, -centre / spread
        self.zero, self.packed = 0 if calibration.after_gelu else 128, packed
        self.rounder = torch.full_like(mean, _WHOLE + self.zero)
        levels = weight * spread
        # The mean input goes through the exact matrix, which keeps rounding from adding a bias.
        exact = levels @ (mean / spread)  # not `weight`, whose alignment could change the last bit
        self.steps = _largest(levels)[:, 0] / _top_level()
        integers = levels.div_(self.steps[:, None]).round_().to(torch.int8)
        self.offset = exact - self.steps * (levels @ ((mean - centre) / spread))
        if packed:
            self.matrix = torch.ops.onednn.qlinear_prepack(integers, [_TYPICAL_ROWS, len(mean)])
        else:
            self.matrix = integers.T.contiguous().to_mkldnn()

    def __call__(self, x: Tensor, bias: Tensor) -> Tensor:
        """It overwrites `x`: new tensors of this size cost as much as the arithmetic."""
        torch.addcmul(self.shift, x, self.gain, out=x)
        step = (_largest(x) if self.zero else x.amax(-1, True)).div_(255 - self.zero)
        torch.addcmul(self.rounder, x, step.reciprocal(), out=x)
        sums = _multiply(x.view(torch.int32).to(torch.uint8), self.zero, self.matrix, self.steps)
        return torch.addcmul(bias + self.offset, sums, step, out=sums)


def _multiply(levels: Tensor, zero: int, matrix: Tensor, steps: Tensor) -> Tensor:
    """`levels` must be unsigned: signed ones get a kernel that is a thousand times slower."""
    weights = matrix, steps, torch.zeros_like(steps, dtype=torch.long)
    as_they_are: Any = None, 1.0, 0, torch.float32, "none", [], ""  # no bias or activation
    sums = torch.ops.onednn.qlinear_pointwise(levels, 1.0, zero, *weights, *as_they_are)
    return cast(Tensor, sums)


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(-1, True), rows.amin(-1, True).neg_()).clamp_(min=1e-20)


@functools.cache
def _top_level() -> int:
    """Without VNNI, products are added in pairs in 16 bits, which the full range would overflow."""
    levels = torch.full((16, 64), 255, dtype=torch.uint8, device="cpu")
    matrix = torch.full_like(levels.T.contiguous(), 127, dtype=torch.int8).to_mkldnn()
    total = _multiply(levels, 0, matrix, levels.new_ones(16, dtype=torch.float32))[0, 0]
    return 127 if total == 64 * 255 * 127 else _TOP_WITHOUT_VNNI


# Kept beside the models and not in them, so a copy or a pickle of one holds none of this.
_products: Any = WeakIdKeyDictionary()
_rounding = threading.Lock()


def linear(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer(x)`, in integers if it has a calibration and no adapter or hook has joined it.

    `x` is [pictures, tokens, inputs], and may be overwritten.
    """
    calibration = getattr(layer, "calibration", None)
    is_hooked = layer._forward_hooks or layer._forward_pre_hooks
    if type(layer) is not nn.Linear or calibration is None or is_hooked:
        return torch.cat([layer(picture) for picture in x.split(1)])  # to sum alike in any batch
    return _product(layer.weight, calibration, packed=len(x) > 1)(x, layer.bias)


def _product(weight: Tensor, calibration: Calibration, packed: bool) -> Product:
    """Made anew whenever the weights are not those that it was made of."""
    sketch = torch.empty(0) if isinstance(weight, Unread) else _sketch(weight)
    with _rounding:
        known, product = _products.get(weight, (None, None))
        if product is None or packed > product.packed or not torch.equal(sketch, known):
            product = Product(values_of(weight), calibration, packed)
            _products[weight] = sketch, product
        return cast(Product, product)


def _sketch(weight: Tensor) -> Tensor:
    """Its product with an irregular vector, which any change that could matter here moves."""
    return weight @ torch.arange(1.0, weight.shape[1] + 1).to(weight).sin()
