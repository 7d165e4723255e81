"""Weights that come from the Hub. A checkpoint holds only those of them that were changed."""

import json
import math
import mmap
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

# Besides attributes such as `dtype`, these neither change a tensor nor return a view of it.
_HARMLESS = {"to", "cpu", "float", "requires_grad_", "is_floating_point", "numel", "size", "dim"}
_HARMLESS |= {"__get__", "_has_compatible_shallow_copy_type"}  # `Module.to` asks the second


def pinned_file(repo: str, name: str, revision: str | None, sha256: str | None) -> Path:
    """The cached file. It is hashed once, and again when its size or date has changed."""
    from huggingface_hub import constants  # the rest of the client is slow to import

    home = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
    path = home / "snapshots" / str(revision) / name
    receipt = Path(constants.HF_ASSETS_CACHE, "mvdzoo", f"{home.name}.checked")
    with suppress(OSError):
        if _signature(path, sha256) in receipt.read_text().splitlines():
            return path
    from mvdzoo.checkpoints.hub import download_file

    try:
        path = download_file(repo, name, revision, sha256)
    except OSError as error:
        raise type(error)(
            "This model's backbone is not in the Hugging Face cache, and could not be downloaded. "
            f"Load the model once with a connection, or copy that cache (HF_HOME) here. {error}"
        ) from error
    with suppress(OSError):  # in a read-only cache, the file is hashed at every load
        receipt.parent.mkdir(parents=True, exist_ok=True)
        with receipt.open("a") as lines:
            print(_signature(path, sha256), file=lines)
    return path


def _signature(path: Path, sha256: str | None) -> str:
    status = path.stat()
    return f"{path.parent.name} {sha256} {status.st_size} {status.st_mtime_ns}"


class Unread(nn.Parameter):
    """A tensor of a mapped file that no operation has seen, so it is as the file has it.

    It takes no memory. The first operation that sees it makes it an ordinary parameter. Version
    counters could not tell as much, because an edit through `.data` or NumPy goes uncounted.
    """

    origin: tuple[str, int]  # the file, and the byte at which it starts

    @classmethod
    def all_in(cls, path: Path, prefix: str = "") -> dict[str, "Unread"]:
        """A float32 safetensors file's tensors, by what follows `prefix` in their names.

        The safetensors library would page in a sixth of the file to do this.
        """
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start, content = file.tell(), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        tensors = {}
        for name, entry in header.items():
            if name.startswith(prefix) and "shape" in entry:
                offset, count = start + entry["data_offsets"][0], math.prod(entry["shape"])
                values = torch.frombuffer(content, dtype=torch.float32, count=count, offset=offset)
                tensor = tensors[name.removeprefix(prefix)] = cls(
                    values.view(entry["shape"]), False
                )
                tensor.origin = str(path), offset
        return tensors

    def read(self) -> Tensor:
        """A copy of its values, which leaves it unread."""
        values = np.fromfile(self.origin[0], np.float32, self.numel(), offset=self.origin[1])
        return torch.from_numpy(values).view(self.shape)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
            if torch.compiler.is_compiling() or _is_harmless(function, args, result):
                return result
        for tensor in tree_leaves((args, kwargs)):
            if isinstance(tensor, cls):
                cast(Any, tensor).__class__ = nn.Parameter
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Parameter:
        return nn.Parameter(self.read(), self.requires_grad)


def _is_harmless(function: Callable[..., Any], args: Any, result: Any) -> bool:
    name = getattr(function, "__name__", "")
    if name == "__set__":
        return args[0] is args[1]  # `Module.to` sets `data`, also where nothing moves
    if isinstance(result, Tensor):  # what can be trained may change unseen, in compiled code
        return name in _HARMLESS and result is args[0] and not result.requires_grad
    return name in _HARMLESS


def values_of(tensor: Tensor) -> Tensor:
    return tensor.read() if isinstance(tensor, Unread) else tensor


class HubLayers(nn.Module):
    """Layers whose `network` starts with the Hub's weights."""

    network: Any

    def pretrained(self) -> Mapping[str, Tensor]:
        """The state of `network` as the Hub has it."""
        raise NotImplementedError

    def unchanged(self) -> set[str]:
        """The tensors that are still the Hub's, in whatever type they are now."""
        theirs, same = self.pretrained(), set()
        for name, ours in self.network.state_dict(keep_vars=True).items():
            if (original := theirs.get(name)) is None:
                continue
            if isinstance(ours, Unread) and isinstance(original, Unread):
                is_same = ours.origin == original.origin
            else:
                is_same = torch.equal(ours, values_of(original).to(ours.device, ours.dtype))
            if is_same:
                same.add(f"network.{name}")
        return same


def saved_state(module: nn.Module) -> dict[str, Tensor]:
    """Every tensor but those that the Hub has."""
    known = {
        f"{home}.{name}".lstrip(".")
        for home, layers in module.named_modules()
        if isinstance(layers, HubLayers)
        for name in layers.unchanged()
    }
    state = module.state_dict(keep_vars=True)
    return {name: tensor.detach() for name, tensor in state.items() if name not in known}


def load_saved(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """The inverse of `saved_state`. A missing or extra tensor is a `RuntimeError`."""
    homes = (home for home, layers in module.named_modules() if isinstance(layers, HubLayers))
    from_hub = tuple(f"{home}.network.".lstrip(".") for home in homes)
    missing, extra = module.load_state_dict(tensors, strict=False)
    if (missing := [name for name in missing if not name.startswith(from_hub)]) or extra:
        raise RuntimeError(f"Missing tensors: {missing[:4]}. Unexpected tensors: {extra[:4]}.")
