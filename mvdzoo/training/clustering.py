"""Step 2: a cluster head that agrees across views and neighbours."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.training.contrastive import Contrastive
from mvdzoo.training.features import Features
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import consistency_loss, imbalance
from mvdzoo.training.neighbours import smooth

_LOGIT_MARGIN = 5.0  # between an item's two nearest centres, at the median
_COLLAPSED_SHARE = 0.25


def cluster_shares(clusters: Tensor, n_clusters: int) -> Tensor:
    return torch.bincount(clusters, minlength=n_clusters) / len(clusters)


def has_collapsed(clusters: Tensor, earlier_shares: Tensor) -> bool:
    """Whether a cluster has lost most of its items."""
    shares = cluster_shares(clusters, len(earlier_shares))
    return bool((shares < _COLLAPSED_SHARE * earlier_shares).any())


@torch.no_grad()
def head_for(features: Features, clusters: Tensor, n_clusters: int) -> nn.Linear:
    """A linear head that reproduces a partition: nearest centre, corrected where that errs."""
    items, per_view = features.sample()
    used = features.encoder.dim - features.encoder.colour_dim
    points, targets = per_view.nanmean(1)[:, :used], clusters[items]
    origin = points.mean(0)
    points = points - origin
    members = F.one_hot(targets, n_clusters).float()
    counts = members.sum(0)
    weight = members.T @ points / counts.clamp_min(1)[:, None]
    bias = -weight.square().sum(1) / 2
    if n_clusters > 1:
        best_two = F.linear(points, weight, bias).topk(2).values
        scale = _LOGIT_MARGIN / (best_two[:, 0] - best_two[:, 1]).median().clamp_min(1e-4)
        weight, bias = weight * scale, (bias * scale).masked_fill(counts == 0, -1e3)
    if (F.linear(points, weight, bias).argmax(1) != targets).float().mean() > 0.005:
        _fit_logistic(weight, bias, points, targets)
    head = nn.Linear(features.encoder.dim, n_clusters, device=points.device)
    head.weight.zero_()[:, :used] = weight
    head.bias.copy_(bias - weight @ origin)
    return head


def _fit_logistic(weight: Tensor, bias: Tensor, points: Tensor, targets: Tensor) -> None:
    optimiser = torch.optim.LBFGS(
        [weight.requires_grad_(), bias.requires_grad_()], max_iter=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimiser.zero_grad()
        loss = F.cross_entropy(F.linear(points, weight, bias), targets)
        torch.autograd.backward(loss)
        return loss

    optimiser.step(closure)  # type: ignore[no-untyped-call]


class Clustering(Objective):
    """Trains encoder and head together: the paper's consistency loss, pseudo-labels for the
    surer items of each cluster, and some InfoNCE, which keeps the features rich."""

    def __init__(self, pairs: Contrastive, head: nn.Linear, clusters: Tensor) -> None:
        super().__init__()
        self.pairs, self.head, self.recipe = pairs, head, pairs.recipe
        self.shares = nn.Buffer(cluster_shares(clusters, head.out_features))
        self.targets = nn.Buffer(clusters.clone())
        self.trusted = nn.Buffer(torch.ones(len(clusters)))

    def begin_round(self, index: int) -> None:
        self.pairs.find_neighbours()
        probs = self.pairs.features.map(lambda shared: self.head(shared).softmax(1))
        votes = smooth(probs, self.pairs.neighbours)
        if index and not has_collapsed(votes.argmax(1), self.shares):
            self.targets.copy_(votes.argmax(1))
        support = votes.gather(1, self.targets[:, None])[:, 0]
        # A share of each cluster, not a threshold: there are always trusted items, in all of them.
        doubted = 0.01 + 0.15 * (1 - index / self.recipe.clustering.rounds) ** 2
        for cluster in self.targets.unique():
            own = self.targets == cluster
            self.trusted[own] = (support[own] >= support[own].quantile(doubted)).float()

    def forward(self, batch_size: int) -> Tensor:
        recipe = self.recipe
        items, encoded = self.pairs.encode_pairs(batch_size)
        logits = self.head(encoded)
        probs = logits.softmax(1).T
        first, second = probs.chunk(2, dim=1)
        errors = F.cross_entropy(logits, self.targets[items], reduction="none")
        return (
            recipe.consistency_weight * consistency_loss(first, second)
            + recipe.balance_weight * imbalance(probs, self.shares)
            + recipe.pseudo_label_weight * (errors * self.trusted[items]).mean()
            + recipe.contrastive_weight * self.pairs.contrast(encoded)
        )
