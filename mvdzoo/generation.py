"""Drawing pictures from cluster ids and specific codes."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import torch
from torch import Tensor

from mvdzoo.data.inputs import Chunk
from mvdzoo.data.pixels import resize, to_floats
from mvdzoo.data.preprocess import edge_view
from mvdzoo.inference import CODE_SIZE, in_pieces, shared_features, view_latents
from mvdzoo.networks.disentangler import DisentanglerNetwork

MAX_DRAWN_VALUES = 2**31  # 8 GiB of float32
_SAMPLING_SCALE = 0.85  # the prior's tails hold the training data's oddest pictures


def checked_cluster_ids(ids: Any, n_clusters: int) -> Tensor:
    valid = f"Cluster ids must be whole numbers from 0 to {n_clusters - 1}"
    try:
        clusters: Tensor = torch.atleast_1d(ids if isinstance(ids, Tensor) else torch.tensor(ids))
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{valid}, not {ids!r:.60}.") from error
    is_whole = not clusters.is_floating_point() and clusters.dtype != torch.bool
    if clusters.ndim > 1 or (len(clusters) and not is_whole):
        raise ValueError(f"{valid} in a flat list, not {ids!r:.60}.")
    clusters = clusters.long()
    outside = clusters[(clusters < 0) | (clusters >= n_clusters)]
    if len(outside):
        raise ValueError(f"Cluster id {int(outside[0])} is out of range. {valid}.")
    return clusters


def checked_codes(
    network: DisentanglerNetwork, specific: Mapping[str, Any], count: int
) -> dict[str, Tensor]:
    """One code per id for each view given. A single code serves every id."""
    if not isinstance(specific, Mapping) or not specific:
        raise TypeError("`specific` must map view names to codes, as `encode_specific` returns.")
    codes = {}
    for view, values in specific.items():
        dim = network.vae(view).dim
        code = torch.atleast_2d(torch.as_tensor(values, dtype=torch.float32, device=network.device))
        if code.shape not in ((count, dim), (1, dim)):
            raise ValueError(
                f"The codes of view {view!r} have the shape {tuple(code.shape)}; "
                f"{count} cluster ids need {(count, dim)} or {(1, dim)}."
            )
        codes[view] = code.expand(count, dim)
    if not torch.stack([code.isfinite().all(1) for code in codes.values()]).any(0).all():
        raise ValueError("An item's specific codes are NaN in every view. It needs at least one.")
    return codes


def sampled_codes(network: DisentanglerNetwork, count: int, seed: int | None) -> dict[str, Tensor]:
    """Random codes. Fixed views follow the first one, so that all show one item."""
    config = network.config
    views = config.view_names if config.poses else config.view_names[:1]
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    # Drawn on the CPU, so that a seed gives the same pictures on every device.
    noise = torch.randn(len(views), count, config.vae.dim, generator=generator)
    return dict(zip(views, noise.mul_(_SAMPLING_SCALE).to(network.device), strict=True))


def generate(
    network: DisentanglerNetwork, clusters: Tensor, codes: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Every view of the items that have these clusters and specific codes."""
    config = network.config
    if len(clusters) * len(config.views) * config.channels * config.vae.size**2 > MAX_DRAWN_VALUES:
        raise ValueError(f"{len(clusters):,} items would pass the limit of 8 GiB. Ask for fewer.")
    latents = {
        view: in_pieces(network.vae(view).flow.inverse, CODE_SIZE, code, clusters)
        for view, code in codes.items()
    }
    return draw(network, clusters, latents, config.view_names)


def draw(
    network: DisentanglerNetwork,
    clusters: Tensor,
    latents: Mapping[str, Tensor],
    views: Iterable[str],
    consistent: Tensor | None = None,
) -> dict[str, Tensor]:
    """Pictures of `views`. A latent that is absent or NaN is predicted from the item's others."""
    config, views = network.config, list(views)
    known = torch.stack(list(latents.values()), 1)
    present = known.isfinite().all(2)
    if not (latents.keys() >= set(views) and present.all()):
        vaes = torch.tensor([config.vae_index(view) for view in latents], device=network.device)

        def predict(
            known: Tensor, present: Tensor, ids: Tensor, shared: Tensor | None = None
        ) -> Tensor:
            return cast(Tensor, network.completer(known, present, vaes, ids, shared))

        hint = () if consistent is None else (consistent,)
        predicted = in_pieces(predict, CODE_SIZE, known, present, clusters, *hint)
        filled = {view: predicted[:, config.vae_index(view)] for view in views}
        for index, view in enumerate(latents):
            if view in filled:
                filled[view] = latents[view].where(present[:, index, None], filled[view])
        latents = filled
    return {v: in_pieces(network.vae(v).draw, config.vae.size, latents[v], clusters) for v in views}


def complete_chunk(
    network: DisentanglerNetwork, chunk: Chunk, views: list[str]
) -> dict[str, Tensor]:
    """`views` of every item: its own picture, else one computed exactly, else one drawn."""
    config, features = network.config, shared_features(network, chunk)
    clusters = network.clusters_of(features)
    latents = view_latents(network, chunk, clusters)
    pictures = draw(network, clusters, latents, views, network.projection(features))
    for view in views:
        for source in (config.view(view).edge_of, view):
            if source in chunk.pictures and len(chunk.pictures[source]):
                own = chunk.pictures[source]
                own = resize(to_floats(own if source == view else edge_view(own)), config.vae.size)
                pictures[view][chunk.present.get(source, slice(None))] = own
    return pictures
