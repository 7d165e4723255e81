"""What users ask of the decoders, checked: cluster ids, specific codes and missing views."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mvdzoo.chunks import Rows, join
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.data.dataset import examples
from mvdzoo.data.inputs import Inputs
from mvdzoo.decoders.base import Decoders
from mvdzoo.inference import Inference
from mvdzoo.network import DisentanglerNetwork

logger = logging.getLogger("mvdzoo")
MAX_GENERATED_VALUES = 2**31  # 8 GiB of float32


def generate(
    network: DisentanglerNetwork, ids: Any, specific: Mapping[str, Any] | None, seed: int | None
) -> dict[str, Tensor]:
    """Every view of the items that have these clusters and specific codes."""
    decoders, views = network.require_decoders(), network.config.view_names
    names = network.config.clusters.names if network.config.clusters else ()
    clusters = _checked_ids(ids, names).to(network.device)
    _require_room(decoders, len(clusters), views)
    codes = None if specific is None else _checked_codes(network, specific, len(clusters))
    _warn_of_failed(network.config, "reconstruct", views)
    generated = decoders.generate(clusters, codes, seed)
    return {view: x for view, x in generated.items() if view not in network.config.text_views}


def complete(items: Inference) -> dict[str, Tensor]:
    """The views that any item lacks."""
    views = incomplete_views(items.inputs)
    _require_no_writing(items.inputs, draws=bool(views) and items.network.decoders is not None)
    decoders = items.network.require_decoders()
    _require_room(decoders, len(items), views)
    _warn_of_failed(items.network.config, "complete", views)
    results = {view: Rows(len(items)) for view in views}
    for completed in decoders.complete(items, views) if views else ():
        for view, values in completed.items():
            results[view].add(values)
    return {view: rows.tensor for view, rows in results.items()}


def incomplete_views(inputs: Inputs) -> list[str]:
    """The model's views that any item lacks; or, for poses under other names, the input's."""
    views = inputs.config.view_names
    named = views if inputs.columns.keys() <= set(views) else inputs.columns
    wanted = [view for view in named if view not in inputs.config.text_views]
    return [v for v in wanted if v not in inputs.columns or not inputs.present(v).all()]


def _require_no_writing(inputs: Inputs, draws: bool) -> None:
    """Missing text stays missing. That is an error unless other views are completed."""
    lacking = [view for view in inputs.config.text_views if not inputs.present(view).all()]
    lacking += [view for view, text in inputs.texts.items() if not text.present.all()]
    if lacking or (inputs.config.captions and not draws and not inputs.texts):
        message = (
            "`complete` cannot write text. To find the best-fitting known text, add the texts "
            "to a Gallery, and search it with the items that lack one."
        )
        if not draws:
            raise ValueError(message)
        logger.warning(message)
    if inputs.texts and not inputs.has_own_view().all():
        raise ValueError("`complete` cannot draw an item that has only text. Search a Gallery.")


def targets(network: DisentanglerNetwork, x: Any, view: str) -> Tensor:
    """A view's real values in the form in which it is generated, NaN where it is missing."""
    inputs, vae = Inputs(x, network.config), network.require_decoders().vae(view)
    own = (
        Batch({view: vae.target(batch.values[view])}, batch.has(view)[:, None])
        for batch in inputs.batches(network.device)
    )
    return join((batch.spread(view).cpu() for batch in own), len(inputs))


def _require_room(decoders: Decoders, count: int, views: Sequence[str]) -> None:
    if count * sum(math.prod(decoders.vae(view).shape) for view in views) > MAX_GENERATED_VALUES:
        raise ValueError(f"{count:,} items would pass the limit of 8 GiB. Ask for fewer.")


def _warn_of_failed(config: ModelConfig, job: str, views: Sequence[str]) -> None:
    for check in dict.fromkeys(filter(None, (config.failed(job, view) for view in views))):
        logger.warning(check.summary)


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
