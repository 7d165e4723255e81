"""A column that says which kind of view it is. Any other column holds pictures."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mvdzoo.config import View


class TypedColumn:
    # Whether it needs the fit of feature vectors. Beside photos, their model reads text itself.
    as_vectors: ClassVar[bool] = True

    present: NDArray[np.bool_]  # which items have the view

    def view(self, name: str) -> View:
        """For a new model. Its `prepare` gives float rows."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, rows: Any) -> Any:
        """Some items, by a slice or a list of indices; or one item's entry, None if missing."""
        raise NotImplementedError


def holds_vectors(column: object) -> bool:
    return isinstance(column, TypedColumn) and column.as_vectors
