"""A checkpoint folder: `config.json`, `model.safetensors` and `README.md`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

import mvdzoo.views  # noqa: F401 (it makes the kinds of view known)
from mvdzoo.checkpoints.cards import is_default_card
from mvdzoo.checkpoints.migration import FORMAT_VERSION, migrate_config, migrate_tensors
from mvdzoo.config import ModelConfig
from mvdzoo.fields import structure
from mvdzoo.files import atomic_path, write_atomically

CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
_FIX = "Download or save the model again."


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_hash(path: Path, expected: str) -> None:
    if sha256_of(path) != expected:
        raise ValueError(f"{path} was altered or is corrupt: its SHA-256 does not match. {_FIX}")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: ModelConfig
    weights_sha256: str
    version: int

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        for name in (CONFIG, WEIGHTS):
            if not (folder / name).is_file():
                raise FileNotFoundError(f"{folder} is not a model: it has no {name}.")
        try:
            fields = json.loads((folder / CONFIG).read_bytes())
            version, sha256 = fields.pop("format_version"), fields.pop("weights_sha256")
            config = structure(ModelConfig, migrate_config(fields, version), "the config")
        except KeyError as error:
            raise ValueError(f"{CONFIG} lacks {error}. Is it an mvdzoo model?") from error
        except (TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"{CONFIG} cannot be used: {error}.") from error
        return cls(folder, config, sha256, version)

    def card(self) -> str | None:
        return _read_card(self.folder)

    def load_into(self, module: nn.Module) -> None:
        """Fill every tensor of `module`, or fail."""
        path = self.folder / WEIGHTS
        try:
            tensors = migrate_tensors(safetensors.torch.load_file(path), self.version)
            module.load_state_dict(tensors, strict=True)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or corrupt ({error}). {_FIX}") from error
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"{path} does not fit its config. {cause} {_FIX}") from error
        require_hash(path, self.weights_sha256)


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / WEIGHTS).exists() or (folder / CONFIG).exists():
        raise FileExistsError(
            f"{folder} already holds a model. Choose another folder, or pass overwrite=True."
        )


def write_checkpoint(
    folder: Path, config: ModelConfig, state: Mapping[str, Tensor], card: str
) -> None:
    """Write all files before replacing any. A card that someone has written is kept."""
    tensors = {name: _smallest_exact(tensor.detach().cpu()) for name, tensor in state.items()}
    with atomic_path(folder / CONFIG) as config_path, atomic_path(folder / WEIGHTS) as weights:
        weights.write_bytes(safetensors.torch.save(tensors))
        header = {"format_version": FORMAT_VERSION, "weights_sha256": sha256_of(weights)}
        config_path.write_bytes(json.dumps(header | asdict(config), indent=2).encode() + b"\n")
    if (old := _read_card(folder)) is None or is_default_card(old):
        write_atomically(folder / CARD, card)


def _read_card(folder: Path) -> str | None:
    path = folder / CARD
    return path.read_text("utf-8", errors="replace") if path.is_file() else None


def _smallest_exact(tensor: Tensor) -> Tensor:
    """Half precision only where it loses nothing, so a saved model reloads to the same outputs."""
    if tensor.is_floating_point() and torch.equal(tensor.half().to(tensor.dtype), tensor):
        tensor = tensor.half()
    return tensor.contiguous()
