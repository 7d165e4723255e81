"""From a zoo name, a folder or a Hub repo to a checkpoint on disk."""

import os
import re
from pathlib import Path

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER, registry
from mvdzoo.checkpoints.storage import Checkpoint, require_hash
from mvdzoo.files import PathLike

NAMESPACE_VARIABLE = "MVDZOO_HUB_NAMESPACE"


def locate(source: PathLike, revision: str | None = None) -> Checkpoint:
    """A zoo name wins over a folder of that name; write `./edge-mnist` for the folder."""
    zoo, name = registry(), os.fspath(source)
    in_zoo = isinstance(source, str) and name in zoo
    namespace = os.environ.get(NAMESPACE_VARIABLE)
    local = WEIGHTS_FOLDER / name if in_zoo else Path(name).expanduser()
    if in_zoo and namespace:
        folder = _download(f"{namespace}/{name}", revision)
    elif local.is_dir():
        if revision is not None:
            raise ValueError(f"A revision applies only to Hub repos, and {name!r} is on disk.")
        folder = local
    elif isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        folder = _download(name, revision)
    else:
        raise ValueError(
            f"Unknown model {name!r}. Give a zoo name ({', '.join(zoo)}), "
            "a folder that holds a saved model, or a Hub repo as 'owner/repo'."
        )
    if in_zoo:
        for file, pinned in zoo[name]["sha256"].items():
            require_hash(folder / file, pinned)
    return Checkpoint.open(folder)


def _download(repo: str, revision: str | None) -> Path:
    from mvdzoo.checkpoints.hub import download  # huggingface_hub is slow to import

    return download(repo, revision)
