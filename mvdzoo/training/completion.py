"""Learning to predict a missing view's specific code from the views present."""

import torch
from torch import Tensor

from mvdzoo.networks.completer import Completer
from mvdzoo.training.loop import Objective


class Completion(Objective):
    def __init__(self, completer: Completer, codes: Tensor, vaes: Tensor, clusters: Tensor) -> None:
        super().__init__()
        self.completer, self.vaes = completer, vaes
        self.codes, self.clusters = codes, clusters

    def forward(self, batch_size: int) -> Tensor:
        items = torch.randint(len(self.codes), (batch_size,), device=self.codes.device)
        codes = self.codes[items]
        present = codes[..., 0].isfinite()
        # Hide one view that the item has, and others by chance, but show at least one.
        draw = (torch.rand(present.shape, device=codes.device) + 1) * present
        first, last = draw.amax(1, keepdim=True), draw.where(present, 3).amin(1, keepdim=True)
        shown = present & ((draw > 1.5) | (draw == first)) & (draw != last)
        predicted = self.completer(codes, shown, self.vaes, self.clusters[items])[:, self.vaes]
        hidden = present & ~shown
        errors = (predicted - codes.nan_to_num()).square().sum(2)
        loss: Tensor = (errors * hidden).sum() / hidden.sum()
        return loss
