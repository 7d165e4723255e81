"""A pretrained backbone that helps to find the first partition, and is then thrown away."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.chunks import in_chunks
from mvdzoo.clustering.components import partial_whitening, principal_map
from mvdzoo.clustering.partition import regrown
from mvdzoo.config import EncoderConfig
from mvdzoo.training.drawing import quick_dtype
from mvdzoo.training.stages.head import head_for
from mvdzoo.training.stages.partition import partition_of
from mvdzoo.training.state import Training
from mvdzoo.training.store import PictureStore
from mvdzoo.views.pixels import resize, to_floats, with_channels

_JOINT_DIM = 32  # few enough to keep only what teacher and encoder agree on
_OWN_WEIGHT = 0.35  # beside the teacher's: it knows kinds, and the encoder outlines
_TIMM_SIZE, _TOWER_SIZE = 112, 224  # as the `photos-timm` and `photos` recipes read pictures
_MARGIN = 0.3  # of the picture's side


def taught_partition(training: Training, points: Tensor) -> Tensor:
    run, recipe, store = training.run, training.recipe, training.store
    items = taught_items(store, recipe.teacher_items)
    name, framed = str(recipe.teacher), training.model.view_names[0] in recipe.frames
    taught = run.once("teacher", lambda: teacher_embedding(name, store, items, framed))
    run.reseed("taught partition")
    clusters = torch.full((len(points),), -1, device=points.device)
    joint = torch.cat([_OWN_WEIGHT * points[items], taught], 1)
    joint = F.normalize(principal_map(joint, _JOINT_DIM)(joint))
    first = partition_of(training, joint)
    clusters[items] = regrown(joint, first, recipe.neighbours, recipe.smoothing)
    rest = training.assign(head_for(training.features, clusters, training.n_clusters))
    return clusters.where(clusters >= 0, rest)


def taught_items(store: PictureStore, count: int) -> Tensor:
    """Items with the first view, spread over the data. The teacher is too slow to see all."""
    items = store.present[:, 0].nonzero()[:, 0]
    return items[:: max(1, len(items) // count)][:count]


@torch.no_grad()
def teacher_embedding(backbone: str, store: PictureStore, items: Tensor, framed: bool) -> Tensor:
    """Unit vectors of the items' first view."""
    describe = _teacher(backbone, store.device)

    def encode(slots: Tensor) -> Tensor:
        pictures = store.pictures(slots)
        return describe(_as_catalogue_photos(pictures) if framed else pictures)

    semantic = in_chunks(encode, 8 * _TOWER_SIZE**2, store.slots[items, 0])
    return F.normalize(partial_whitening(semantic)(semantic))


def _teacher(name: str, device: torch.device) -> Callable[[Tensor], Tensor]:
    """From uint8 pictures to unit features. The photo models' backbones run as they do there."""
    from mvdzoo.encoders.backbones import FrozenBackbone, whole_patches  # timm is slow to import
    from mvdzoo.encoders.pretrained import MIXES
    from mvdzoo.encoders.towers import Tower

    pinned = {backbone.name: backbone for mix, _ in MIXES.values() for backbone in mix}
    if name in pinned:
        tower = Tower(pinned[name], _TOWER_SIZE).eval().to(device, quick_dtype(device))
        return lambda pictures: F.normalize(tower(with_channels(to_floats(pictures), 3))[0].float())
    size = whole_patches(name, _TIMM_SIZE)
    frozen = FrozenBackbone(EncoderConfig("timm", backbone=name, frozen=True), size).to(device)
    return lambda pictures: frozen.semantic(frozen.features(resize(pictures, size)))


def _as_catalogue_photos(pictures: Tensor) -> Tensor:
    """Dark on white, with a margin: a backbone knows these far better than a tight negative."""
    return 255 - F.pad(pictures, [round(_MARGIN * pictures.shape[-1])] * 4)
