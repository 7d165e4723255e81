"""A cluster head that agrees across views and neighbours."""

import copy
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.clustering.neighbours import smooth
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import consistency_loss, imbalance
from mvdzoo.training.stages.contrastive import Contrastive
from mvdzoo.training.stages.head import head_for
from mvdzoo.training.state import Training

_COLLAPSED_SHARE = 0.25  # of its items: a cluster that keeps fewer has not merely been refined
_TRUSTED_SUPPORT = 0.7  # a clear majority of the neighbours
_HARD_EMPHASIS = 3.0  # how much more often an unsure item is drawn


def train_clustering(training: Training) -> Training:
    run, schedule = training.run, training.recipe.clustering
    if training.n_clusters == 1 or not schedule.steps:
        return training
    run.reseed("head")
    pairs = cast(Contrastive, training.pairs or Contrastive(training))
    objective = Clustering(pairs, training.clusters, training.n_clusters, _first_head(training))
    before = copy.deepcopy(objective.state_dict())
    training.optimise("clustering", objective, schedule, 0.55)
    head = objective.linear_head()
    clusters = run.once("trained", lambda: training.assign(head))
    # Training often empties a tiny cluster. The first partition then stands, which harms nothing.
    if has_collapsed(clusters, objective.shares):
        objective.load_state_dict(before)
        return training.found(clustering_undone=True)
    return replace(training, head=head, clusters=clusters).found(clustering_undone=False)


def _first_head(training: Training) -> nn.Linear | None:
    """At the low rates of fine-tuning, a head must give the partition from the first step."""
    base, start, clusters = training.base, training.base_clusters, training.clusters
    if base is not None and start is not None and torch.equal(clusters, start):
        return copy.deepcopy(base.require_clusters().head).to(training.run.device)
    if training.recipe.encoder.pretrained:
        return head_for(training.features, clusters, training.n_clusters)
    return None


def cluster_shares(clusters: Tensor, n_clusters: int) -> Tensor:
    return torch.bincount(clusters, minlength=n_clusters) / len(clusters)


def has_collapsed(clusters: Tensor, earlier_shares: Tensor) -> bool:
    """Whether a cluster has lost most of its items."""
    shares = cluster_shares(clusters, len(earlier_shares))
    return bool((shares < _COLLAPSED_SHARE * earlier_shares).any())


class Clustering(Objective):
    """Trains encoder and head together: the paper's consistency loss, pseudo-labels that an
    item's neighbours support, and some InfoNCE, which keeps the features rich."""

    def __init__(
        self, pairs: Contrastive, clusters: Tensor, n_clusters: int, head: nn.Module | None
    ) -> None:
        super().__init__()
        self.pairs, self.recipe = pairs, pairs.recipe
        if head is None:
            # Straight on the features, which are all positive, full steps would jolt the logits.
            neck = pairs.projector[:2].to(clusters.device).eval()
            head = nn.Sequential(*neck, head_for(pairs.features, clusters, n_clusters, neck))
        self.head = head
        self.shares = nn.Buffer(cluster_shares(clusters, n_clusters))
        self.targets = nn.Buffer(clusters.clone())
        self.trusted = nn.Buffer(torch.ones(len(clusters)))

    @torch.no_grad()
    def linear_head(self) -> nn.Linear:
        """The head's layers are all affine, so they fold into one."""
        dim, device = self.pairs.encoder.dim, self.shares.device
        head = nn.Linear(dim, len(self.shares), device=device)
        head.bias.copy_(self.head.eval()(torch.zeros(1, dim, device=device))[0])
        head.weight.copy_((self.head(torch.eye(dim, device=device)) - head.bias).T)
        return head

    def begin_round(self, index: int) -> None:
        self.pairs.find_neighbours()
        probs = self.pairs.features.map(lambda shared: self.head(shared).softmax(1))
        votes = smooth(probs, self.pairs.neighbours, steps=2).lerp(probs, self.recipe.own_vote)
        if index and not has_collapsed(votes.argmax(1), self.shares):
            self.targets.copy_(votes.argmax(1))
        own, support = (part.gather(1, self.targets[:, None])[:, 0] for part in (probs, votes))
        # The first partition is trusted whole, and later at least half of the items are.
        self.trusted.copy_(support >= support.median().clamp(max=_TRUSTED_SUPPORT) * bool(index))
        # Most items are easy, so those that the head is unsure of are drawn more often.
        weights = 1 + _HARD_EMPHASIS * self.trusted * (10 * (1 - own)).clamp(max=1)
        self.pairs.anchors.copy_(weights.multinomial(len(weights), replacement=True))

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
