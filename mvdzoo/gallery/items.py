"""What a gallery knows of an item, and the compact form of its codes."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

WHOLE = ""  # in place of a view's name, for the code of all of an item's views together
DIGEST_BYTES = 16  # of SHA-256
_NUMBER = np.dtype("<i2")


class StoredView(NamedTuple):
    name: str
    kind: str  # "picture", "text" or "vector"
    path: str | None = None
    stamp: str = ""  # while it stays the same, so does the content. Empty if there is none
    digest: bytes | None = None  # of the content
    code: bytes = b""  # packed


class Item(NamedTuple):
    id: str
    views: tuple[StoredView, ...]  # WHOLE first, if there is one
    source: str | None = None  # the folder or file that it was read from
    key: str | None = None  # its id there, unless the user gave the id
    columns: Mapping[str, str | None] = {}

    @property
    def given(self) -> list[StoredView]:
        return [view for view in self.views if view.name != WHOLE]

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(view.path for view in self.views if view.path)

    @property
    def digests(self) -> frozenset[bytes]:
        """Empty unless all of its content is known."""
        digests = [view.digest for view in self.given]
        return frozenset(filter(None, digests) if all(digests) else ())

    def is_gone(self) -> bool:
        """A file behind a broken link is not: that is how an unmounted disk looks."""
        if not self.paths or any(map(os.path.exists, self.paths)):
            return False
        folders = {folder for path in self.paths for folder in Path(path).parents}
        return not any(folder.is_symlink() and not folder.exists() for folder in folders)


def stem_of(path: str) -> str:
    return os.path.basename(path).rpartition(".")[0]


def pack(codes: Tensor) -> list[bytes]:
    """Directions as 16-bit integers, which keep a cosine to about 1e-5."""
    if not codes.isfinite().all():
        raise ValueError("The model gave a code that is not finite. Check its weights.")
    scaled = F.normalize(codes.float(), p=torch.inf) * np.iinfo(_NUMBER).max
    return [row.tobytes() for row in scaled.round().cpu().numpy().astype(_NUMBER)]


def unpack(packed: Iterable[bytes]) -> Tensor:
    """Unit rows. There must be at least one."""
    rows = list(packed)
    numbers = np.frombuffer(b"".join(rows), _NUMBER).reshape(len(rows), -1)
    codes = torch.from_numpy(numbers.astype(np.float32))
    return F.normalize(codes, out=codes)
