"""A photo model learns from the items that have several pictures, and says what that gained."""

import logging
import time
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.encoders.cells import layout_of
from mvdzoo.encoders.damping import Damping
from mvdzoo.encoders.pretrained import PhotoEncoder
from mvdzoo.training.loop import optimise
from mvdzoo.training.matching import FOLDS, Choice, Fold, Found, Map, Sample, choose, unfitted
from mvdzoo.training.stages.tuning import Tuning
from mvdzoo.training.state import Training
from mvdzoo.views.pixels import to_floats, with_channels

logger = logging.getLogger("mvdzoo")
_FEWEST_ITEMS = 2 * FOLDS
_MOST_PICTURES = 4000  # whose cells take 300 MB
_DAMPED = 128  # directions, for a base that has none. Twice as many find no more pairs
_NEARLY_SOLVED = 90  # Recall@1, above which a gain from the backbone could hardly be shown
_TIME_SHARE, _TIME_SHARE_WITH_DECODERS = 0.8, 0.3  # the rest is for the later stages


@torch.no_grad()
def train_pairs(training: Training) -> Training:
    run, store, model = training.run, training.store, training.model
    if training.base is not None:  # fitted afresh, it would forget the base's items
        model.projection.load_state_dict(training.base.projection.state_dict())
    run.reseed("pairs")
    several = (store.present.sum(1) > 1).nonzero()[:, 0]
    if len(several) < _FEWEST_ITEMS:
        if training.recipe.train_backbone and run.leads:
            logger.warning(
                f"Under {_FEWEST_ITEMS} items have two pictures, so the backbone stays as it is. "
                "To train one on single pictures, name a timm model as the backbone."
            )
        elif run.progress:
            logger.info(f"Under {_FEWEST_ITEMS} items have two pictures, so search learns nothing.")
        return training
    count = _MOST_PICTURES * len(several) // int(store.present[several].sum())
    items = sample_rows(several, max(_FEWEST_ITEMS, count)).sort().values

    began, start, parts = time.monotonic(), _map_of(training), model.projection.parts
    sample = _sample(training, "pairs", items)
    before = unfitted(sample, start, parts)
    choice, after = choose(sample, start, parts)
    seconds = (time.monotonic() - began) * store.n_pictures / len(sample.rows)

    backbone = "frozen"
    if share := _tuning_share(training, choice, after, seconds):
        tuned = _tuned(training, items, sample, choice, after.in_fold(0), share)
        backbone = "trained" if tuned else "tried"
        if tuned:  # the other folds are no longer held out
            (sample, after), before = tuned, before.in_fold(0)

    run.reseed("damping")
    fitted = Fold(sample, start, parts, None, choice.factors).fitted(choice)
    if before.score - after.score > before.noise_against(after):
        fitted, after = start, before
    _install(training, fitted)
    layout = [] if fitted.channels is None else [layout_of(sample.cells, fitted.channels)]
    rows = torch.cat([sample.rows, *layout, sample.poses], 1)
    training.features.remember(store.slots[items][store.present[items]], rows)
    if fitted.scale.ne(1).any() or layout:  # views so unlike often fall into different clusters
        training = replace(training, recipe=replace(training.recipe, code_weight=0.0))
    return training.found(held_out=_reported(training, sample, before, after, backbone))


def encode_the_rest(training: Training) -> Training:
    training.features.complete()
    return training


def _sample(training: Training, name: str, items: Tensor) -> Sample:
    store, encoder = training.store, cast(PhotoEncoder, training.model.encoder)

    def see(pictures: Tensor) -> tuple[Tensor, ...]:
        features, cells = encoder.with_cells(to_floats(with_channels(pictures, encoder.channels)))
        return features, cells.half()

    present = store.present[items]
    features, cells = training.features.backbone_pass(name, see, store.slots[items][present])
    rows, poses = features.tensor_split([training.model.projection.parts.dim], 1)
    owners, views = present.nonzero().T.cpu().contiguous()
    if training.model.config.poses and len(store.view_names) > 2:  # only a pair may be of two kinds
        views = torch.zeros_like(views)
    return Sample(rows, cells, poses, owners, views)


def _tuning_share(training: Training, choice: Choice, found: Found, seconds: float) -> float:
    """Of the time that is left, apart from the `seconds` that encoding all again will take."""
    run, recipe, wanted = training.run, training.recipe, training.recipe.train_backbone
    if (
        wanted is None
    ):  # it takes minutes, so it is tried only where the backbone is out of its depth
        wanted = bool(choice.factors.get("layout")) and found.recall < _NEARLY_SOLVED
    if not wanted:
        return 0

    def decide() -> Tensor:
        share = _TIME_SHARE_WITH_DECODERS if "specific" in recipe.stages else _TIME_SHARE
        left = run.seconds_for(1)
        return torch.tensor(share * max(0, 1 - seconds / left) if left else share)

    if not (share := float(run.once("tuning-share", decide))) and run.leads:
        logger.warning("max_minutes leaves no time to train the backbone.")
    return share


def _tuned(
    training: Training, items: Tensor, sample: Sample, choice: Choice, frozen: Found, share: float
) -> tuple[Sample, Found] | None:
    """Train the backbone on all folds but the first. It is put back unless that one gains."""
    run, recipe = training.run, training.recipe
    start, parts = _map_of(training), training.model.projection.parts
    seen = items[torch.arange(len(items), device=items.device) % FOLDS != 0]
    tuning = Tuning(training, seen, Fold(sample, start, parts, 0, choice.factors).start)
    with torch.enable_grad():
        optimise(run, "tuning", tuning, recipe.tuning, len(seen), share)
    tuning.exchange()
    sample = _sample(training, "tuned-pairs", items)
    run.reseed("tuned")
    fold = Fold(sample, start, parts, 0, choice.factors)
    found = fold.found(fold.fitted(choice))
    needed = 0 if recipe.train_backbone else 2 * found.noise_against(frozen)
    if run.from_leader(lambda: found.score - frozen.score >= needed):
        return sample, found
    tuning.exchange()
    return None


def _map_of(training: Training) -> Map:
    projection = cast(Damping, training.model.projection)
    bias, weight = projection.bias.cpu(), projection.weight.cpu()
    scale = torch.ones_like(bias) if projection.scale is None else projection.scale.cpu()
    return Map(scale, bias, weight if len(weight) else bias.new_zeros(_DAMPED, len(bias)))


def _install(training: Training, fitted: Map) -> None:
    model, (damped, dim) = training.model, fitted.weight.shape
    if fitted.channels is not None:
        cast(PhotoEncoder, model.encoder).set_layout(fitted.channels.to(model.device))
    weighed = bool(fitted.scale.ne(1).any())
    settings = replace(model.config.encoder, dim=dim, damped=damped, weighed=weighed)
    model.config = replace(model.config, encoder=settings)
    model.projection = model.encoder.build_projection(model.config).to(model.device)
    for name, values in model.projection.named_parameters():
        values.copy_(getattr(fitted, name))


def _reported(
    training: Training, sample: Sample, before: Found, after: Found, backbone: str
) -> dict[str, Any]:
    parts, scale = training.model.projection.parts, _map_of(training).scale
    weights = {part.name: float(scale[parts.span(part.name)][0]) for part in parts.parts}
    gallery = -(-len(sample.known) // FOLDS)
    if training.run.progress:
        outcome = {
            "tried": "; training the backbone did not help",
            "trained": ", with the backbone trained",
        }
        logger.warning(  # the one level that is shown by default
            f"Held-out Recall@1 among {gallery} items: {before.recall} before the fit, "
            f"and {after.recall} after{outcome.get(backbone, '')}."
        )
    counts = {"queries": len(after.hits), "gallery": gallery}
    recalls = {"before": before.recall, "after": after.recall}
    return {**recalls, **counts, "backbone": backbone, "weights": weights}
