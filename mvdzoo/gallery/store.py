"""A gallery on disk: one safetensors file, which says which model made it."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from mvdzoo.checkpoints import migration
from mvdzoo.checkpoints.storage import CONFIG
from mvdzoo.chunks import empty_rows
from mvdzoo.config import ModelConfig
from mvdzoo.devices import DeviceLike, resolve_device
from mvdzoo.fields import structure
from mvdzoo.files import atomic_path
from mvdzoo.model import MultiViewDisentangler

GALLERY_VERSION = 1
_HEADER, _MODEL = "mvdzoo_gallery", "model."


class Contents(NamedTuple):
    model: MultiViewDisentangler
    ids: list[str]
    codes: Tensor
    counts: Tensor  # of each item's codes


def is_gallery(path: Path) -> bool:
    return _header(path) is not None


def write_gallery(path: Path, contents: Contents) -> None:
    if path.exists() and path.stat().st_size and not is_gallery(path):
        raise FileExistsError(f"{path} is not a gallery, so it is not replaced. Choose another.")
    model = contents.model
    ids = torch.frombuffer(bytearray(json.dumps(contents.ids).encode()), dtype=torch.uint8)
    tensors = {"codes": contents.codes, "counts": contents.counts, "ids": ids}
    header: dict[str, Any] = {"version": GALLERY_VERSION, "fingerprint": model.fingerprint()}
    if isinstance(model.source, Path) and (model.source / CONFIG).is_file():
        header["folders"] = [str(model.source)]
        with suppress(ValueError):  # Windows has no relative path between drives
            relative = os.path.relpath(model.source, path.resolve().parent)
            header["folders"].insert(0, Path(relative).as_posix())
    elif isinstance(model.source, str):
        header |= {"name": model.source, "revision": model.revision}
    else:  # it is not saved anywhere, so the gallery keeps the layers that it needs
        config = asdict(replace(model.config, vae=None))
        header |= {"config": config, "format_version": migration.FORMAT_VERSION}
        state = model.saved_state()
        tensors |= {_MODEL + k: v for k, v in state.items() if not k.startswith("decoders.")}
    with atomic_path(path) as scratch:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        safetensors.torch.save_file(tensors, scratch, {_HEADER: json.dumps(header)})


def read_gallery(path: Path, model: MultiViewDisentangler | None, device: DeviceLike) -> Contents:
    if not path.is_file():
        raise FileNotFoundError(f"There is no gallery {path}.")
    if (header := _header(path)) is None:
        raise ValueError(f"{path} is not a gallery, or is cut short. Index the items again.")
    if header["version"] != GALLERY_VERSION:
        raise ValueError(f"{path} has gallery version {header['version']}. Upgrade mvdzoo.")
    tensors = safetensors.torch.load_file(path)
    model = model or _own_model(path, header, tensors, device)
    if model.fingerprint() != header["fingerprint"]:
        raise ValueError(
            f"{path} was made with other weights than this model's, so their codes cannot be "
            "compared. Use the model that made it, or index the items again into a new gallery."
        )
    ids, codes, counts = (
        json.loads(tensors["ids"].numpy().tobytes()),
        tensors["codes"],
        tensors["counts"],
    )
    if len(ids) != len(counts) or codes.shape != (int(counts.sum()), model.config.encoder.dim):
        raise ValueError(f"{path} is corrupt: its ids and codes disagree. Index the items again.")
    # Copied, because the file is mapped, and Windows cannot replace a mapped file.
    codes = empty_rows(len(codes), codes).copy_(codes).to(model.device)
    return Contents(model, ids, codes, counts.to(model.device, copy=True))


def _header(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            header: dict[str, Any] = json.loads((file.metadata() or {})[_HEADER])
    except (safetensors.SafetensorError, KeyError):
        return None
    return header


def _own_model(
    path: Path, header: dict[str, Any], tensors: dict[str, Tensor], device: DeviceLike
) -> MultiViewDisentangler:
    load = MultiViewDisentangler.from_pretrained
    if "name" in header:
        return load(header["name"], device=device, revision=header["revision"])
    if "config" in header:
        version = header["format_version"]
        config = structure(
            ModelConfig, migration.migrate_config(header["config"], version), "config"
        )
        with torch.random.fork_rng(devices=[]):
            model = MultiViewDisentangler(config)
        state = {k.removeprefix(_MODEL): v for k, v in tensors.items() if k.startswith(_MODEL)}
        model.load_saved(migration.migrate_tensors(state, version))
        return model.to(resolve_device(device)).eval()
    folders = [path.resolve().parent / folder for folder in header["folders"]]
    if found := next((f for f in folders if (f / CONFIG).is_file()), None):
        return load(found, device=device)
    raise FileNotFoundError(
        f"{path} was made with the model in {folders[-1]}, which is no longer there. "
        "Pass it: Gallery.load(path, model)."
    )
