"""What a data set's pictures are like, and the views that a model needs for them."""

from dataclasses import replace
from itertools import islice
from random import Random
from statistics import median_low
from typing import Any, cast

import torch

from mvdzoo.config import ModelConfig
from mvdzoo.data.dataset import Column, MultiViewDataset
from mvdzoo.training.recipe import Recipe
from mvdzoo.views.bit_depth import own_white, peaks, shared_white
from mvdzoo.views.picture import PictureView, edge_view, raw_picture
from mvdzoo.views.picture_arrays import ARRAY_TYPES, checked_tensor

_SURVEYED = 48  # pictures per view
_MEASURED = 9  # pictures per view, for their size
_COLOUR_NOISE = 8  # of 255: JPEG leaves this much colour in a grey picture

Samples = dict[str, list[torch.Tensor]]


def sample_pictures(dataset: MultiViewDataset) -> Samples:
    """Some pictures of each view, reduced but at their own depth, spread over the items."""
    count = max(4, min(_SURVEYED, 4 * _SURVEYED // len(dataset.views)))
    return {name: _some_pictures(name, column, count) for name, column in dataset.views.items()}


def _some_pictures(name: str, column: Column, count: int) -> list[torch.Tensor]:
    is_array = isinstance(column, ARRAY_TYPES)
    rows: Any = range(len(column))
    if isinstance(column, list):
        rows = [row for row in rows if column[row] is not None]
    pictures: list[torch.Tensor] = []
    # Even steps could meet only one kind of picture, where kinds alternate.
    for row in sorted(Random(0).sample(rows, min(count, len(rows)))):
        source = column[row : row + 1] if is_array else column[row]
        if source is not None:
            picture = checked_tensor(raw_picture(source, at_least=128)).cpu()
            stride = max(1, min(picture.shape[2:]) // 128)
            pictures.append(picture[..., ::stride, ::stride].clone())
    if not pictures:
        raise ValueError(f"The view {name!r} has no picture. Leave it out.")
    return pictures


def plan_config(dataset: MultiViewDataset, pictures: Samples, recipe: Recipe) -> ModelConfig:
    """The config of a new model. Stages add its clusters and decoders."""
    views = [
        _view_config(name, found, dataset.views[name], recipe) for name, found in pictures.items()
    ]
    if recipe.encoder.of_photos:  # a bare photo is read as the first view, which may be a sketch
        channels = max(view.channels for view in views)
        views = [view if view.frame else replace(view, channels=channels) for view in views]
    first, poses = views[0], dataset.naming == "poses"
    if poses:
        channels = max(view.channels for view in views)
        white = max(view.white_level or 0 for view in views) or None
        views = [replace(first, name=v.name, channels=channels, white_level=white) for v in views]
    elif edge := next((name for name in pictures if name.casefold() == "edge"), None):
        source = next((name for name in pictures if name != edge), None)
        if source and _is_edge_of(dataset, source, edge):
            views = [replace(v, edge_of=source) if v.name == edge else v for v in views]
    return ModelConfig(tuple(views), poses, recipe.encoder)


def plan_fine_tuning(
    dataset: MultiViewDataset, pictures: Samples, recipe: Recipe, base: ModelConfig
) -> ModelConfig:
    """The base's config if the data has its views. Otherwise new views on the base's encoder."""
    names = set(map(base.own_name, dataset.view_names))
    fits = {
        "single": all(view.source for view in base.views[1:]),
        "ordered": len(names) == len(base.views),
        "poses": base.poses,
        "named": names == set(base.view_names),
    }
    if fits[dataset.naming] or (names < set(base.view_names) and base.poses):
        return replace(base, clusters=None, vae=None, checks=(), captions=False)
    config = plan_config(dataset, pictures, recipe)
    views = []
    for view in cast(tuple[PictureView, ...], config.views):
        # The encoder knows only pictures that were prepared as the base prepares them.
        name = base.own_name(view.name)
        like = cast(PictureView, base.view(name) if name in base.view_names else base.views[0])
        if name not in base.view_names:
            # The compact encoder's first layer fixes how many channels it takes.
            channels = view.channels if base.encoder.pretrained else base.channels
            frame = like.frame if channels == 1 else None
            like = replace(view, channels=channels, frame=frame)
        views.append(replace(like, name=view.name, edge_of=view.edge_of))
    return replace(config, views=tuple(views))


def _view_config(
    name: str, pictures: list[torch.Tensor], column: Column, recipe: Recipe
) -> PictureView:
    frame = recipe.frames.get(name)
    is_colour = not frame and any(map(_has_colour, pictures))
    is_deep = any(picture.dtype == torch.uint16 for picture in pictures)
    white_level = _white_level(column) if is_deep else None
    return PictureView(
        name, 3 if is_colour else 1, recipe.size, frame=frame, white_level=white_level
    )


def _white_level(column: Any) -> int:
    """One scale for a 16-bit view, from all its pictures."""
    pictures = (checked_tensor(raw_picture(entry)) for entry in column if entry is not None)
    return shared_white([float(peaks(picture)) for picture in pictures])


def _has_colour(picture: torch.Tensor) -> bool:
    if picture.shape[1] < 3:
        return False
    colour = picture[:, :3].float()
    white = own_white(colour) if picture.dtype == torch.uint16 else 255
    colour = colour * (255 if picture.is_floating_point() else 255 / white)
    return bool((colour.amax(1) - colour.amin(1)).max() > _COLOUR_NOISE)


def _is_edge_of(dataset: MultiViewDataset, source: str, target: str) -> bool:
    agreements = []
    for row in range(min(len(dataset), 4 * _SURVEYED)):
        pair = [dataset.views[name][row] for name in (source, target)]
        if all(entry is not None for entry in pair):
            image, edge = (checked_tensor(raw_picture(entry)).float() for entry in pair)
            agreements.append(
                image.shape == edge.shape and edge_view(image).allclose(edge, atol=1e-3)
            )
    return bool(agreements) and all(agreements)


def own_size(dataset: MultiViewDataset, config: ModelConfig, at_most: int) -> int:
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
