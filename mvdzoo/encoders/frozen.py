"""Weights that come from the Hub. A checkpoint holds only those of them that were changed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import safe_open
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

    origin: tuple[str, str]  # the file, and its name there

    @classmethod
    def all_in(cls, path: Path, prefix: str = "") -> dict[str, Tensor]:
        """The tensors whose names start with `prefix`, by the rest of their names."""
        tensors: dict[str, Tensor] = {}
        with safe_open(path, "pt") as file:
            for name in filter(lambda name: name.startswith(prefix), file.keys()):
                tensors[name.removeprefix(prefix)] = tensor = cls(file.get_tensor(name), False)
                tensor.origin = str(path), name
        return tensors

    def peek(self) -> Tensor:
        """Its values in a mapping of their own, whose memory is given back with them."""
        with safe_open(self.origin[0], "pt") as file:
            return cast(Tensor, file.get_tensor(self.origin[1]))

    @classmethod
    def __torch_function__(  # type: ignore[override]
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
        harmless = name in _HARMLESS and (result is args[0] or not isinstance(result, Tensor))
        if not harmless and not (name == "__set__" and args[0] is args[1]):
            for tensor in tree_leaves((args, kwargs)):
                if isinstance(tensor, cls):
                    cast(Any, tensor).__class__ = nn.Parameter
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> "Unread":
        copy = Unread(self.peek(), self.requires_grad)
        copy.origin = self.origin
        return copy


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
                is_same = torch.equal(ours, original.to(ours.device, ours.dtype))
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
