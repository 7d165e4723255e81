"""`fit`: one call from pictures to a trained model."""

import copy
import json
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from mvdzoo.clustering.grouping import require_clusters_fit
from mvdzoo.config import PHOTO_DIMS
from mvdzoo.data import MultiViewDataset, read_dataset
from mvdzoo.data.inputs import Inputs
from mvdzoo.devices import DeviceLike, process_group, resolve_device
from mvdzoo.files import PathLike
from mvdzoo.groups.guidance import Guidance
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training import perceptual
from mvdzoo.training.captions import sha256_of_text, split_text, with_pictures
from mvdzoo.training.features import Features
from mvdzoo.training.folder import Fitted, finish, require_free
from mvdzoo.training.plan import Request, plan
from mvdzoo.training.recipe import STAGES, Recipe
from mvdzoo.training.run import Run
from mvdzoo.training.state import Training
from mvdzoo.training.store import PictureStore
from mvdzoo.training.vectors import fit_vectors
from mvdzoo.views.column import TypedColumn
from mvdzoo.views.text import Text

logger = logging.getLogger("mvdzoo")
_FEWEST_ITEMS = 4  # two to learn from, and two to set the limit of familiarity


def fit(
    data: Any,
    n_clusters: int | None = None,
    *,
    names: Sequence[str] | None = None,
    hints: Any = None,
    seed: int = 0,
    out: PathLike | None = None,
    base: PathLike | MultiViewDisentangler | None = None,
    backbone: str | None = None,
    train_backbone: bool | None = None,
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
        names, hints: As in `model.cluster`. The result is kept as fixed, named clusters.
        out: A folder for the model and its report. A stopped run resumes from it.
        base: A zoo name, folder, Hub repo or model to fine-tune. It is left unchanged.
        backbone: "photos" (the default for photos), "photos-small", a timm name, or "compact"
            for a small network trained from scratch.
        train_backbone: By default a photo model's is trained where held-out pairs gain by it, and
            a timm backbone is frozen. True always trains it, and False never.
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
    if not 0 < effort < math.inf:
        raise ValueError(f"effort must be above 0, not {effort!r}.")
    if base is not None and backbone:
        raise ValueError("A base model brings its own encoder. Pass base or backbone, not both.")

    with process_group(resolve_device(device)) as target:
        run = Run(folder, seed, target, max_minutes, progress)
        dataset = read_dataset(data)
        if run.progress:
            logger.info(f"Read {dataset.headline()}")
        if base is not None and not isinstance(base, MultiViewDisentangler):
            base = MultiViewDisentangler.from_pretrained(base)
        if guidance := Guidance.of(dataset.ids, names, hints, n_clusters):
            n_clusters = guidance.n_clusters
        is_vectors = dataset.has_vectors or all(isinstance(x, Text) for x in dataset.views.values())
        if not is_vectors:
            dataset, guidance = with_pictures(dataset, guidance)
        _require_enough(len(dataset), n_clusters)
        if base is not None and _is_untrained_photo_model(base):
            backbone, base = base.config.encoder.kind, None
        request = Request(
            n_clusters=n_clusters,
            guidance=guidance,
            base=base.config if base else None,
            backbone=backbone,
            train_backbone=train_backbone,
            recipe=recipe,
            balanced=balanced,
            decoders=decoders,
            size=size,
            draw_size=draw_size,
            effort=effort,
        )
        train = _fit_vectors if is_vectors else _fit_pictures
        fitted = train(dataset, request, base, run, folder)
        if folder and run.leads:
            fitted = fitted._replace(guidance=guidance)
            finish(folder, fitted, run=run, dataset=dataset, report=report, overwrite=overwrite)
    return fitted.model


def _is_untrained_photo_model(base: MultiViewDisentangler) -> bool:
    """Such a base has nothing to carry over, unless its user has trained it."""
    kind = base.config.encoder.kind
    return (
        kind in PHOTO_DIMS
        and base.clusters is None
        and base.fingerprint() == MultiViewDisentangler.from_pretrained(kind).fingerprint()
    )


def _fit_vectors(
    dataset: MultiViewDataset, request: Request, base: object, run: Run, folder: Path | None
) -> Fitted:
    asked = (
        request.recipe,
        request.train_backbone,
        request.balanced,
        request.size,
        request.draw_size,
    )
    if base or any(asked):
        raise ValueError(
            "Feature vectors have one fit, in closed form. "
            "Leave out base, recipe, train_backbone, balanced, size and draw_size."
        )
    if request.backbone and all(
        isinstance(column, TypedColumn) for column in dataset.views.values()
    ):
        raise ValueError("A backbone reads pictures, and this data has none. Leave out backbone.")
    if (guidance := request.guidance) and guidance.are_words:
        raise ValueError("names sort photos. For feature vectors, give hints.")
    model = fit_vectors(
        dataset, request.n_clusters, run, request.backbone, request.decoders, guidance
    )
    return Fitted(model, {"settings": run.identity, "view_weights": model.view_weights})


def _fit_pictures(
    dataset: MultiViewDataset,
    request: Request,
    base: MultiViewDisentangler | None,
    run: Run,
    folder: Path | None,
) -> Fitted:
    dataset, texts = split_text(dataset)
    config, recipe = plan(dataset, replace(request, has_text=bool(texts)))
    _require_enough(len(dataset), recipe.n_clusters)
    if recipe.pretrained_loss and "specific" in recipe.stages:
        perceptual.weights_file()  # a failed download must not wait for the end of stage 1
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    store = PictureStore(Inputs(dataset, config), run.device)
    if not config.encoder.frozen or "specific" in recipe.stages:
        store.spool(run, folder)
    settings = {
        **run.identity,
        "pictures": folder and run.from_leader(store.sha256),
        **({"text": sha256_of_text(texts)} if texts else {}),
        "base": base and base.fingerprint(),
        **json.loads(json.dumps(asdict(recipe))),
        **({"guidance": guidance.digest()} if (guidance := request.guidance) else {}),
    }
    run.claim(settings)
    with run.own_random_numbers(), torch.enable_grad():
        run.reseed("encoder")
        model = MultiViewDisentangler(config, copy.deepcopy(base.encoder) if base else None)
        if base is None:
            model.encoder.prepare_training()
        if texts or (guidance and guidance.are_words):
            model.encoder.require_text()
        model.float().to(run.device)
        training = Training(
            run, recipe, store, Features(model, store, run), model, base, texts, guidance
        )
        for stage in recipe.stages:
            training = resolve_name(STAGES[stage])(training)
    model.eval().zero_grad()
    known = training.features.of if config.encoder.frozen else None
    return Fitted(model, {"settings": settings, **training.findings}, known)


def _require_enough(n_items: int, n_clusters: int | None) -> None:
    if n_clusters is not None:
        require_clusters_fit(n_items, n_clusters)
    if n_items < _FEWEST_ITEMS:
        raise ValueError(f"Training needs at least {_FEWEST_ITEMS} items, and got {n_items}.")
