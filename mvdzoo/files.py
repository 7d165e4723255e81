"""Atomic file writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` only if the block finishes."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        scratch.replace(target)


def write_atomically(target: PathLike, content: str | bytes) -> None:
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
