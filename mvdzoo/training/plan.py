"""Every decision of a fit on pictures, from the data and the user's arguments."""

import operator
from dataclasses import dataclass, replace
from statistics import median

from mvdzoo.config import (
    MAX_PICTURE_SIZE,
    PHOTO_DIMS,
    SMALLEST_DRAWN_SIZE,
    EncoderConfig,
    ModelConfig,
)
from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.fields import require_int
from mvdzoo.files import PathLike
from mvdzoo.groups.guidance import Guidance
from mvdzoo.training.recipe import DECODER_STAGES, ENCODER_STAGES, Recipe, load_recipe
from mvdzoo.training.view_configs import (
    Samples,
    own_size,
    plan_config,
    plan_fine_tuning,
    sample_pictures,
)
from mvdzoo.views.picture import PictureView

_LARGEST_SMALL_PICTURE = 48  # up to here a backbone sees mostly blur, and a small network will do


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that decide what is trained."""

    n_clusters: int | None = None
    guidance: Guidance | None = None
    base: ModelConfig | None = None
    backbone: str | None = None
    train_backbone: bool | None = None
    recipe: PathLike | Recipe | None = None
    balanced: bool | None = None
    decoders: bool = True
    size: int | None = None
    draw_size: int | None = None
    effort: float = 1.0
    has_text: bool = False  # beside the pictures


def plan(dataset: MultiViewDataset, request: Request) -> tuple[ModelConfig, Recipe]:
    """The new model's views and encoder, and a recipe that lists exactly the stages to run."""
    pictures, base, given = sample_pictures(dataset), request.base, request.recipe
    chosen = given if given is None or isinstance(given, Recipe) else load_recipe(given)
    if base is None:
        trains = bool(request.train_backbone)
        # Of the encoders, only that of `photos` reads text, so it serves small pictures too.
        backbone = request.backbone or ("photos" if request.has_text and not chosen else None)
        recipe = chosen or _default_recipe(pictures, backbone, trains)
        if request.size is not None:
            recipe = replace(recipe, size=operator.index(request.size))
        recipe = _with_backbone(recipe, backbone, trains)
        config = plan_config(dataset, pictures, recipe)
    else:
        if request.train_backbone and base.encoder.frozen and not base.encoder.of_photos:
            raise ValueError("This base's timm backbone stays frozen. Leave out train_backbone.")
        recipe = _fine_tuning_recipe(base, chosen, request.size)
        config = plan_fine_tuning(dataset, pictures, recipe, base)
    if request.n_clusters is not None:
        recipe = replace(recipe, n_clusters=operator.index(request.n_clusters))
    if request.balanced is not None:
        recipe = replace(recipe, balanced=request.balanced)
    if request.train_backbone is not None:
        recipe = replace(recipe, train_backbone=request.train_backbone)
    recipe = _with_stages(recipe.scaled(request.effort), request)
    if "specific" in recipe.stages:
        return _with_draw_size(dataset, config, recipe, request.draw_size, base is None)
    return config, recipe


def _with_stages(recipe: Recipe, request: Request) -> Recipe:
    """With the stages that the encoder and the request need, and none that has nothing to do."""
    if not request.decoders:
        recipe = recipe.without(*DECODER_STAGES, "polishing")
    if recipe.encoder.frozen:
        recipe = replace(recipe, stages=("features", *recipe.stages)).without(*ENCODER_STAGES)
    if recipe.slimmed_encoder() == recipe.encoder:
        recipe = recipe.without("slimming")
    if recipe.encoder.of_photos and "projection" in recipe.stages:  # first: it adds to the features
        recipe = replace(recipe, stages=("pairs", *recipe.stages)).without("projection")
    stages = list(recipe.stages)
    if request.guidance and "head" in stages:
        stages.insert(stages.index("head") + 1, "guidance")
    if request.has_text:
        stages.append("captions")
    elif request.base and request.base.captions:
        stages.append("base-captions")
    return replace(recipe, stages=tuple(stages))


def _fine_tuning_recipe(base: ModelConfig, chosen: Recipe | None, size: int | None) -> Recipe:
    if base.vector_views:
        raise ValueError("A model with feature vectors cannot be a base for pictures.")
    if size not in (None, base.size):
        raise ValueError(f"The base model reads pictures at {base.size} pixels. Leave out size.")
    of_photos = base.encoder.pretrained or base.size > Recipe().size
    recipe = chosen or load_recipe("photos-trained" if of_photos else "fine-tune")
    recipe = replace(
        recipe, stages=("inherit", *recipe.stages), size=base.size, encoder=base.encoder
    )
    if base.clusters:
        recipe = replace(recipe, n_clusters=recipe.n_clusters or len(base.clusters.names))
        if base.encoder.frozen and not chosen:
            recipe = replace(recipe, code_weight=base.clusters.code_weight or 0.0)
    return _with_base_decoders(recipe, base, chosen is not None)


def _default_recipe(pictures: Samples, backbone: str | None, train_backbone: bool) -> Recipe:
    """The compact network for small pictures, and a frozen backbone for photos."""
    side = median(max(p.shape[2:]) for view in pictures.values() for p in view)
    is_small = side <= _LARGEST_SMALL_PICTURE
    if backbone == "compact" or (backbone is None and is_small and not train_backbone):
        return load_recipe("small" if is_small else "photos-compact")
    name, timm = backbone or "photos", "photos-trained" if train_backbone else "photos-timm"
    recipe = load_recipe(name if name in PHOTO_DIMS else timm)
    return replace(recipe, vae=Recipe().vae) if is_small else recipe


def _with_backbone(recipe: Recipe, backbone: str | None, train_backbone: bool) -> Recipe:
    """The recipe with the user's backbone, and with a frozen one pinned to today's weights."""
    encoder = recipe.encoder
    if backbone in PHOTO_DIMS:
        encoder = encoder if encoder.kind == backbone else load_recipe(backbone).encoder
    elif backbone not in (None, "compact", encoder.backbone) or (
        train_backbone and not encoder.of_photos
    ):
        name, dim = (
            backbone or encoder.backbone,
            (EncoderConfig() if encoder.of_photos else encoder).dim,
        )
        encoder = EncoderConfig("timm", dim=dim, backbone=name, frozen=not train_backbone)
    if encoder.kind != "timm":
        return replace(recipe, encoder=encoder)
    from mvdzoo.encoders.backbones import pin_backbone, whole_patches  # timm is slow to import

    if encoder.frozen and not encoder.sha256:
        encoder = pin_backbone(encoder)
    return replace(recipe, encoder=encoder, size=whole_patches(str(encoder.backbone), recipe.size))


def _with_base_decoders(recipe: Recipe, base: ModelConfig, chosen_by_user: bool) -> Recipe:
    """The base's kind of VAE, to carry on from, unless the recipe asks for a better or its own."""
    old = base.vae
    if old and (old.kind == recipe.vae.kind or (old.kind == "styled" and not chosen_by_user)):
        recipe = replace(recipe, vae=old)
    may_download = chosen_by_user or base.encoder.pretrained
    return replace(recipe, pretrained_loss=recipe.pretrained_loss and may_download)


def _with_draw_size(
    dataset: MultiViewDataset, config: ModelConfig, recipe: Recipe, size: int | None, is_new: bool
) -> tuple[ModelConfig, Recipe]:
    """Decoders never learn from enlarged pictures, so the data and the views bound their size."""
    if not config.size:
        return config, recipe
    wanted = recipe.vae.size if size is None else size
    require_int("draw_size", wanted, SMALLEST_DRAWN_SIZE, MAX_PICTURE_SIZE)
    own = max(SMALLEST_DRAWN_SIZE, own_size(dataset, config, wanted))
    if size is None:
        step = recipe.vae.size_step
        size = max(step, min(wanted, own, config.size) // step * step)
    elif size > own:
        raise ValueError(
            f"draw_size is {size}, but the pictures have only about {own} pixels a side."
        )
    elif size > config.size:
        if not is_new or config.encoder.pretrained or recipe.frames:
            raise ValueError(
                f"draw_size is {size}, but this model reads pictures at {config.size} pixels a "
                "side, and cannot draw larger ones."
            )
        views = (replace(v, size=size) if isinstance(v, PictureView) else v for v in config.views)
        config, recipe = replace(config, views=tuple(views)), replace(recipe, size=size)
    return config, replace(recipe, vae=replace(recipe.vae, size=size))
