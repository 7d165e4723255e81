"""Which weights a gallery's codes are of, and how it finds them again."""

import hashlib
import logging
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch

from mvdzoo.checkpoints.storage import CONFIG, WEIGHTS, checkpoint_files, write_checkpoint
from mvdzoo.devices import DeviceLike
from mvdzoo.encoders.frozen import Unread
from mvdzoo.gallery.codes import Code
from mvdzoo.gallery.store import relative_path
from mvdzoo.model import MultiViewDisentangler

logger = logging.getLogger("mvdzoo")
_known: WeakKeyDictionary[MultiViewDisentangler, tuple[Any, str]] = WeakKeyDictionary()


@torch.no_grad()
def fingerprint_of(model: MultiViewDisentangler, code: Code) -> str:
    """Hashed again only after a tensor was written to, replaced or moved."""
    # What is unread is unchanged, and looking at it would page it in.
    tensors = [x for x in chain(model.parameters(), model.buffers()) if not isinstance(x, Unread)]
    # A write through `.data` leaves the version as it is, so the tensors are also summed.
    sums = [tensor.sum().float() for tensor in tensors]
    versions = [(x.data_ptr(), x.is_inference() or x._version) for x in tensors]
    state = code, versions, torch.stack(sums).tolist() if sums else None
    if (known := _known.get(model)) is None or known[0] != state:
        fingerprint = model.fingerprint()
        if code == "specific" and model.decoders is not None:
            digest = hashlib.sha256(fingerprint.encode())
            for tensor in model.decoders.state_dict().values():
                digest.update(tensor.float().cpu().contiguous().numpy().data)
            fingerprint = digest.hexdigest()
        known = _known[model] = state, fingerprint
    return known[1]


def require_weights(model: MultiViewDisentangler, header: Mapping[str, Any], name: object) -> None:
    if fingerprint_of(model, header["code"]) != header["fingerprint"]:
        raise ValueError(
            f"{name} was made with other weights than this model has now, so their codes cannot "
            "be compared. Use the model that made it, or index the items again into a new gallery."
        )


def place_model(
    model: MultiViewDisentangler, header: Mapping[str, Any], path: Path
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The header of a gallery at `path`, with where its model is; and the files to hold inside."""
    header = {key: header[key] for key in ("fingerprint", "code")}
    if model.source is not None:
        with suppress(OSError, ValueError):  # the source is gone, or the model has changed since
            is_folder = isinstance(model.source, Path)
            revision = None if is_folder else model.revision
            saved = MultiViewDisentangler.from_pretrained(model.source, revision=revision)
            require_weights(saved, header, path)
            if is_folder:
                return header | {"folders": [relative_path(model.source, path.parent)]}, {}
            return header | {"name": model.source, "revision": revision}, {}
    require_weights(model, header, "The gallery")
    config, state = model.config, model.saved_state()
    if header["code"] == "consistent":
        config = replace(config, vae=None)
        state = {name: x for name, x in state.items() if not name.startswith("decoders.")}
    files = checkpoint_files(config, state, None)
    if not config.kernels:
        return header, files
    # Training rows can be rebuilt from a kernel's landmarks, and a gallery gets passed around.
    folder = path.with_name(f"{path.name}.model-{header['fingerprint'][:8]}")
    write_checkpoint(folder, files, overwrite=True)
    logger.warning(f"The model was not saved, so it is now in {folder}. It holds training data.")
    return header | {"folders": [folder.name]}, {}


def find_model(
    header: Mapping[str, Any], files: Mapping[str, bytes], path: Path, device: DeviceLike
) -> MultiViewDisentangler:
    load = MultiViewDisentangler.from_pretrained
    if "name" in header:
        return load(header["name"], device=device, revision=header["revision"])
    if files:
        with tempfile.TemporaryDirectory() as folder:
            for name in files.keys() & {CONFIG, WEIGHTS}:
                Path(folder, name).write_bytes(files[name])
            model = load(Path(folder), device=device)
        model.source = None
        return model
    folders = [path.parent / folder for folder in header["folders"]]
    if found := next((folder for folder in folders if (folder / CONFIG).is_file()), None):
        return load(found, device=device)
    raise FileNotFoundError(
        f"{path} was made with the model in {folders[-1].resolve()}, which is no longer there. "
        "Pass it: Gallery.load(path, model)."
    )
