"""The pinned vision transformers of the photo models."""

from dataclasses import dataclass
from typing import Any, cast

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.checkpoints.storage import WEIGHTS
from mvdzoo.encoders import layout
from mvdzoo.encoders.backbones import create_pretrained, pinned_file, standardised
from mvdzoo.encoders.frozen import HubLayers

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


SIGLIP = Backbone(
    "vit_base_patch16_siglip_224.webli",
    "meaning",
    "timm/ViT-B-16-SigLIP",
    "41f575766f40e752fdd1383e9565b7f02388c1c4",
    "81942ea8c09b9e41963357cca5d2682118bf7eb7491c2ae51a28bc4f4f95b194",
    file="open_clip_model.safetensors",
    prefix="visual.trunk.",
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
        self.network = self.pretrained()
        self.side, grid = (
            self.network.patch_embed.img_size[0],
            self.network.patch_embed.grid_size[0],
        )
        kept, mask, places = _centre_tokens(grid, self.network.num_prefix_tokens)
        self.kept, self.mask = nn.Buffer(kept, persistent=False), nn.Buffer(mask, persistent=False)
        if self.network.cls_token is None:
            line = (torch.arange(grid) + 0.5) / grid - 0.5
            places = torch.cartesian_prod(line, line)
        self.places = nn.Buffer(places, persistent=False)

    def pretrained(self) -> nn.Module:
        backbone = self.backbone
        path = pinned_file(backbone.repo, backbone.file, backbone.revision, backbone.sha256)
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(backbone.prefix)]  # noqa: SIM118
            state = {name.removeprefix(backbone.prefix): file.get_tensor(name) for name in names}
        patch = state["patch_embed.proj.weight"].shape[-1]
        grid = max(2, round(self.size * backbone.scale / patch))
        return cast(nn.Module, create_pretrained(backbone.name, grid * patch, state))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        network = self.network
        if pictures.shape[-1] != self.side:
            pictures = F.interpolate(pictures.float(), self.side, mode="bicubic", antialias=True)
        pictures = standardised(network, pictures.to(self.mask.dtype).clamp(0, 1))
        if network.cls_token is None:
            tokens, (patches,) = network.forward_intermediates(
                pictures, indices=[layout.BLOCK], output_fmt="NLC"
            )
            return network.forward_head(tokens), patches
        tokens = network._pos_embed(network.patch_embed(pictures))[:, self.kept]
        *blocks, last = network.blocks
        for index, block in enumerate(blocks):
            tokens = block(tokens, attn_mask=self.mask)
            if index == layout.BLOCK:
                patches = tokens[:, -len(self.places) :]
        # Only the first token is read, so the others skip the last block.
        token = tokens[:, 0] + last.ls1(_first_attends(last.attn, last.norm1(tokens), self.mask[0]))
        return network.norm(token + last.ls2(last.mlp(last.norm2(token)))), patches


def _first_attends(layer: Any, tokens: Tensor, bias: Tensor) -> Tensor:
    """timm's attention for the first token alone, for which no key or value need be formed."""
    to_query, to_key, to_value = layer.qkv.weight.unflatten(0, (3, layer.num_heads, -1))
    query_bias, _, value_bias = layer.qkv.bias.unflatten(0, (3, layer.num_heads, -1))
    queries = torch.einsum("bc,hdc->bhd", tokens[:, 0], to_query) + query_bias
    scores = torch.einsum("bhd,hdc->bhc", queries * layer.scale, to_key) @ tokens.mT
    values = torch.einsum("bhc,hdc->bhd", (scores + bias).softmax(2) @ tokens, to_value)
    return cast(Tensor, layer.proj((values + value_bias).flatten(1)))


def _centre_tokens(grid: int, n_prefixes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Which tokens to keep, their attention biases, and where the kept patches lie.

    First comes a copy of the class token that favours the centre, where the subject usually is.
    No token attends to the copy, so it disturbs no other.
    """
    line = (torch.arange(grid) + 0.5) / grid - 0.5
    places = torch.cartesian_prod(line, line)
    squares = places.square().sum(1)
    inside = (squares <= _DISC_RADIUS**2).nonzero()[:, 0]
    kept = torch.cat([torch.tensor([0, *range(n_prefixes)]), n_prefixes + inside])
    mask, bias = torch.zeros(len(kept), len(kept)), squares[inside] / (-2 * _CENTRE_SPREAD**2)
    mask[:, 0] = -torch.inf
    mask[0, -len(bias) :] = bias - bias.exp().mean().log()
    return kept, mask, places[inside]
