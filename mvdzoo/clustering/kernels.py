"""Gaussian kernel ridge regression on one view. Landmarks keep its cost linear in the items."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mvdzoo.clustering.components import principal_axes

_SMALLEST_EIGENVALUE = 1e-6  # of the largest; below it, float32 holds only rounding


def squared_distances(points: Tensor, landmarks: Tensor) -> Tensor:
    lengths = points.square().sum(1, keepdim=True) + landmarks.square().sum(1)
    return torch.addmm(lengths, points, landmarks.T, alpha=-2).clamp_min(0)


@dataclass(frozen=True)
class KernelBasis:
    """The kernel principal components of the items that have one view.

    Rows are all items, with zeros for those that lack the view.
    """

    present: Tensor  # [N]
    components: Tensor  # [N, R], orthonormal columns
    variances: Tensor  # [R], largest first
    weights: Tensor  # [landmarks, R]: components = (kernel - mean) @ weights
    mean: Tensor  # [landmarks]

    @classmethod
    def of(cls, points: Tensor, landmarks: Tensor, present: Tensor) -> "KernelBasis":
        """From the `points` of the items that are present, by Nyström's method."""
        kernel = (-squared_distances(points, landmarks)).exp()
        gram = (-squared_distances(landmarks.double(), landmarks.double())).exp()
        gram.diagonal().add_(_SMALLEST_EIGENVALUE * gram.sum(1).mean())  # landmarks may repeat
        whitening, mean = torch.linalg.cholesky(gram).inverse().T.float(), kernel.mean(0)
        features = (kernel - mean) @ whitening
        variances, axes = principal_axes(features)
        kept = variances >= _SMALLEST_EIGENVALUE * variances[0]
        variances, axes = variances[kept] * len(features), axes[:, kept]
        axes = axes / variances.sqrt()
        components = kernel.new_zeros(len(present), len(variances))
        components[present] = features @ axes
        return cls(present, components, variances, whitening @ axes, mean)

    def damping(self, freedom: int, most: int) -> Tensor:
        """Weights for the first `most` components, which fade after the first `freedom`."""
        ridge = self.variances[min(freedom, len(self.variances) - 1)]
        return self._shrinkage(ridge)[:most].sqrt()

    def damped(self, freedom: int, most: int) -> Tensor:
        return self.components[:, :most] * self.damping(freedom, most)

    def regress(self, targets: Tensor, ridge: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients on the components, and the intercept."""
        intercept = targets[self.present].mean(0)
        unshrunk = self.components.T @ (targets - intercept)
        return self._shrinkage(ridge)[:, None] * unshrunk, intercept

    def predict_left_out(self, targets: Tensor, ridge: Tensor) -> Tensor:
        """Each item's targets as predicted from all the other items, in closed form."""
        coefficients, intercept = self.regress(targets, ridge)
        leverage = self.components.square() @ self._shrinkage(ridge) + 1 / self.present.sum()
        from_others = self.components @ coefficients - leverage[:, None] * (targets - intercept)
        return intercept + from_others / (1 - leverage[:, None]).clamp_min(1e-3)

    def best_ridge(self, targets: Tensor) -> Tensor:
        """The ridge whose left-out predictions are nearest to `targets`."""
        ridges = self.variances[0] * torch.logspace(0, -5, 11)
        errors = [
            (self.predict_left_out(targets, ridge) - targets)[self.present].square().sum()
            for ridge in ridges
        ]
        return ridges[torch.stack(errors).argmin()]

    def _shrinkage(self, ridge: Tensor) -> Tensor:
        return self.variances / (self.variances + ridge)
