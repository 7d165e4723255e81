"""Some items' values per view, and which views each item has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """It holds prepared input, features or codes alike.

    A view's `values` have a row for each item that has it, so a rare view costs little.
    """

    values: dict[str, Tensor]
    present: Tensor  # [items, views], in the order of `values`
    # Text that a photo model reads beside its own views. It stays apart from their mean.
    text: "Batch | None" = None

    @classmethod
    def whole(cls, values: Mapping[str, Tensor]) -> "Batch":
        """Of items that have every view."""
        first = next(iter(values.values()))
        return cls(dict(values), first.new_ones(first.shape[0], len(values), dtype=torch.bool))

    @classmethod
    def from_stacked(cls, views: Iterable[str], rows: Tensor, present: Tensor) -> "Batch":
        """The inverse of `stacked`."""
        return cls(dict(zip(views, rows.split(present.sum(0).tolist()), strict=True)), present)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        values = {view: torch.cat([b.values[view] for b in batches]) for view in batches[0].values}
        texts = [batch.text for batch in batches if batch.text is not None]
        present = torch.cat([batch.present for batch in batches])
        return cls(values, present, cls.join(texts) if texts else None)

    def __len__(self) -> int:
        return len(self.present)

    def has(self, view: str) -> Tensor:
        return self.present[:, list(self.values).index(view)]

    def select(self, view: str, per_item: Tensor) -> Tensor:
        """The rows of `per_item` whose item has `view`."""
        return per_item if self._is_whole(view) else per_item[self.has(view)]

    def spread(self, view: str, fill: float = torch.nan) -> Tensor:
        """A view's values with a row for every item, as users get them."""
        values = self.values[view]
        if self._is_whole(view):
            return values
        rows = values.new_full((len(self), *values.shape[1:]), fill)
        rows[self.has(view)] = values
        return rows

    def pairs(self) -> list[tuple[Tensor, Tensor]]:
        """Each view's values, and which items have it."""
        return list(zip(self.values.values(), self.present.T, strict=True))

    def stacked(self) -> Tensor:
        """All values, one view after the other."""
        return torch.cat(list(self.values.values()))

    def owners(self) -> Tensor:
        """The item of each row of `stacked`."""
        return self.present.T.nonzero()[:, 1]

    def map(self, function: Callable[[str, Tensor], Tensor]) -> "Batch":
        """`function(view, values)` in place of each view's values."""
        return Batch({view: function(view, x) for view, x in self.values.items()}, self.present)

    def mean(self) -> Tensor:
        """[items, D]: each item's mean over the views that it has."""
        first, *others = self.values.values()
        if all(map(self._is_whole, self.values)):
            return sum(others, first) / len(self.values)
        total = first.new_zeros(len(self), first.shape[1])
        for values, has in self.pairs():
            total[has] += values
        return total / self.present.sum(1, keepdim=True).clamp_min(1)

    def _is_whole(self, view: str) -> bool:
        return self.values[view].shape[0] == self.present.shape[0]
