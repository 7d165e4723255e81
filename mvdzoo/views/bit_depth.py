"""Which value is white in 16-bit pictures. Cameras put 10, 12 or 14 bits in such files."""

import torch
from torch import Tensor

_TOP = 65535


def peaks(pictures: Tensor) -> Tensor:
    """The brightest value of each N×C×H×W picture, but for hot pixels."""
    values = pictures.flatten(1).float()
    # Sensors also give the very top where they measured nothing.
    at_top = values == _TOP
    values = values.masked_fill(at_top & (at_top.float().mean(1, keepdim=True) < 0.5), 0)
    channels, pixels = pictures.shape[1], pictures.shape[2] * pictures.shape[3]
    hot = min(max(2, pixels // 1000), 100) * channels
    return values.topk(min(hot + 1, values.shape[1])).values[:, -1]


def own_white(pictures: Tensor) -> Tensor:
    """For each picture, the top of the least depth that holds it: 8, 10, 12, 14 or 16 bits."""
    peak, values = peaks(pictures), pictures.flatten(1).int()
    white = torch.full_like(peak, _TOP)
    for bits in (14, 12, 10, 8):
        white[peak < 1 << bits] = (1 << bits) - 1
    # An 8-bit picture that was scaled up shows the factor, however dark it is.
    sample = values[:, :: 1 + values.shape[1] // 20_000]
    for factor in (2, 4, 8, 16, 32, 64, 128, 256, 257):
        scaled = (sample % factor == 0).all(1) & (peak <= 255 * factor) & (peak > 255)
        white[scaled] = min(256 * factor - 1, _TOP)
    return white.view(-1, 1, 1, 1)


def shared_white(all_peaks: list[float]) -> int:
    """The top of the depth that a view's pictures use, leaving out one in a hundred as outliers."""
    ordered = sorted(all_peaks)
    outliers = max(1, len(ordered) // 100) if len(ordered) >= 5 else 0
    usual = ordered[-1 - outliers]
    peak = max(peak for peak in ordered if peak <= 2 * usual or not usual)
    return (1 << max(8, int(peak).bit_length())) - 1
