"""Draws a missing view out of a given one, so that colours, pattern and outline carry over."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.config import VaeConfig
from mvdzoo.decoders.blocks import doubling, halving, level_widths, same
from mvdzoo.views.pixels import with_channels

_WIDTHS = (96, 64, 48, 24)  # coarsest first: the fine levels cost the most time
# Picture sides per unit of the network's output: two warps adjust, and one fetches from afar.
_REACH = (0.05, 0.05, 0.15)
_COLOURS = 2  # enough for a subject and its background
_DROPOUT = 0.2  # a catalogue may have only a hundred pairs


class Translator(nn.Module):
    """A U-Net that blends warps of the given picture, one of them mirrored, with colours picked
    from it, and paints the rest. One network serves every pair of views."""

    def __init__(self, n_views: int, channels: int, settings: VaeConfig) -> None:
        super().__init__()
        levels, size = settings.halvings, settings.size
        self.channels, self.padding = channels, -size % 2**levels
        widths = level_widths(_WIDTHS, levels)[::-1]
        self.footprint = 2 * widths[0] * size**2
        self.first = halving(2 * channels + 2, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(halving(a, b), same(b, b), nn.Dropout2d(_DROPOUT))
            for a, b in pairwise(widths)
        )
        self.whole = nn.Linear(widths[-1] * ((size + self.padding) >> levels) ** 2, widths[-1])
        self.tag_widths = [widths[0], widths[-1]]
        self.tags = nn.Parameter(0.3 * torch.randn(2 * n_views + 2, sum(self.tag_widths)))
        self.up = nn.ModuleList(doubling(b, a) for a, b in pairwise(widths))
        self.merge = nn.ModuleList(same(width, width) for width in widths[:-1])
        self.moves = nn.Conv2d(widths[1], 2 * len(_REACH), 3, 1, 1)
        self.picks = nn.Conv2d(widths[0], _COLOURS, 1)
        self.paint = nn.ConvTranspose2d(widths[0], len(_REACH) + _COLOURS + channels, 4, 2, 1)
        for parameter in (*self.moves.parameters(), *self.paint.parameters()):
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)

    def forward(
        self, given: Tensor, sources: Tensor, targets: Tensor, mirrored: Tensor | None = None
    ) -> Tensor:
        """Views `targets` [N] from float pictures of views `sources` [N], not yet cut to 0..1.

        Training says which pairs it `mirrored`: photographers favour one side.
        """
        size = given.shape[-1]
        given = F.pad(with_channels(given, self.channels), (0, self.padding) * 2, "replicate")
        count, _, side, _ = given.shape
        mirror, line = given.flip(3), torch.arange(side, device=given.device)
        places = torch.stack(torch.meshgrid(line, line, indexing="xy")).to(given.dtype)
        inputs = torch.cat([given, mirror, (places / side).expand(count, -1, -1, -1)], 1) * 2 - 1
        kinds = torch.zeros_like(sources) if mirrored is None else mirrored.long()
        tags = F.embedding(torch.stack([kinds, 2 * sources + 2, 2 * targets + 3]), self.tags).sum(0)
        fine, moves = self._maps(inputs.contiguous(memory_format=torch.channels_last), tags)

        moves = F.interpolate(moves.float().contiguous(), side, mode="bilinear").split(2, 1)
        warps = [
            read_at(picture, places + move * (reach * side))
            for picture, move, reach in zip((given, mirror, given), moves, _REACH, strict=True)
        ]
        attention = self.picks(fine).float().flatten(2).softmax(2)
        colours = (attention[:, :, None] * F.avg_pool2d(given, 2).flatten(2)[:, None]).sum(3)
        layers = [*warps, *colours[..., None, None].unbind(1)]
        shares, paint = self.paint(fine).float().contiguous().tensor_split([len(layers)], 1)
        blended = zip(shares.softmax(1).split(1, 1), layers, strict=True)
        drawn: Tensor = sum((share * layer for share, layer in blended), 0.3 * paint)
        return drawn[..., :size, :size]

    def _maps(self, inputs: Tensor, tags: Tensor) -> tuple[Tensor, Tensor]:
        """The finest feature maps, and the warps' moves from the level above them."""
        maps = self.first(inputs)
        fine_tag, coarse_tag = tags.to(maps.dtype)[:, :, None, None].split(self.tag_widths, 1)
        levels = [maps + fine_tag]
        for down in self.down:
            levels.append(down(levels[-1]))
        levels[-1] = levels[-1] + self.whole(levels[-1].flatten(1))[:, :, None, None] + coarse_tag
        for index in reversed(range(len(self.up))):
            levels[index] = self.merge[index](self.up[index](levels[index + 1]) + levels[index])
        return levels[0], self.moves(levels[1])


def read_at(pictures: Tensor, places: Tensor) -> Tensor:
    """Bilinear reading at pixel `places` [N, 2, H, W]. `grid_sample` has no backward on MPS."""
    last = pictures.shape[-1] - 1
    places = places.clamp(0, last).flatten(2)
    corner = places.detach().floor().clamp_(max=last - 1)
    across, down = (places - corner).split(1, 1)
    index = (corner[:, 1:] * (last + 1) + corner[:, :1]).long().expand(-1, pictures.shape[1], -1)
    a, b, c, d = (
        pictures.flatten(2).gather(2, index + step) for step in (0, 1, last + 1, last + 2)
    )
    return a.lerp(b, across).lerp(c.lerp(d, across), down).reshape(pictures.shape)
