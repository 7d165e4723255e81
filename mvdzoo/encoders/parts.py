"""Names for the stretches of features or of a code: meaning, look, colour, layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

# Grouping items among themselves; and deciding a fixed cluster and familiarity.
Job = Literal["grouping", "clusters"]


@dataclass(frozen=True)
class Part:
    name: str
    dim: int
    # Its length in a job, where the parts without a weight have length 1 together.
    weights: Mapping[Job, float] = field(default_factory=dict)


class Parts:
    def __init__(self, *parts: Part) -> None:
        self.parts, self.dim = parts, sum(part.dim for part in parts)

    def __contains__(self, name: str) -> bool:
        return any(part.name == name for part in self.parts)

    def span(self, name: str) -> slice:
        """Where a part lies. It is empty if there is no such part."""
        start = 0
        for part in self.parts:
            if part.name == name:
                return slice(start, start + part.dim)
            start += part.dim
        return slice(0, 0)

    def dim_in(self, job: Job) -> int:
        return sum(part.dim for part in self.parts if part.weights.get(job) != 0)

    def weighed(self, rows: Tensor, job: Job) -> Tensor:
        """Unit rows of the parts that count in this job."""
        stretches = [(rows[..., self.span(p.name)], p.weights.get(job)) for p in self.parts]
        plain = [stretch for stretch, weight in stretches if weight is None]
        unit = F.normalize(plain[0] if len(plain) == 1 else torch.cat(plain, -1), dim=-1)
        others = [weight * F.normalize(stretch, dim=-1) for stretch, weight in stretches if weight]
        return F.normalize(torch.cat([unit, *others], -1), dim=-1) if others else unit
