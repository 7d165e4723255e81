"""`fit`: one call from pictures to a trained model."""

import copy
import json
import logging
import operator
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from mvdzoo.clustering.grouping import require_clusters_fit
from mvdzoo.config import ModelConfig
from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.devices import DeviceLike, resolve_device
from mvdzoo.files import PathLike
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training import perceptual, planning
from mvdzoo.training.decoder_plan import with_base_decoders, with_draw_size
from mvdzoo.training.folder import finish, require_free
from mvdzoo.training.recipe import DECODER_STAGES, ENCODER_STAGES, Recipe, load_recipe
from mvdzoo.training.run import Run, process_group
from mvdzoo.training.state import Training
from mvdzoo.training.store import PictureStore
from mvdzoo.training.vectors import fit_vectors

logger = logging.getLogger("mvdzoo")
_FEWEST_ITEMS = 4


def fit(
    data: Any,
    n_clusters: int | None = None,
    *,
    seed: int = 0,
    out: PathLike | None = None,
    base: PathLike | MultiViewDisentangler | None = None,
    backbone: str | None = None,
    train_backbone: bool = False,
    recipe: PathLike | Recipe | None = None,
    balanced: bool | None = None,
    decoders: bool = True,
    size: int | None = None,
    draw_size: int | None = None,
    effort: float = 1.0,
    max_minutes: float | None = None,
    device: DeviceLike = None,
    progress: bool = True,
    report: bool = True,
    overwrite: bool = False,
) -> MultiViewDisentangler:
    """Train a model on pictures or feature vectors. Labels in the data are never trained on.

    Args:
        data: Anything that `read_dataset` reads.
        n_clusters: By default the base's or the recipe's, or else an estimate.
        out: A folder for the model and its report. A stopped run resumes from it.
        base: A zoo name, folder, Hub repo or model to fine-tune. It is left unchanged.
        backbone: "photos" (the default for photos), "photos-small", a timm name, or "compact"
            for a small network trained from scratch.
        train_backbone: Train the timm backbone too. By default it is frozen.
        recipe: A bundled recipe's name, a TOML file or a `Recipe`. By default it fits the data.
        balanced: Whether the clusters are known to be of about one size.
        decoders: False trains stage 1 alone, for those who only cluster and search.
        size: The side at which pictures are read. By default the recipe's: 224 for photos.
        draw_size: The side of drawn pictures. By default the recipe's, or the data's if smaller.
        effort: Multiplies the length of every stage.
        max_minutes: Shorten the stages to end in about this time. Such a run does not repeat.
        device: By default CUDA where it works.
        report: Write `report.html` into `out`.
        overwrite: Replace a finished model in `out`.
    """
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require_free(folder, report=report, overwrite=overwrite)
    if max_minutes is not None and not max_minutes > 0:
        raise ValueError(f"max_minutes must be above 0, not {max_minutes!r}.")
    if base is not None and (backbone or train_backbone):
        raise ValueError("A base model brings its own encoder. Pass base or backbone, not both.")

    with process_group(resolve_device(device)) as target:
        run = Run(folder, seed, target, max_minutes, progress)
        dataset = read_dataset(data)
        if run.progress:
            logger.info(f"Read {dataset.headline()}")
        if base is not None and not isinstance(base, MultiViewDisentangler):
            base = MultiViewDisentangler.from_pretrained(base)
        if base is not None and base.config.encoder.of_photos and base.clusters is None:
            backbone, base = base.config.encoder.kind, None  # it has learnt nothing to carry over
        _require_enough(len(dataset), n_clusters)
        save = partial(finish, run=run, dataset=dataset, report=report, overwrite=overwrite)
        identity = {"seed": seed, "processes": run.world_size}
        if dataset.has_vectors:
            if any((base, recipe, train_backbone, balanced, size, draw_size)):
                raise ValueError(
                    "Feature vectors have one fit, in closed form. "
                    "Leave out base, recipe, train_backbone, balanced, size and draw_size."
                )
            model = fit_vectors(dataset, n_clusters, run, backbone, decoders)
            if folder and run.leads:
                save(folder, model, {"settings": identity, "view_weights": model.view_weights})
            return model
        if base is not None and base.config.vector_views:
            raise ValueError("A model with feature vectors cannot be a base for pictures.")
        config, settings = _plan(dataset, recipe, base, backbone, train_backbone, size)
        if n_clusters is not None:
            settings = replace(settings, n_clusters=operator.index(n_clusters))
        if balanced is not None:
            settings = replace(settings, balanced=balanced)
        _require_enough(len(dataset), settings.n_clusters)
        settings = settings.scaled(effort).without(*(() if decoders else DECODER_STAGES))
        if "specific" in settings.stages:
            config, settings = with_draw_size(dataset, config, settings, draw_size, base is None)
            if settings.pretrained_loss:
                perceptual.weights_file()  # a failed download must not wait for the end of stage 1
        if config.encoder.frozen:
            settings = settings.without(*ENCODER_STAGES)

        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        inputs = Inputs(dataset, config)
        store = PictureStore(inputs, target, folder, run.progress)
        record = {
            **identity,
            "pictures": store.sha256,
            "base": base and base.fingerprint(),
            **json.loads(json.dumps(asdict(settings))),
        }
        run.claim(record)
        with run.own_random_numbers(), torch.enable_grad():
            run.reseed("encoder")
            model = MultiViewDisentangler(config, copy.deepcopy(base.encoder) if base else None)
            if base is None:
                model.encoder.prepare_training()
            training = Training(run, settings, inputs, store, model.float().to(target), base)
            for stage in settings.stages:
                import_module(f"mvdzoo.training.stages.{stage}").train(training)
        model.eval().zero_grad()

        if folder and run.leads:
            kept = training.features.of if config.encoder.frozen else None
            save(folder, model, {"settings": record, **training.findings}, features=kept)
    return model


def _plan(
    dataset: MultiViewDataset,
    recipe: PathLike | Recipe | None,
    base: MultiViewDisentangler | None,
    backbone: str | None,
    train_backbone: bool,
    size: int | None,
) -> tuple[ModelConfig, Recipe]:
    pictures = planning.survey(dataset)
    if recipe is not None and not isinstance(recipe, Recipe):
        recipe = load_recipe(recipe)
    if base is None:
        recipe = recipe or planning.default_recipe(pictures, backbone, train_backbone)
        recipe = recipe if size is None else replace(recipe, size=operator.index(size))
        recipe = planning.with_backbone(recipe, backbone, train_backbone)
        return planning.plan_config(dataset, pictures, recipe), recipe
    old = base.config
    if size not in (None, old.size):
        raise ValueError(f"The base model reads pictures at {old.size} pixels. Leave out size.")
    of_photos, is_chosen = old.encoder.pretrained or old.size > Recipe().size, recipe is not None
    recipe = recipe or load_recipe("photos-trained" if of_photos else "fine-tune")
    recipe = replace(recipe, stages=("inherit", *recipe.stages), size=old.size, encoder=old.encoder)
    if old.encoder.frozen and old.clusters and not is_chosen:
        recipe = replace(recipe, code_weight=old.clusters.code_weight or 0.0)
    n_clusters = recipe.n_clusters or base.n_clusters
    recipe = with_base_decoders(replace(recipe, n_clusters=n_clusters), old, is_chosen)
    return planning.plan_fine_tuning(dataset, pictures, recipe, old), recipe


def _require_enough(n_items: int, n_clusters: int | None) -> None:
    if n_clusters is not None:
        require_clusters_fit(n_items, n_clusters)
    if n_items < _FEWEST_ITEMS:
        raise ValueError(f"Training needs at least {_FEWEST_ITEMS} items, and got {n_items}.")
