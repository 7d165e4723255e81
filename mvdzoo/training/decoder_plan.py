"""Which decoders a run trains, and at what size they draw."""

from dataclasses import replace
from itertools import islice
from statistics import median_low

from mvdzoo.config import MAX_PICTURE_SIZE, SMALLEST_DRAWN_SIZE, ModelConfig
from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.fields import require_int
from mvdzoo.training.recipe import Recipe
from mvdzoo.views.picture import PictureView, raw_picture

_MEASURED = 9  # pictures per view


def with_base_decoders(recipe: Recipe, base: ModelConfig, chosen_by_user: bool) -> Recipe:
    """The base's kind of VAE, to carry on from, unless the recipe asks for a better or its own."""
    old = base.vae
    if old and (old.kind == recipe.vae.kind or (old.kind == "styled" and not chosen_by_user)):
        recipe = replace(recipe, vae=old)
    may_download = chosen_by_user or base.encoder.pretrained
    return replace(recipe, pretrained_loss=recipe.pretrained_loss and may_download)


def with_draw_size(
    dataset: MultiViewDataset, config: ModelConfig, recipe: Recipe, size: int | None, is_new: bool
) -> tuple[ModelConfig, Recipe]:
    """Decoders never learn from enlarged pictures, so the data and the views bound their size."""
    if not config.size:
        return config, recipe
    wanted = recipe.vae.size if size is None else size
    require_int("draw_size", wanted, SMALLEST_DRAWN_SIZE, MAX_PICTURE_SIZE)
    own = max(SMALLEST_DRAWN_SIZE, _own_size(dataset, config, wanted))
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


def _own_size(dataset: MultiViewDataset, config: ModelConfig, at_most: int) -> int:
    """The longer side of a typical picture, in the view that has the largest."""
    not_pictures = {view.name for view in config.views if not isinstance(view, PictureView)}
    sides = []
    for name in dataset.views.keys() - not_pictures:
        column = dataset.views[name]
        spread = (column[row] for row in range(0, len(column), max(1, len(column) // _MEASURED)))
        entries = islice((entry for entry in spread if entry is not None), _MEASURED)
        if found := [max(raw_picture(entry, at_most).shape[2:]) for entry in entries]:
            sides.append(median_low(found))
    return min(at_most, max(sides, default=at_most))
