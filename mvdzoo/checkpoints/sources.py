"""From a zoo name, a folder or a Hub repo to a checkpoint on disk."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from mvdzoo.checkpoints.cards import zoo_card
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER, registry
from mvdzoo.checkpoints.storage import Checkpoint, require_hash, sha256_of
from mvdzoo.files import PathLike

logger = logging.getLogger("mvdzoo")
NAMESPACE_VARIABLE = "MVDZOO_HUB_NAMESPACE"


def locate(source: PathLike, revision: str | None = None) -> Checkpoint:
    """A zoo name wins over a folder of that name; write `./edge-mnist` for the folder."""
    name, local = os.fspath(source), Path(source).expanduser()
    if isinstance(source, str) and name in registry():
        return _in_zoo(name, revision)
    if local.is_dir():
        return _on_disk(local, revision)
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        folder = _download(name, revision)
        return replace(Checkpoint.open(folder), commit=folder.name)
    raise ValueError(
        f"Unknown model {name!r}. Give a zoo name ({', '.join(registry())}), "
        "a folder that holds a saved model, or a Hub repo as 'owner/repo'."
    )


def _in_zoo(name: str, revision: str | None) -> Checkpoint:
    pins = registry()[name]["sha256"].items()
    if namespace := os.environ.get(NAMESPACE_VARIABLE):
        folder = _download(f"{namespace}/{name}", revision)
        if all(sha256_of(folder / file) == pinned for file, pinned in pins):
            return Checkpoint.open(folder)
        # Any release may have published there last.
        mismatch = f"The SHA-256 of {namespace}/{name} is not that of this release's {name}"
        if revision is not None:
            raise ValueError(f"{mismatch}. Load '{namespace}/{name}' to use it as it is.")
        logger.warning(f"{mismatch}, so the copy in the package is used.")
    for file, pinned in pins:
        require_hash(WEIGHTS_FOLDER / name / file, pinned)
    return replace(_on_disk(WEIGHTS_FOLDER / name, revision), card_file=zoo_card(name))


def _on_disk(folder: Path, revision: str | None) -> Checkpoint:
    if revision is not None:
        raise ValueError(f"A revision applies only to Hub repos, and {folder.name!r} is on disk.")
    return Checkpoint.open(folder)


def _download(repo: str, revision: str | None) -> Path:
    from mvdzoo.checkpoints.hub import download  # huggingface_hub is slow to import

    return download(repo, revision)
