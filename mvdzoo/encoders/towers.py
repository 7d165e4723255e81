"""The pinned vision transformers of the photo models."""

import math
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.checkpoints.storage import WEIGHTS
from mvdzoo.devices import has_fast_bfloat16, has_fast_int8
from mvdzoo.encoders import int8, layout, vit
from mvdzoo.encoders.frozen import HubLayers, Unread, pinned_file, values_of

CALIBRATION = Path(__file__).with_name("calibration.safetensors")  # from benchmarks/calibrate.py
_CENTRE_SPREAD = 0.3  # of the picture's side
_DISC_RADIUS = 0.487  # likewise. Patches further out are left out: a quarter of them


@dataclass(frozen=True)
class Backbone:
    name: str  # timm's
    part: str  # of the features, which it fills
    repo: str
    revision: str
    sha256: str
    file: str = WEIGHTS
    prefix: str = ""  # of the picture tower's tensors in that file
    scale: float = 1.0  # of the picture's side
    weight: float = 1.0  # of its unit features, beside the other parts
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # of the pixels that it was trained on
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


SIGLIP = Backbone(
    "vit_base_patch16_siglip_224.webli",
    "meaning",
    "timm/ViT-B-16-SigLIP",
    "41f575766f40e752fdd1383e9565b7f02388c1c4",
    "81942ea8c09b9e41963357cca5d2682118bf7eb7491c2ae51a28bc4f4f95b194",
    file="open_clip_model.safetensors",
    prefix="visual.trunk.",
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
)
DINO_BASE = Backbone(
    "vit_base_patch14_reg4_dinov2.lvd142m",
    "look",
    "timm/vit_base_patch14_reg4_dinov2.lvd142m",
    "3b06466a5548c52b8b98822e1390987695fcbf82",
    "c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    scale=196 / 224,
    weight=0.65,
)
DINO_SMALL = Backbone(
    "vit_small_patch14_dinov2.lvd142m",
    "look",
    "timm/vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    scale=182 / 224,
)


class Tower(HubLayers):
    """One backbone's features of float pictures, and a middle block's patch tokens."""

    def __init__(self, backbone: Backbone, size: int) -> None:
        super().__init__()
        self.backbone, self.size = backbone, size
        state = self.pretrained()
        for name, tensor in state.items():
            if tensor.dim() != 2:  # reading a small tensor in place would page in its neighbours
                state[name] = nn.Parameter(values_of(tensor), False)
        self.network = vit.layers_of(state)
        self.network.num_features, _, patch, _ = state["patch_embed.proj.weight"].shape
        self.side = (grid := self._grid(patch)) * patch
        line = (torch.arange(grid) + 0.5) / grid - 0.5
        places = torch.cartesian_prod(line, line)
        kept, mask = torch.arange(grid**2), None
        if "cls_token" in state:
            n_registers = state["reg_token"].shape[1] if "reg_token" in state else 0
            kept, mask = _centre_tokens(places, 1 + n_registers)
        self.kept = nn.Buffer(kept, persistent=False)
        self.mask = None if mask is None else nn.Buffer(mask, persistent=False)
        self.places = nn.Buffer(places[kept], persistent=False)  # of the patches, in -0.5..0.5
        self.footprint = 4 * self.network.num_features * len(kept)  # inside a block's MLP
        statistics = torch.tensor([backbone.mean, backbone.std])[..., None, None]
        self.statistics = nn.Buffer(statistics, persistent=False)
        for key, (mean, spread) in safetensors.torch.load_file(CALIBRATION).items():
            if (name := key.removeprefix(f"{backbone.name}/")) != key:
                calibration = int8.Calibration(mean, spread, name.endswith("fc2"))
                self.network.get_submodule(name).calibration = calibration

    def pretrained(self) -> dict[str, Tensor]:
        backbone = self.backbone
        path = pinned_file(backbone.repo, backbone.file, backbone.revision, backbone.sha256)
        state: dict[str, Tensor] = dict(Unread.all_in(path, backbone.prefix))
        grid = self._grid(state["patch_embed.proj.weight"].shape[-1])
        state["pos_embed"] = nn.Parameter(_resampled(values_of(state["pos_embed"]), grid), False)
        return state

    def _grid(self, patch: int) -> int:
        return max(2, round(self.size * self.backbone.scale / patch))

    @torch.no_grad()
    def infer(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """`forward`, by the quickest route."""
        device, is_float32 = pictures.device, self.statistics.dtype == torch.float32
        if is_float32 and has_fast_int8(device):
            with torch.autocast("cpu", enabled=False):
                return self.forward(pictures, quick=True)
        if is_float32 and device.type == "cuda" and has_fast_bfloat16(device):
            with torch.autocast("cuda", torch.bfloat16):
                return self.forward(pictures)
        return self.forward(pictures)

    def forward(self, pictures: Tensor, quick: bool = False) -> tuple[Tensor, Tensor]:
        # Rounding to integers would magnify what a batch's size does to a convolution's sums.
        tokens = torch.cat([self.embed(x) for x in (pictures.split(1) if quick else [pictures])])
        network = self.network
        # Of DINO only the first token is read, so the others skip the last block.
        for index, block in enumerate(network.blocks if self.mask is None else network.blocks[:-1]):
            tokens = block(tokens, self.mask, quick)
            if index == layout.BLOCK:
                patches = tokens[:, -len(self.places) :]
        if self.mask is None:
            return vit.pooled(network.attn_pool, network.norm(tokens)), patches
        return network.norm(network.blocks[-1].first_token(tokens, self.mask[0])), patches

    def embed(self, pictures: Tensor) -> Tensor:
        """The tokens that enter the first block."""
        network, (mean, std) = self.network, self.statistics
        if pictures.shape[-1] != self.side:
            pictures = F.interpolate(pictures.float(), self.side, mode="bicubic", antialias=True)
        patches = network.patch_embed.proj((pictures.to(mean.dtype).clamp(0, 1) - mean) / std)
        patches, positions = patches.flatten(2).mT, network.pos_embed
        tokens: Tensor = (patches + positions[:, -patches.shape[1] :])[:, self.kept]
        if self.mask is None:
            return tokens
        if hasattr(network, "reg_token"):
            prefixes = [network.cls_token, network.cls_token, network.reg_token]
        else:  # without registers, the class token has a position too
            prefixes = [network.cls_token + positions[:, :1]] * 2
        return torch.cat([*(x.expand(tokens.shape[0], -1, -1) for x in prefixes), tokens], 1)


def _resampled(positions: Tensor, grid: int) -> Tensor:
    """Position embeddings for another grid of patches, as timm makes them."""
    old = math.isqrt(positions.shape[1])
    prefixes, square = positions[:, : -(old**2)], positions[:, -(old**2) :]
    square = square.mT.unflatten(2, (old, old))
    if old != grid:
        square = F.interpolate(square, grid, mode="bicubic", antialias=True)
    return torch.cat([prefixes, square.flatten(2).mT], 1)


def _centre_tokens(places: Tensor, n_prefixes: int) -> tuple[Tensor, Tensor]:
    """Which patches to keep, and the attention biases of all tokens.

    First comes a copy of the class token that favours the centre, where the subject usually is.
    No token attends to the copy, so it disturbs no other.
    """
    squares = places.square().sum(1)
    inside = (squares <= _DISC_RADIUS**2).nonzero()[:, 0]
    count = 1 + n_prefixes + len(inside)
    mask, bias = torch.zeros(count, count), squares[inside] / (-2 * _CENTRE_SPREAD**2)
    mask[:, 0] = -torch.inf
    mask[0, -len(bias) :] = bias - bias.exp().mean().log()
    return inside, mask
