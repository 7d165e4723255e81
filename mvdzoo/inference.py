"""Running the layers over prepared chunks, in pieces that fit the cache."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.data.inputs import Chunk, Inputs
from mvdzoo.data.pixels import resize, to_floats, with_channels
from mvdzoo.devices import pictures_per_call
from mvdzoo.networks.disentangler import DisentanglerNetwork
from mvdzoo.networks.encoders import Encoder

Key = TypeVar("Key")
_LARGEST_REUSED_BLOCK = 31 << 20
CODE_SIZE = 12  # on its way through a flow, a code takes as much cache as a picture of this side

# glibc returns large blocks to the system, and every piece then pays for fresh pages. Freeing one
# block just under 32 MiB raises that threshold (see mallopt(3)). Its pages are never touched.
torch.empty(_LARGEST_REUSED_BLOCK, dtype=torch.uint8, device="cpu")


def _empty_rows(length: int, like: Tensor) -> Tensor:
    shape, size = (length, *like.shape[1:]), length * like[0].nbytes
    if not like.is_cpu or size <= _LARGEST_REUSED_BLOCK:
        return like.new_empty(shape)
    # NumPy asks Linux for huge pages and torch does not, so this is far quicker to fill.
    return torch.from_numpy(np.empty(size, np.uint8)).view(like.dtype).view(shape)


def in_pieces(function: Callable[..., Tensor], size: int, *tensors: Tensor) -> Tensor:
    """`function` over the rows of `tensors`, as many at a time as suits pictures of `size`."""
    step, length = pictures_per_call(size, tensors[0].device), len(tensors[0])
    if length <= step:
        return function(*tensors)
    pieces = zip(*(tensor.split(step) for tensor in tensors), strict=True)
    return _joined(({"": function(*piece)} for piece in pieces), length)[""]


def picture_features(encoder: Encoder, pictures: Tensor) -> Tensor:
    """The encoder's features of uint8 pictures."""
    if not len(pictures):
        return torch.empty(0, encoder.dim, device=pictures.device)
    return in_pieces(lambda piece: encoder.infer(to_floats(piece)), pictures.shape[-1], pictures)


def features_by_view(network: DisentanglerNetwork, chunk: Chunk) -> Tensor:
    """[views, items, D], NaN where a view is missing. All views run as one batch."""
    channels = network.config.channels
    batches = [with_channels(pictures, channels) for pictures in chunk.pictures.values()]
    features = picture_features(network.encoder, torch.cat(batches))
    if not chunk.present:
        return features.view(len(batches), chunk.length, network.encoder.dim)
    parts = zip(chunk.pictures, features.split([len(batch) for batch in batches]), strict=True)
    return torch.stack([chunk.spread(view, part, torch.nan) for view, part in parts])


def shared_features(network: DisentanglerNetwork, chunk: Chunk) -> Tensor:
    """Each item's mean features over the views that it has."""
    features = features_by_view(network, chunk)
    return features.nanmean(0) if chunk.present else features.mean(0)


def view_latents(network: DisentanglerNetwork, chunk: Chunk, clusters: Tensor) -> dict[str, Tensor]:
    """Each view's posterior mean, NaN where the view is missing."""
    config = network.config

    def encode(view: str) -> Tensor:
        def mean(pictures: Tensor, ids: Tensor) -> Tensor:
            return network.vae(view).posterior(resize(to_floats(pictures), config.vae.size), ids)[0]

        latents = in_pieces(mean, config.size, chunk.pictures[view], chunk.rows_of(view, clusters))
        return chunk.spread(view, latents, torch.nan)

    return {view: encode(view) for view in chunk.pictures}


@torch.no_grad()
def specific_codes(
    network: DisentanglerNetwork, latents: Mapping[str, Tensor], clusters: Tensor
) -> dict[str, Tensor]:
    """The flow is many small operations, so it runs once over all items and not per chunk."""

    def encode(view: str) -> Tensor:
        flow = network.vae(view).flow
        return in_pieces(lambda *rows: flow(*rows)[0], CODE_SIZE, latents[view], clusters)

    return {view: encode(view) for view in latents}


def collect(
    inputs: Inputs,
    device: torch.device,
    compute: Callable[[Chunk], Mapping[Key, Tensor]],
    progress: bool = False,
) -> dict[Key, Tensor]:
    """`compute` on every chunk, joined."""
    chunks = inputs.chunks(device)
    chunks = with_progress(chunks, inputs.length, "encoding") if progress else chunks
    return _joined(map(compute, chunks), inputs.length)


def _joined(blocks: Iterable[Mapping[Key, Tensor]], length: int) -> dict[Key, Tensor]:
    """Consecutive blocks of rows, written into results that are allocated once."""
    results: dict[Key, Tensor] = {}
    start = 0
    for block in blocks:
        end = start + len(next(iter(block.values())))
        for name, part in block.items():
            if len(part) == length:
                results[name] = part
                continue
            if name not in results:
                results[name] = _empty_rows(length, part)
            results[name][start:end] = part
        start = end
    return results


def view_pictures(inputs: Inputs, view: str, size: int | None = None) -> Tensor:
    """A view's prepared pictures as floats, NaN where it is missing. By default as drawn."""

    def pictures(chunk: Chunk) -> dict[str, Tensor]:
        resized = resize(to_floats(chunk.pictures[view]), size or inputs.config.vae.size)
        return {view: chunk.spread(view, resized, torch.nan)}

    return collect(inputs, torch.device("cpu"), pictures)[view]


def with_progress(chunks: Iterator[Chunk], total: int, description: str) -> Iterator[Chunk]:
    with tqdm(total=total, desc=description, unit=" items", delay=1, mininterval=0.5) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(chunk.length)
