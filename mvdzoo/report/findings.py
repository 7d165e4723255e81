"""What the report says about each item, from one pass over the pictures."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.data.batch import Batch
from mvdzoo.data.inputs import Inputs
from mvdzoo.inference import Pass
from mvdzoo.model import MultiViewDisentangler


@dataclass(frozen=True)
class Findings:
    consistent: Tensor
    probs: Tensor
    view_clusters: Tensor  # [N, V]: where each view alone would go; -1 if it is missing
    agreement: (
        Tensor  # cosine between an item's least similar view and its others; NaN for one view
    )

    @property
    def clusters(self) -> Tensor:
        return self.probs.argmax(1)

    @property
    def confidence(self) -> Tensor:
        return self.probs.amax(1)

    def typical_and_doubtful(self, cluster: int, count: int) -> tuple[list[int], list[int]]:
        """The items nearest to the cluster's centre, and those of the rest it is least sure of."""
        members = (self.clusters == cluster).nonzero().flatten()
        unit = F.normalize(self.consistent[members])
        central = members[(unit @ unit.mean(0)).argsort(descending=True)]
        rest = central[count:]
        return central[:count].tolist(), rest[self.confidence[rest].argsort()][
            : count // 2
        ].tolist()

    def disagreeing(self, count: int) -> list[int]:
        """Items whose views fall in different clusters or are unusually unlike, the worst first."""
        seen = self.view_clusters
        split = ((seen >= 0) & (seen != seen.amax(1, keepdim=True))).any(1)
        usual = self.agreement.nanmedian()
        unlike = self.agreement < usual - 6 * (self.agreement - usual).abs().nanmedian() - 0.05
        suspects = (split | unlike).nonzero().flatten()
        return suspects[self.agreement[suspects].argsort()][:count].tolist()


@torch.no_grad()
def examine(model: MultiViewDisentangler, inputs: Inputs, known: Batch | None = None) -> Findings:
    """`known` features spare the pass over the pictures."""
    items = Pass(model, inputs, model.show_progress)
    network, clusters, parts = items.network, items.network.require_clusters(), []
    for features in (features for _, features in items) if known is None else [known]:
        shared, present = features.mean(), features.present.T
        per_view = torch.stack([features.spread(view) for view in features.values])
        codes = network.projection(per_view)
        cosines = F.cosine_similarity(codes, codes.nansum(0) - codes, dim=2)
        lowest = cosines.where(present, torch.inf).amin(0).where(present.sum(0) > 1, torch.nan)
        alone = clusters.head(per_view).argmax(2).where(present, -1).T
        parts.append((network.consistent(shared), clusters.probs(shared), alone, lowest))
    return Findings(*(torch.cat(part).cpu() for part in zip(*parts, strict=True)))
