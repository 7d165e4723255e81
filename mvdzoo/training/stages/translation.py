"""Teaching the translator to draw one view of an item out of another."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.k_means import sample_rows
from mvdzoo.config import ModelConfig
from mvdzoo.decoders.translator import Translator
from mvdzoo.training.augment import augment
from mvdzoo.training.drawing import DrawingObjective, mirrored, recoloured
from mvdzoo.training.recipe import Augmentation
from mvdzoo.training.state import Training
from mvdzoo.training.view_pictures import held_out
from mvdzoo.views.pixels import resize, to_floats

# Moving the given picture alone keeps the network from learning each item's pair by heart.
_WOBBLE = Augmentation(
    rotation=0, zoom=0.045, stretch=0.045, shift=0.02, shear=0.06, warp=0.005, erase=0, untouched=0
)
_SURVEYED = 128  # pairs: a correlation over them is good to about 0.1
# Correlations between two views, about midway between unrelated ones and copies.
_SAME_EDGES, _SAME_COLOURS = 0.4, 0.5


def train_translation(training: Training) -> Training:
    translator, base = training.decoders.translator, training.base
    if translator is None:
        return training
    theirs = base and getattr(base.decoders, "translator", None)
    if base and theirs and _translated(base.config) == _translated(training.model.config):
        translator.load_state_dict(theirs.state_dict())
    left_out = held_out(training)
    training.run.reseed("carrying")
    objective = Translation(training, translator, left_out)
    if len(objective.pairs):
        training.optimise("carrying", objective, training.recipe.carrying, 0.8)
    return training


def _translated(config: ModelConfig) -> object:
    return config.views, config.vae and config.vae.size


class Translation(DrawingObjective):
    def __init__(self, training: Training, translator: Translator, left_out: Tensor) -> None:
        config, store = training.model.config, training.store
        super().__init__(training, training.recipe.carried, len(config.views))
        self.translator, self.store, self.size = translator, store, training.recipe.vae.size
        self.views = store.items.new_tensor([config.vae_index(name) for name in store.view_names])
        # A view that can be computed from another is never drawn out of that one.
        needed = [
            [given != wanted and config.view(wanted).source != given for wanted in store.view_names]
            for given in store.view_names
        ]
        present = store.present & ~left_out[:, None]
        self.pairs = (present[:, :, None] & present[:, None] & present.new_tensor(needed)).nonzero()

        # Whether two views line up, and whether they show the same colours, decides how a pair
        # may be changed: a depth map must neither move against its photo nor be recoloured.
        self.aligned, self.coloured = present.new_zeros(2, len(needed), len(needed))
        for given, wanted in self.pairs[:, 1:].unique(dim=0).tolist():
            own = self.pairs[(self.pairs[:, 1] == given) & (self.pairs[:, 2] == wanted)]
            first, second = to_floats(self._pictures(sample_rows(own, _SURVEYED))).unbind(1)
            self.aligned[given, wanted] = _correlation(_edges(first), _edges(second)) > _SAME_EDGES
            self.coloured[given, wanted] = _correlation(_tint(first), _tint(second)) > _SAME_COLOURS

    def forward(self, batch_size: int) -> Tensor:
        pairs = self.pairs[torch.randint(len(self.pairs), (batch_size,), device=self.device)]
        _, given, wanted = pairs.T
        raw = self._pictures(pairs)
        pictures = to_floats(raw)
        aligned = self.aligned[given, wanted].view(-1, 1, 1, 1)
        pictures[:, 0] = pictures[:, 0].where(
            aligned, augment(raw[:, 0], _WOBBLE, fill_black=False)
        )
        coloured = self.coloured[given, wanted].view(-1, 1, 1, 1, 1)
        pictures = recoloured(pictures, self.settings.recolour).where(coloured, pictures)
        pictures, is_mirrored = mirrored(pictures, self.settings.flip)
        with self.autocast():
            drawn = self.translator(
                pictures[:, 0], self.views[given], self.views[wanted], is_mirrored
            )
        return self.drawing_loss(drawn, pictures[:, 1], self.views[wanted])

    def _pictures(self, pairs: Tensor) -> Tensor:
        """uint8 N×2×C×H×W: the given picture, then the wanted one."""
        slots = self.store.slots[pairs[:, :1], pairs[:, 1:]]
        pictures = resize(self.store.pictures(slots.flatten()), self.size)
        return torch.unflatten(pictures, 0, (-1, 2))


def _edges(pictures: Tensor) -> Tensor:
    grey = pictures.mean(1, keepdim=True)
    return F.max_pool2d(grey, 3, 1) + F.max_pool2d(-grey, 3, 1)


def _tint(pictures: Tensor) -> Tensor:
    colour = pictures.mean((2, 3))
    return colour - colour.mean(1, keepdim=True)


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    """Of what differs between the items."""
    first, second = ((x - x.mean(0)).flatten() for x in (first, second))
    return F.cosine_similarity(first, second, 0, 1e-4)
