"""A pretrained backbone that helps to find the first partition, and is then thrown away."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import partial_whitening
from mvdzoo.config import EncoderConfig
from mvdzoo.pieces import in_pieces
from mvdzoo.training.recipe import load_recipe
from mvdzoo.training.store import PictureStore
from mvdzoo.views.pixels import resize

_SIZE = 112


def taught_items(store: PictureStore, count: int) -> Tensor:
    """Items with the first view, spread over the data. The teacher is too slow to see all."""
    items = store.present[:, 0].nonzero()[:, 0]
    return items[:: max(1, len(items) // count)][:count]


@torch.no_grad()
def teacher_embedding(backbone: str, store: PictureStore, items: Tensor) -> Tensor:
    """Unit vectors of the items' first view."""
    from mvdzoo.networks.backbones import FrozenBackbone, whole_patches  # timm is slow to import

    settings = load_recipe("photos-timm").encoder  # which pins the zoo's teacher
    if backbone != settings.backbone:
        settings = EncoderConfig("timm", backbone=backbone, frozen=True)
    size = whole_patches(backbone, _SIZE)
    teacher = FrozenBackbone(settings, size)
    teacher.to(store.device)

    def encode(slots: Tensor) -> Tensor:
        return teacher.features(resize(store.pictures(slots), size))

    features = in_pieces(encode, teacher.width, store.slots[items, 0])
    semantic = teacher.semantic(features)
    return F.normalize(partial_whitening(semantic)(semantic))
