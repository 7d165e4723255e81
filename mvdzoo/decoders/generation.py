"""Generating views from cluster ids and specific codes, and completing missing ones."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mvdzoo.chunks import Rows, in_chunks, join
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import examples
from mvdzoo.data.inputs import Inputs
from mvdzoo.decoders.linear import LinearDecoders
from mvdzoo.decoders.pictures import Decoders
from mvdzoo.decoders.translator import Translator
from mvdzoo.inference import Inference
from mvdzoo.network import DisentanglerNetwork

logger = logging.getLogger("mvdzoo")
MAX_GENERATED_VALUES = 2**31  # 8 GiB of float32
_SAMPLING_SCALE = 0.85  # the flow's tails hold the training data's oddest pictures


def generate(
    network: DisentanglerNetwork, ids: Any, specific: Mapping[str, Any] | None, seed: int | None
) -> dict[str, Tensor]:
    """Every view of the items that have these clusters and specific codes."""
    decoders, views = network.require_decoders(), network.config.view_names
    names = network.config.clusters.names if network.config.clusters else ()
    clusters = _checked_ids(ids, names).to(network.device)
    if len(clusters) * sum(math.prod(decoders.vae(v).shape) for v in views) > MAX_GENERATED_VALUES:
        raise ValueError(f"{len(clusters):,} items would pass the limit of 8 GiB. Ask for fewer.")
    if isinstance(decoders, LinearDecoders):
        given = None if specific is None else _checked_codes(network, specific, len(clusters))
        return decoders.generate(clusters, given, seed)
    if specific is None:
        latents = _sampled_latents(network, clusters, seed)
    else:
        latents = _inverted(decoders, _checked_codes(network, specific, len(clusters)), clusters)
    _warn_of_failed(network.config, "reconstruct", views)
    if decoders.carrier is None:
        return _decode(decoders, clusters, latents, views)
    drawn = latents.map(lambda view, x: decoders.draw(view, x, latents.select(view, clusters)))
    return _with_known(network, drawn, _carry(decoders, decoders.carrier, drawn, views))


def complete(items: Inference) -> dict[str, Tensor]:
    """The views that any item lacks: its own value, else one derived, else one generated."""
    network, decoders = items.network, items.network.require_decoders()
    if isinstance(decoders, LinearDecoders):
        head = network.require_clusters().head
        return decoders.complete(items, len(items), head, incomplete_views(items.inputs))
    results = {view: Rows(len(items)) for view in incomplete_views(items.inputs)}
    _warn_of_failed(network.config, "complete", list(results))
    for batch in items.batches() if results else ():
        for view, values in fill_in(network, batch, list(results)).items():
            results[view].add(values)
    return {view: rows.tensor for view, rows in results.items()}


def fill_in(
    network: DisentanglerNetwork, batch: Batch, views: Sequence[str], shared: Tensor | None = None
) -> dict[str, Tensor]:
    """`views` of every item, from its prepared values. `shared` is their mean features."""
    decoders = network.require_decoders()
    if decoders.carrier is None:
        shared = network.encoder.encode(batch).mean() if shared is None else shared
        clusters = network.require_clusters().ids(shared)
        latents = decoders.latents(batch, clusters)
        generated = _decode(decoders, clusters, latents, views, network.projection(shared))
    else:
        generated = _carry(decoders, decoders.carrier, batch, views)
    return _with_known(network, batch, generated)


def incomplete_views(inputs: Inputs) -> list[str]:
    """The model's views that any item lacks; or, for poses under other names, the input's."""
    views = inputs.config.view_names
    wanted = views if inputs.columns.keys() <= set(views) else inputs.columns
    return [v for v in wanted if v not in inputs.columns or not inputs.present(v).all()]


def targets(network: DisentanglerNetwork, x: Any, view: str) -> Tensor:
    """A view's real values in the form in which it is generated, NaN where it is missing."""
    inputs, vae = Inputs(x, network.config), network.require_decoders().vae(view)
    own = (
        Batch({view: vae.target(batch.values[view])}, batch.has(view)[:, None])
        for batch in inputs.batches(network.device)
    )
    return join((batch.spread(view).cpu() for batch in own), len(inputs))


def _warn_of_failed(config: ModelConfig, job: str, views: Sequence[str]) -> None:
    for check in dict.fromkeys(filter(None, (config.failed(job, view) for view in views))):
        logger.warning(check.summary)


def _with_known(
    network: DisentanglerNetwork, known: Batch, generated: dict[str, Tensor]
) -> dict[str, Tensor]:
    """What an item has, or what follows from it exactly, replaces what was generated."""
    derived = network.config.derived(known.values)
    for view, values in generated.items():
        for exact, source in ((derived, network.config.view(view).source), (known.values, view)):
            if source and view in exact and len(exact[view]):
                values[known.has(source)] = network.require_decoders().vae(view).target(exact[view])
    return generated


def _carry(
    decoders: Decoders, carrier: Translator, known: Batch, views: Sequence[str]
) -> dict[str, Tensor]:
    """Each of `views` out of the first view that an item has. Left empty where it is known."""

    def draw(source: str, view: str, values: Tensor) -> Tensor:
        ids = values.new_ones(len(values), dtype=torch.long)
        pair = ids * decoders.vae_index(source), ids * decoders.vae_index(view)
        drawn: Tensor = carrier(decoders.vae(source).target(values), *pair)
        return drawn[:, : decoders.vae(view).shape[0]].clamp(0, 1)

    carried, device = {}, known.present.device
    for view in views:
        carried[view] = torch.empty(len(known), *decoders.vae(view).shape, device=device)
        lacking = ~known.has(view) if view in known.values else known.present.any(1)
        for source in sorted(known.values, key=decoders.vae_index):
            if (rows := lacking & known.has(source)).any():
                given = known.values[source][known.select(source, rows)]
                carried[view][rows] = in_chunks(
                    partial(draw, source, view), carrier.footprint, given
                )
                lacking &= ~rows
    return carried


def _inverted(decoders: Decoders, codes: Batch, clusters: Tensor) -> Batch:
    def invert(view: str, values: Tensor) -> Tensor:
        flow = decoders.vae(view).flow
        return in_chunks(flow.inverse, flow.footprint, values, codes.select(view, clusters))

    return codes.map(invert)


def _decode(
    decoders: Decoders,
    clusters: Tensor,
    latents: Batch,
    views: Sequence[str],
    consistent: Tensor | None = None,
) -> dict[str, Tensor]:
    """`views` of every item. A latent that it lacks is predicted from its others."""
    filled = {view: latents.spread(view, 0) for view in latents.values}
    if not (filled.keys() >= set(views) and latents.present.all()):
        vaes = clusters.new_tensor([decoders.vae_index(view) for view in filled])
        known = torch.stack(list(filled.values()), 1), latents.present, clusters
        hint = () if consistent is None else (consistent,)
        completer = decoders.completer
        assert completer is not None
        predicted = in_chunks(
            partial(completer, vaes), completer.footprint * len(vaes), *known, *hint
        )
        for view in views:
            guess = predicted[:, decoders.vae_index(view)]
            is_known = view in latents.values
            filled[view] = (
                filled[view].where(latents.has(view)[:, None], guess) if is_known else guess
            )
    return {view: decoders.draw(view, filled[view], clusters) for view in views}


def _checked_ids(ids: Any, names: tuple[str, ...]) -> Tensor:
    n_clusters = len(names)
    valid = f"Give whole numbers from 0 to {n_clusters - 1}, or the names {examples(names)}"
    if isinstance(ids, str | list | tuple):
        by_name = {name: index for index, name in enumerate(names)}
        listed = [ids] if isinstance(ids, str) else ids
        ids = [by_name.get(entry, entry) if isinstance(entry, str) else entry for entry in listed]
    try:
        clusters: Tensor = torch.atleast_1d(ids if isinstance(ids, Tensor) else torch.tensor(ids))
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{valid}, not {ids!r:.60}.") from error
    is_whole = not clusters.is_floating_point() and clusters.dtype != torch.bool
    if clusters.ndim > 1 or (len(clusters) and not is_whole):
        raise ValueError(f"{valid}, in a flat list, not {ids!r:.60}.")
    clusters = clusters.long()
    outside = clusters[(clusters < 0) | (clusters >= n_clusters)]
    if len(outside):
        raise ValueError(f"Cluster id {int(outside[0])} is out of range. {valid}.")
    return clusters


def _checked_codes(network: DisentanglerNetwork, specific: Mapping[str, Any], count: int) -> Batch:
    """One code per id for each view given. A single code serves every id; NaN is no code."""
    if not isinstance(specific, Mapping) or not specific:
        raise TypeError("`specific` must map view names to codes, as `encode_specific` returns.")
    codes, dim = {}, network.require_decoders().dim
    for view, values in specific.items():
        code = torch.atleast_2d(torch.as_tensor(values, dtype=torch.float32, device=network.device))
        if code.shape not in ((count, dim), (1, dim)):
            raise ValueError(
                f"The codes of view {view!r} have the shape {tuple(code.shape)}; "
                f"{count} cluster ids need {(count, dim)} or {(1, dim)}."
            )
        codes[view] = code.expand(count, dim)
    present = torch.stack([code.isfinite().all(1) for code in codes.values()], 1)
    if not present.any(1).all():
        raise ValueError("An item's specific codes are NaN in every view. It needs at least one.")
    return Batch.from_stacked(codes, torch.stack(list(codes.values()))[present.T], present)


def _sampled_latents(network: DisentanglerNetwork, clusters: Tensor, seed: int | None) -> Batch:
    """Random latents. Fixed views follow the first one, so that all show one item."""
    config, decoders = network.config, network.require_decoders()
    views = config.view_names if config.poses else config.view_names[:1]
    prior = decoders.prior(views[0])
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    # Sampled on the CPU, so that a seed gives the same pictures on every device.
    noise = torch.randn(len(views), len(clusters), decoders.dim + bool(prior), generator=generator)
    samples = Batch.whole(dict(zip(views, noise.to(network.device), strict=True)))
    if prior:
        return samples.map(lambda _, rows: in_chunks(prior.sample, prior.footprint, rows, clusters))
    return _inverted(decoders, samples.map(lambda _, rows: rows * _SAMPLING_SCALE), clusters)
