"""What the report says about each item, from one pass of the encoder."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.assignment import Assignment, assign
from mvdzoo.clustering.mismatch import suspicions
from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.inference import Inference
from mvdzoo.model import MultiViewDisentangler

UNFAMILIAR_BELOW = 0.5
_LEAST_MARGIN, _SURE_MARGIN = 0.1, 0.7
_FIRST_VIEW_BLAME = 0.7

Features = Callable[[Tensor], Batch]  # from item indices to the encoder's features per view


@dataclass(frozen=True)
class Entries:
    """A row for each view of each item, sorted by item."""

    item: Tensor
    view: Tensor
    margin: Tensor  # by how much another item fits it better than its own; NaN for an only view
    rival: Tensor  # that item

    def misfiled(self) -> Tensor:
        """The entries whose margin stands out among those of their view, the largest first."""
        views, kinds = self.view.unique(return_inverse=True)
        limits = torch.stack([_limit(self.margin[self.view == view]) for view in views])
        rows = (self.margin > limits[kinds]).nonzero()[:, 0]
        # A stranger spoils the fit of the item's true views too, so only a minority is blamed.
        # Where two views blame each other, the first is more often what the item is named after.
        counts = self.item.bincount()
        is_first_of_two = (turns(self.item) == 0) & (counts[self.item] == 2)
        blame = self.margin.where(~is_first_of_two, _FIRST_VIEW_BLAME * self.margin)
        rows = rows[blame[rows].argsort(descending=True, stable=True)]
        owners = self.item[rows]
        rows = rows[turns(owners) < ((counts[owners] - 1) // 2).clamp_min(1)]
        return rows[self.margin[rows].argsort(descending=True, stable=True)]


@dataclass(frozen=True)
class Findings:
    unit: Tensor  # the consistent codes, at unit length
    projected: Tensor  # the codes without the clusters' part
    groups: Assignment
    familiarity: Tensor
    entries: Entries
    are_fixed: bool  # the groups are the model's clusters

    @property
    def doubtful_below(self) -> float:
        """Other groups' confidence is a vote of neighbours, which is seldom unanimous."""
        return 0.6 if self.are_fixed else 0.5

    def typical_first(self) -> Tensor:
        """All items: each group's most typical, then each group's second, and so on."""
        clusters = self.groups.clusters
        sums = self.unit.new_zeros(len(self.groups.names), self.unit.shape[1])
        centres = F.normalize(sums.index_add_(0, clusters, self.unit))
        is_unfamiliar = self.familiarity < UNFAMILIAR_BELOW
        nearness = (self.unit * centres[clusters]).sum(1) - 2 * is_unfamiliar
        ranked = nearness.argsort(descending=True, stable=True)
        return ranked[turns(clusters[ranked]).argsort(stable=True)]


def _limit(margins: Tensor) -> Tensor:
    """Among look-alikes, many a good view fits another item a little better than its own."""
    usual, high = margins.nanquantile(torch.tensor([0.5, 0.9]), interpolation="lower")
    return torch.clamp(high + 1.5 * (high - usual), _LEAST_MARGIN, _SURE_MARGIN)


def turns(kinds: Tensor) -> Tensor:
    """For each row, how many rows before it are of its kind."""
    ordered, order = kinds.sort(stable=True)
    return (torch.arange(len(kinds)) - torch.searchsorted(ordered, ordered))[order.argsort()]


@torch.no_grad()
def examine(
    model: MultiViewDisentangler,
    inputs: Inputs,
    n_clusters: int | None = None,
    known: Features | None = None,
) -> Findings:
    """`known` features spare the pass. The findings are on the CPU."""
    items = Inference(model, inputs, model.show_progress, known)
    found = items.encode(familiarity=True, by_view=True)
    consistent, probs, familiarity = (
        x.cpu() for x in (found.consistent, found.probs, found.familiarity)
    )
    encoding = replace(found, consistent=consistent, probs=probs, familiarity=familiarity)
    groups, codes = assign(encoding, model.cluster_names, n_clusters), found.by_view
    assert codes is not None
    entries = _entries(codes, list(inputs.columns))
    are_fixed = model.clusters is not None and n_clusters is None
    unit, projected = F.normalize(consistent), codes.mean().cpu()
    return Findings(unit, projected, groups, familiarity, entries, are_fixed)


def _entries(codes: Batch, views: list[str]) -> Entries:
    """Of these `views`: one that the model derived is not the user's, and cannot be misfiled."""
    present = torch.stack([codes.has(view) for view in views], 1).cpu()
    margin, rival = torch.zeros(present.shape), torch.full(present.shape, -1)
    found = suspicions({view: codes.values[view] for view in views}, present.to(codes.present))
    for index, suspicion in enumerate(found.values()):
        margin[present[:, index], index] = suspicion.margin.cpu()
        rival[present[:, index], index] = suspicion.rival.cpu()
    item, view = present.nonzero().T.contiguous()
    return Entries(item, view, margin.where(rival >= 0, torch.nan)[present], rival[present])
