"""Linear classifiers that reproduce a partition. Each gives a weight [clusters, D] and a bias."""

import torch
from torch import Tensor
from torch.nn import functional as F

_LOGIT_MARGIN = 5.0  # between an item's two nearest centres, at the median: about 99% sure
_NEVER = -1e3  # the logit of a cluster without items
_TOLERATED = 0.005  # with fewer errors than this, there is nothing worth correcting
_FEW_STEPS, _ALL_STEPS = 20, 200  # without a penalty, only stopping early keeps the weights finite


def centre_head(points: Tensor, clusters: Tensor, n_clusters: int) -> tuple[Tensor, Tensor]:
    """Each item goes to the nearest centre."""
    origin = points.mean(0)
    members = F.one_hot(clusters, n_clusters).to(points)
    counts = members.sum(0)
    weight = members.T @ (points - origin) / counts.clamp_min(1)[:, None]
    bias = -weight.square().sum(1) / 2 - weight @ origin
    if n_clusters > 1:
        best_two = F.linear(points, weight, bias).topk(2).values
        scale = _LOGIT_MARGIN / (best_two[:, 0] - best_two[:, 1]).median().clamp_min(1e-4)
        weight, bias = weight * scale, (bias * scale).masked_fill(counts == 0, _NEVER)
    return weight, bias


@torch.no_grad()
def logistic_head(
    points: Tensor, clusters: Tensor, n_clusters: int, penalty: float = 0
) -> tuple[Tensor, Tensor]:
    """`centre_head`, corrected by logistic regression where it errs.

    With a `penalty`, it is the regression's optimum, as scikit-learn's with C = 1 / penalty.
    """
    origin = points.mean(0)
    points = points - origin
    weight, bias = centre_head(points, clusters, n_clusters)
    steps = _ALL_STEPS if penalty else _FEW_STEPS
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=steps, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = F.cross_entropy(F.linear(points, weight, bias), clusters)
        loss = loss + penalty * weight.square().sum() / (2 * len(points))
        torch.autograd.backward(loss)
        return loss

    errors = F.linear(points, weight, bias).argmax(1) != clusters
    if penalty or errors.float().mean() > _TOLERATED:
        weight.requires_grad_()
        bias.requires_grad_()
        optimiser.step(closure)
    return weight.detach(), bias - weight @ origin
