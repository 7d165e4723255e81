"""The vision transformer of SigLIP and DINOv2, with timm's names for its tensors.

timm's takes seconds to import. With `quick`, the large products are in integers.
"""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.encoders import int8

_HEAD_DIM, _EPSILON = 64, 1e-6  # as both families were trained


class Block(nn.Module):
    attn: Any
    mlp: Any
    norm1: Any
    norm2: Any

    def forward(
        self, tokens: Tensor, attn_mask: Tensor | None = None, quick: bool = False
    ) -> Tensor:
        linear = int8.linear if quick else _call
        qkv = linear(self.attn.qkv, self.norm1(tokens))
        mixed = (_quick_attention if quick else _attention)(qkv, attn_mask)
        tokens = self._added(tokens, linear(self.attn.proj, mixed), "ls1")
        hidden = (torch.ops.aten.gelu_ if quick else F.gelu)(
            linear(self.mlp.fc1, self.norm2(tokens))
        )
        return self._added(tokens, linear(self.mlp.fc2, hidden), "ls2")

    def first_token(self, tokens: Tensor, bias: Tensor) -> Tensor:
        """The first row of `forward`, for a fraction of the work."""
        normed, qkv = self.norm1(tokens), self.attn.qkv
        dim = tokens.shape[2]
        query = F.linear(normed[:, 0], qkv.weight[:dim], qkv.bias[:dim])
        mixed = _attend_once(query, normed, qkv.weight[dim:], qkv.bias[dim:], bias)
        token = self._added(tokens[:, 0], self.attn.proj(mixed), "ls1")
        return self._added(token, _mlp(self.mlp, self.norm2(token)), "ls2")

    def _added(self, tokens: Tensor, update: Tensor, scale: str) -> Tensor:
        if hasattr(self, scale):
            return torch.addcmul(tokens, update, getattr(self, scale).gamma)
        return tokens + update


def pooled(pool: Any, tokens: Tensor) -> Tensor:
    """SigLIP's head: a learnt query attends to the tokens."""
    query = pool.q(pool.latent[0]).expand(tokens.shape[0], -1)
    token = pool.proj(_attend_once(query, tokens, pool.kv.weight, pool.kv.bias))
    return cast(Tensor, token + _mlp(pool.mlp, pool.norm(token)))


def layers_of(state: Mapping[str, Tensor], name: str = "") -> Any:
    """Layers that take over these tensors. Their names and shapes say what each layer is."""
    weight, layer = state.get("weight"), Block() if name.isdigit() else nn.Module()
    if name == "blocks":
        layer = nn.ModuleList()
    elif weight is not None and weight.dim() == 1:
        layer = nn.LayerNorm(weight.shape[0], _EPSILON, device="meta")
    elif weight is not None and weight.dim() == 2:
        layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    elif weight is not None:
        dim, channels, patch, _ = weight.shape
        layer = nn.Conv2d(channels, dim, patch, patch, device="meta")
    children: dict[str, dict[str, Tensor]] = {}
    for key, tensor in state.items():
        head, dot, rest = key.partition(".")
        if dot:
            children.setdefault(head, {})[rest] = tensor
        else:
            setattr(layer, key, tensor)
    for child in sorted(children, key=lambda child: child.zfill(3)):  # block 2 before block 10
        layer.add_module(child, layers_of(children[child], child))
    return layer


def _call(layer: nn.Module, x: Tensor) -> Tensor:
    return cast(Tensor, layer(x))


def _mlp(mlp: Any, x: Tensor) -> Tensor:
    return cast(Tensor, mlp.fc2(F.gelu(mlp.fc1(x))))


def _heads(qkv: Tensor) -> Tensor:
    """Queries, keys and values, each [pictures, heads, tokens, 64]."""
    return cast(Tensor, qkv.unflatten(2, (3, -1, _HEAD_DIM)).permute(2, 0, 3, 1, 4))


def _attention(qkv: Tensor, mask: Tensor | None) -> Tensor:
    query, key, value = _heads(qkv).unbind()
    return F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _quick_attention(qkv: Tensor, mask: Tensor | None) -> Tensor:
    """A picture at a time: that stays in the cache, and rounds alike in every batch."""
    dtype = torch.bfloat16 if has_fast_bfloat16(qkv.device) else torch.float32
    bias = qkv.new_zeros((), dtype=dtype) if mask is None else mask.to(dtype)
    mixed = torch.empty_like(qkv[..., : qkv.shape[2] // 3])
    for row, picture in zip(mixed, _heads(qkv).unbind(1), strict=True):
        query, key, value = picture.to(dtype, memory_format=torch.contiguous_format)
        scores = torch.baddbmm(bias, query, key.mT, alpha=_HEAD_DIM**-0.5)
        shares = scores.to_mkldnn().softmax(2).to_dense()  # in bfloat16, twice as quick as torch's
        row.unflatten(1, (-1, _HEAD_DIM)).copy_((shares @ value).transpose(0, 1))
    return mixed


def _attend_once(
    query: Tensor, tokens: Tensor, kv_weight: Tensor, kv_bias: Tensor, bias: Tensor | float = 0
) -> Tensor:
    """Attention for one query a picture, for which no key or value need be formed."""
    to_key, to_value = kv_weight.unflatten(0, (2, -1, _HEAD_DIM)).unbind()
    queries = query.unflatten(1, (-1, _HEAD_DIM)) * _HEAD_DIM**-0.5
    scores = torch.einsum("bhd,hdc->bhc", queries, to_key) @ tokens.mT
    values = torch.einsum("bhc,hdc->bhd", (scores + bias).softmax(2) @ tokens, to_value)
    return values.flatten(1) + kv_bias.chunk(2)[1]
