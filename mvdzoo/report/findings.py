"""What the report says about each item, from one pass of the encoder."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.guided import turns
from mvdzoo.clustering.mismatch import item_suspicions
from mvdzoo.data.batch import Batch
from mvdzoo.groups.assignment import Assignment, assign_surveyed
from mvdzoo.groups.guidance import Guidance
from mvdzoo.groups.survey import Survey

UNFAMILIAR_BELOW = 0.5
# Bounds on the limit, so that a clean set has no flags and a much muddled one still has some.
_LEAST_MARGIN, _SURE_MARGIN = 0.1, 0.7
_FIRST_VIEW_BLAME = 0.7  # of two views, the first is more often what the item is named after


@dataclass(frozen=True)
class Entries:
    """A row for each view of each item, sorted by item."""

    item: Tensor
    view: Tensor
    margin: Tensor  # by how much another item fits it better than its own; NaN for an only view
    rival: Tensor  # that item
    can_flag: bool = True

    def misfiled(self) -> Tensor:
        """The entries whose margin stands out among those of their view, the largest first."""
        views, kinds = self.view.unique(return_inverse=True)
        limits = torch.stack([_limit(self.margin[self.view == view]) for view in views])
        rows = ((self.margin > limits[kinds]) & self.can_flag).nonzero()[:, 0]
        # A stranger spoils the fit of the item's true views too, so only a minority is blamed.
        counts = self.item.bincount()
        is_first_of_two = (turns(self.item) == 0) & (counts[self.item] == 2)
        blame = self.margin.where(~is_first_of_two, _FIRST_VIEW_BLAME * self.margin)
        rows = rows[blame[rows].argsort(descending=True, stable=True)]
        owners = self.item[rows]
        rows = rows[turns(owners) < ((counts[owners] - 1) // 2).clamp_min(1)]
        return rows[self.margin[rows].argsort(descending=True, stable=True)]


@dataclass(frozen=True)
class Findings:
    survey: Survey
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


@torch.no_grad()
def examine(
    survey: Survey, n_clusters: int | None = None, guidance: Guidance | None = None
) -> Findings:
    """The findings are on the CPU."""
    encoding, inputs = survey.encode(familiarity=True, by_view=True), survey.inputs
    clusters, confidence, names, favoured = assign_surveyed(survey, encoding, guidance, n_clusters)
    codes = encoding.by_view
    assert codes is not None
    # A view of feature vectors seldom tells an item from its like, so true ones would be flagged.
    can_flag = not inputs.config.vector_views
    return Findings(
        survey,
        F.normalize(encoding.consistent).cpu(),
        codes.mean().cpu(),
        Assignment(clusters.cpu(), confidence.cpu(), names, favoured.cpu()),
        encoding.familiarity.cpu(),
        _entries(codes, [*inputs.columns, *inputs.texts], can_flag),
        are_fixed=survey.network.clusters is not None and n_clusters is None and not guidance,
    )


def _entries(codes: Batch, views: list[str], can_flag: bool) -> Entries:
    """Of these `views`: one that the model derived is not the user's, and cannot be misfiled."""
    own = [view for view in views if view in codes.values]
    has = torch.stack([codes.has(view) for view in own], 1)
    found = item_suspicions(Batch({view: codes.values[view] for view in own}, has, codes.text))
    margin = torch.full((len(codes), len(views)), torch.nan)
    rival = torch.full(margin.shape, -1)
    for view, suspicion in found.items():
        margin[:, views.index(view)], rival[:, views.index(view)] = (x.cpu() for x in suspicion)
    present = ~margin.isnan()
    item, place = present.nonzero().T.contiguous()
    margins = margin.where(rival >= 0, torch.nan)[present]
    return Entries(item, place, margins, rival[present], can_flag)
