"""Features that stay the same across an item's views and their augmentations."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mvdzoo.clustering.neighbours import nearest_neighbours
from mvdzoo.training.augment import augment
from mvdzoo.training.loop import Objective, mixed_precision
from mvdzoo.training.losses import info_nce
from mvdzoo.training.state import Training

_HIDDEN, _OUTPUT = 256, 64  # of the head through which pairs are compared, as small as in SimCLR


def train_contrastive(training: Training) -> Training:
    pairs = Contrastive(training)
    training.optimise("contrastive", pairs, training.recipe.contrastive, 0.35)
    return replace(training, pairs=pairs)


class Contrastive(Objective):
    """InfoNCE on pairs of pictures. After the first round, a partner may be a neighbour."""

    def __init__(self, training: Training) -> None:
        super().__init__()
        self.features, self.store, self.recipe = training.features, training.store, training.recipe
        self.encoder = self.features.encoder
        n_neighbours = min(self.recipe.neighbours, max(1, len(self.store) // 64))
        self.projector = nn.Sequential(
            nn.Linear(self.encoder.dim, _HIDDEN, bias=False),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN, bias=False),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _OUTPUT),
        )
        self.anchors = nn.Buffer(torch.arange(len(self.store)))  # batches are drawn from these
        self.neighbours = nn.Buffer(self.anchors[:, None].repeat(1, n_neighbours))

    def begin_round(self, index: int) -> None:
        if index:
            self.find_neighbours()

    def find_neighbours(self) -> None:
        points = self.features.graph_embedding()
        self.neighbours.copy_(nearest_neighbours(points, self.neighbours.shape[1]))

    def encode_pairs(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Items, anchors first and then their partners, and the features of a picture of each."""
        device = self.store.device
        anchors = self.anchors[torch.randint(len(self.store), (batch_size,), device=device)]
        columns = torch.randint_like(anchors, self.neighbours.shape[1])
        borrowed = torch.rand(batch_size, device=device) < self.recipe.neighbour_share
        items = torch.cat([anchors, self.neighbours[anchors, columns].where(borrowed, anchors)])
        pictures = augment(self.store.random_views(items), self.recipe.augmentation)
        with mixed_precision(device):
            return items, self.encoder(pictures).float()

    def contrast(self, encoded: Tensor) -> Tensor:
        first, second = self.projector(encoded).chunk(2)
        return info_nce(first, second, self.recipe.temperature)

    def forward(self, batch_size: int) -> Tensor:
        return self.contrast(self.encode_pairs(batch_size)[1])
