"""The encoders of `photos` and `photos-small`: frozen vision transformers, and colour."""

import copy
from dataclasses import dataclass
from typing import Any, cast

import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import Self

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.checkpoints.storage import WEIGHTS
from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.encoders import colour
from mvdzoo.encoders.backbones import create_pretrained, pinned_file, standardised
from mvdzoo.encoders.base import PictureEncoder

NON_PHOTOS = 48
_CENTRE_SPREAD = 0.3  # of the picture's side
_DISC_RADIUS = 0.487  # likewise. Patches further out are left out: a quarter of them
_WIDTH_PER_PIXEL = 8
_NON_PHOTO_COSINE, _SOFTNESS = 0.75, 0.03


@dataclass(frozen=True)
class Backbone:
    name: str  # timm's
    repo: str
    revision: str
    sha256: str
    file: str = WEIGHTS
    prefix: str = ""  # of the picture tower's tensors in that file
    scale: float = 1.0  # of the picture's side
    weight: float = 1.0  # of its unit features, beside the other parts


SIGLIP = Backbone(
    "vit_base_patch16_siglip_224.webli",
    "timm/ViT-B-16-SigLIP",
    "41f575766f40e752fdd1383e9565b7f02388c1c4",
    "81942ea8c09b9e41963357cca5d2682118bf7eb7491c2ae51a28bc4f4f95b194",
    file="open_clip_model.safetensors",
    prefix="visual.trunk.",
)
DINO_BASE = Backbone(
    "vit_base_patch14_reg4_dinov2.lvd142m",
    "timm/vit_base_patch14_reg4_dinov2.lvd142m",
    "3b06466a5548c52b8b98822e1390987695fcbf82",
    "c24ecfb4a1d8ca79193f6b9efcffc461872a09ddac43a0931357e4802931a006",
    scale=196 / 224,
    weight=0.65,
)
DINO_SMALL = Backbone(
    "vit_small_patch14_dinov2.lvd142m",
    "timm/vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    scale=182 / 224,
)
# Each kind's backbones and its colour's weight. Saved models depend on these: add, never alter.
MIXES = {"photos": ((SIGLIP, DINO_BASE), 0.25), "photos-small": ((DINO_SMALL,), 0.5)}


class Tower(nn.Module):
    """One backbone's features of float pictures."""

    def __init__(self, backbone: Backbone, size: int) -> None:
        super().__init__()
        path = pinned_file(backbone.repo, backbone.file, backbone.revision, backbone.sha256)
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(backbone.prefix)]  # noqa: SIM118
            state = {name.removeprefix(backbone.prefix): file.get_tensor(name) for name in names}
        patch = state["patch_embed.proj.weight"].shape[-1]
        grid = max(2, round(size * backbone.scale / patch))
        self.side = grid * patch
        self.network: Any = create_pretrained(backbone.name, self.side, state)
        kept, mask = _centre_tokens(grid, self.network.num_prefix_tokens)
        self.kept, self.mask = nn.Buffer(kept), nn.Buffer(mask)

    def forward(self, pictures: Tensor) -> Tensor:
        network = self.network
        if pictures.shape[-1] != self.side:
            pictures = F.interpolate(pictures.float(), self.side, mode="bicubic", antialias=True)
        pictures = standardised(network, pictures.to(self.mask.dtype).clamp(0, 1))
        if network.cls_token is None:
            return cast(Tensor, network(pictures))
        tokens = network._pos_embed(network.patch_embed(pictures))[:, self.kept]
        *blocks, last = network.blocks
        for block in blocks:
            tokens = block(tokens, attn_mask=self.mask)
        # Only the first token is read, so the others skip the last block.
        token = tokens[:, 0] + last.ls1(_first_attends(last.attn, last.norm1(tokens), self.mask[0]))
        return cast(Tensor, network.norm(token + last.ls2(last.mlp(last.norm2(token)))))


def _first_attends(layer: Any, tokens: Tensor, bias: Tensor) -> Tensor:
    """timm's attention for the first token alone, for which no key or value need be formed."""
    to_query, to_key, to_value = layer.qkv.weight.unflatten(0, (3, layer.num_heads, -1))
    query_bias, _, value_bias = layer.qkv.bias.unflatten(0, (3, layer.num_heads, -1))
    queries = torch.einsum("bc,hdc->bhd", tokens[:, 0], to_query) + query_bias
    scores = torch.einsum("bhd,hdc->bhc", queries * layer.scale, to_key) @ tokens.mT
    values = torch.einsum("bhc,hdc->bhd", (scores + bias).softmax(2) @ tokens, to_value)
    return cast(Tensor, layer.proj((values + value_bias).flatten(1)))


def _centre_tokens(grid: int, n_prefixes: int) -> tuple[Tensor, Tensor]:
    """Which tokens to keep, and their attention biases.

    First comes a copy of the class token that favours the centre, where the subject usually is.
    No token attends to the copy, so it disturbs no other.
    """
    offsets = ((torch.arange(grid) + 0.5) / grid - 0.5).square()
    squares = (offsets[:, None] + offsets).flatten()
    inside = (squares <= _DISC_RADIUS**2).nonzero()[:, 0]
    kept = torch.cat([torch.tensor([0, *range(n_prefixes)]), n_prefixes + inside])
    mask, bias = torch.zeros(len(kept), len(kept)), squares[inside] / (-2 * _CENTRE_SPREAD**2)
    mask[:, 0] = -torch.inf
    mask[0, -len(bias) :] = bias - bias.exp().mean().log()
    return kept, mask


class PhotoEncoder(PictureEncoder):
    """The backbones' features and the subject's colours, joined at unit length."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__(3)
        self.kind, self.footprint, self.colour_dim = kind, _WIDTH_PER_PIXEL * size**2, colour.DIM
        self.backbones, self.colour_weight = MIXES[kind]
        self.towers = nn.ModuleList(Tower(backbone, size) for backbone in self.backbones)
        dims = [cast(Tower, tower).network.num_features for tower in self.towers]
        self.dim = sum(dims) + self.colour_dim
        self.own: Any = nn.Module()  # benchmarks/make_photos.py fills it
        self.own.non_photos = nn.Buffer(torch.zeros(NON_PHOTOS, sum(dims)))
        if self.backbones[0] is SIGLIP:
            self.own.emphasis = nn.Buffer(torch.eye(dims[0]))
        self._rounded: dict[torch.device, nn.ModuleList] = {}
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def own_layers(self) -> nn.Module:
        return cast(nn.Module, self.own)

    def prepare_training(self) -> None:
        state = safetensors.torch.load_file(WEIGHTS_FOLDER / self.kind / WEIGHTS)
        self.own.load_state_dict({name: state[f"encoder.{name}"] for name in self.own.state_dict()})

    def forward(self, pictures: Tensor) -> Tensor:
        return self._joined([tower(pictures) for tower in self.towers], pictures)

    def infer(self, pictures: Tensor) -> Tensor:
        device = pictures.device
        if pictures.dtype != torch.float32 or not has_fast_bfloat16(device):
            return self.forward(pictures)
        if device not in self._rounded:
            self._rounded[device] = _with_bfloat16_weights(self.towers)
        with torch.autocast(device.type, torch.bfloat16):
            parts = [tower(pictures) for tower in self._rounded[device]]
        return self._joined(parts, pictures)

    def _apply(self, *arguments: Any, **options: Any) -> Any:
        self._rounded.clear()  # the layers are moving to another device or type
        return super()._apply(*arguments, **options)  # type: ignore[no-untyped-call]

    def familiarity(self, features: Tensor) -> Tensor:
        """Low where a picture is close to a blank, noise or a plain pattern."""
        nearest = (self.semantic(features) @ self.own.non_photos.float().T).amax(1)
        return cast(Tensor, ((_NON_PHOTO_COSINE - nearest) / _SOFTNESS).sigmoid())

    def _joined(self, parts: list[Tensor], pictures: Tensor) -> Tensor:
        parts = [part.float() for part in parts]
        if hasattr(self.own, "emphasis"):
            parts[0] = parts[0] @ self.own.emphasis.float()
        parts = [F.normalize(x) * b.weight for x, b in zip(parts, self.backbones, strict=True)]
        colours = colour.subject_colours(pictures.float()) * self.colour_weight
        return F.normalize(torch.cat([*parts, colours], 1)).to(pictures.dtype)


def _with_bfloat16_weights(towers: nn.ModuleList) -> nn.ModuleList:
    """A copy whose matrices are rounded once. Autocast would round them again for every batch."""
    linears = [layer for layer in towers.modules() if isinstance(layer, nn.Linear)]
    rounded = {id(x): nn.Parameter(x.bfloat16(), False) for y in linears for x in y.parameters()}
    return copy.deepcopy(towers, rounded)
