"""SigLIP's text tower. It is loaded at its first use, and shared by all models on a device."""

import functools
import string
import unicodedata
from collections.abc import Iterable, Sequence

import torch
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.encoders.frozen import pinned_file
from mvdzoo.encoders.towers import SIGLIP
from mvdzoo.views.text import DIM, sentences

_TOKENIZER = (
    "google/siglip-base-patch16-224",
    "spiece.model",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
)
_CONTEXT, _BLOCKS, _HEADS = 64, 12, 12
_END = 1  # SigLIP also pads with the end token
_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", "") + "‘’“”")  # noqa: RUF001
# They say nothing of a thing. Galleries store codes that depend on them: never alter.
_EMPTY_WORDS = (
    "",
    "a photo",
    "thing",
    "This is very good.",
    "product",
    "item for sale",
    "John Smith",
    "xkqz 123",
)
_POOLING_RIDGE = 0.1  # keeps nearly equal sentences from cancelling each other
_POOLED_AT_ONCE = 256  # sentences, as the time grows with their cube
_REMEMBERED = 20_000  # sentences, in 60 MB: catalogues and captions repeat theirs


def text_vectors(texts: Iterable[str], device: torch.device | str = "cpu") -> Tensor:
    """[N, 768] unit SigLIP vectors.

    The tower learnt from short captions, so a text is read sentence by sentence.
    """
    tower = _tower(torch.device(device), has_fast_bfloat16(torch.device(device)))
    passages = [tower.passages(text) for text in texts]
    vectors = tower.vectors([passage for each in passages for passage in each])
    sums = [_pooled(rows) for rows in vectors.split([len(each) for each in passages])]
    return F.normalize(torch.stack(sums)) if sums else vectors


def picture_vectors(codes: Tensor, emphasis: Tensor) -> Tensor:
    """SigLIP's own unit vectors, back from the leading numbers of photos' features."""
    return F.normalize(torch.linalg.solve(emphasis.float(), codes[:, :DIM].float(), left=False))


def wording(vectors: Tensor) -> Tensor:
    """Unit vectors to compare texts with each other: without what nearly all texts share.

    With it, unrelated texts are at a cosine of 0.8, as near as a title is to its description.
    """
    shared = torch.linalg.qr(text_vectors(_EMPTY_WORDS, vectors.device).T).Q
    return F.normalize(vectors - vectors @ shared @ shared.T)


def _pooled(rows: Tensor) -> Tensor:
    """Generalised max pooling: a vector that is equally like every sentence.

    In a mean, many sentences of sales talk would drown the one that says what the thing is.
    """
    pooled = rows.new_zeros(DIM)
    for some in rows.split(_POOLED_AT_ONCE):
        ridge = _POOLING_RIDGE * torch.eye(len(some), device=rows.device)
        pooled += torch.linalg.solve(some @ some.T + ridge, some).sum(0)
    return pooled


class TextTower:
    """The same function as open_clip's, which would bring transformers and more with it."""

    def __init__(self, device: torch.device, in_bfloat16: bool) -> None:
        self.tokenizer = SentencePieceProcessor(model_proto=pinned_file(*_TOKENIZER).read_bytes())
        self.device, self.weights = device, dict[str, Tensor]()
        self.known: dict[tuple[int, ...], Tensor] = {}
        path = pinned_file(SIGLIP.repo, SIGLIP.file, SIGLIP.revision, SIGLIP.sha256)
        with safe_open(path, "pt") as file:
            for name in filter(lambda name: name.startswith("text."), file.keys()):
                is_rounded = in_bfloat16 and (".attn." in name or ".mlp." in name)
                tensor = file.get_tensor(name).to(device, torch.bfloat16 if is_rounded else None)
                short = name.removeprefix("text.").removeprefix("transformer.resblocks.")
                self.weights[short] = tensor

    def passages(self, text: str) -> list[tuple[int, ...]]:
        """The tokens of each distinct sentence. One too long for the tower is cut into several."""
        found, room = [], _CONTEXT - 1
        for sentence in sentences(text) or [text]:
            words = unicodedata.normalize("NFKC", sentence).translate(_NO_PUNCTUATION).lower()
            ids = self.tokenizer.encode(" ".join(words.split()))
            found += [tuple(ids[start : start + room]) for start in range(0, len(ids) or 1, room)]
        return list(dict.fromkeys(found))

    @torch.no_grad()
    def vectors(self, passages: Sequence[tuple[int, ...]]) -> Tensor:
        if len(known := self.known) > _REMEMBERED:
            known = self.known = {}  # not cleared, as another thread may be reading it
        if new := [passage for passage in dict.fromkeys(passages) if passage not in known]:
            rows = [[*passage, *[_END] * (_CONTEXT - len(passage))] for passage in new]
            tokens = torch.tensor(rows, device=self.device)
            known.update(zip(new, in_chunks(self._encode, 4 * DIM * _CONTEXT, tokens), strict=True))
        if not passages:
            return torch.empty(0, DIM, device=self.device)
        return torch.stack([known[passage] for passage in passages])

    def _encode(self, tokens: Tensor) -> Tensor:
        x = self.weights["token_embedding.weight"][tokens] + self.weights["positional_embedding"]
        for block in range(_BLOCKS):
            mixed = self._linear(f"{block}.attn.in_proj_", self._norm(f"{block}.ln_1.", x))
            queries, keys, values = mixed.unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
            if block == _BLOCKS - 1:  # only the last token is read
                x, queries = x[:, -1:], queries[:, :, -1:]
            seen = F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
            x = x + self._linear(f"{block}.attn.out_proj.", seen)
            hidden = self._linear(f"{block}.mlp.c_fc.", self._norm(f"{block}.ln_2.", x))
            x = x + self._linear(f"{block}.mlp.c_proj.", F.gelu(hidden))
        return F.normalize(self._linear("text_projection.", self._norm("ln_final.", x[:, 0])))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        weight = self.weights[f"{name}weight"]
        return F.linear(x.to(weight.dtype), weight, self.weights[f"{name}bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}weight"], self.weights[f"{name}bias"]
        return F.layer_norm(x, (DIM,), weight, bias, 1e-6)


_tower = functools.cache(TextTower)
