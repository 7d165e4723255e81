"""Reading galleries of version 1: safetensors files with ids, codes and no more."""

import hashlib
import json
from itertools import islice
from pathlib import Path
from typing import Any

import safetensors.torch

from mvdzoo.checkpoints.storage import CONFIG, WEIGHTS
from mvdzoo.gallery.items import WHOLE, Item, StoredView, pack
from mvdzoo.gallery.store import Store

_HEADER, _MODEL = "mvdzoo_gallery", "model."
_ROWS_AT_ONCE = 4096


def header_of(path: Path) -> dict[str, Any] | None:
    """None for any other file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {})[_HEADER]))
    except (safetensors.SafetensorError, KeyError, OSError):
        return None


def read(path: Path) -> Store:
    """As a store in memory. The file has no kinds, so every code counts as a picture's."""
    if (header := header_of(path)) is None:
        raise ValueError(f"{path} is not a gallery, or is cut short. Index the items again.")
    if header["version"] != 1:
        raise ValueError(f"{path} has gallery version {header['version']}. Upgrade mvdzoo.")
    tensors, files = safetensors.torch.load_file(path), {}
    ids, counts = json.loads(tensors["ids"].numpy().tobytes()), tensors["counts"].tolist()
    if len(ids) != len(counts) or len(tensors["codes"]) != sum(counts):
        raise ValueError(f"{path} is corrupt: its ids and codes disagree. Index the items again.")
    if config := header.pop("config", None):
        state = {k.removeprefix(_MODEL): v for k, v in tensors.items() if k.startswith(_MODEL)}
        files[WEIGHTS] = safetensors.torch.save(state)
        config["weights_sha256"] = hashlib.sha256(files[WEIGHTS]).hexdigest()
        files[CONFIG] = json.dumps(config | {"format_version": header["format_version"]}).encode()
    codes = (code for rows in tensors["codes"].split(_ROWS_AT_ONCE) for code in pack(rows))
    store = Store(None)
    with store.transaction(write=True):
        store.reset(header | {"code": "consistent"}, files)
        for name, count in zip(ids, counts, strict=True):
            names = [WHOLE] * (count > 1) + [f"#{place}" for place in range(count)]  # it kept none
            pairs = zip(names, islice(codes, count), strict=False)
            store.insert(Item(name, tuple(StoredView(n, "picture", code=c) for n, c in pairs)))
    return store
