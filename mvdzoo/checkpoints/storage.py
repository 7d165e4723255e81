"""A checkpoint folder: `config.json`, `model.safetensors` and `README.md`."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

import mvdzoo.views  # noqa: F401 (it makes the kinds of view known)
from mvdzoo.checkpoints.cards import CARD, default_card, for_copy, is_generated, read_card
from mvdzoo.checkpoints.migration import FORMAT_VERSION, migrate_config, migrate_tensors
from mvdzoo.config import ModelConfig
from mvdzoo.fields import structure
from mvdzoo.files import current, was_interrupted, write_together

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_FIX = "Download or save the model again."


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def require_hash(path: Path, expected: str) -> None:
    if sha256_of(path) != expected:
        raise ValueError(f"{path} was altered or is corrupt: its SHA-256 does not match. {_FIX}")


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: ModelConfig
    weights_sha256: str
    version: int
    commit: str | None = None  # if it came from a Hub repo
    card_file: Path | None = None  # if it is not in the folder

    @classmethod
    def open(cls, folder: Path) -> "Checkpoint":
        for name in (CONFIG, WEIGHTS):
            if not current(folder, name).is_file():
                raise FileNotFoundError(f"{folder} is not a model: it has no {name}.")
        try:
            fields = json.loads(current(folder, CONFIG).read_bytes())
            version, sha256 = fields.pop("format_version"), fields.pop("weights_sha256")
            config = structure(ModelConfig, migrate_config(fields, version), "the config")
        except KeyError as error:
            raise ValueError(f"{CONFIG} lacks {error}. Is it an mvdzoo model?") from error
        except (TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"{CONFIG} cannot be used: {error}.") from error
        return cls(folder, config, sha256, version)

    def card(self) -> str | None:
        return read_card(self.card_file or current(self.folder, CARD))

    def load_into(self, load: Callable[[dict[str, Tensor]], None]) -> None:
        path = current(self.folder, WEIGHTS)
        try:
            tensors = migrate_tensors(safetensors.torch.load_file(path), self.version)
            load(tensors)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or corrupt ({error}). {_FIX}") from error
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"{path} does not fit its config. {cause} {_FIX}") from error
        require_hash(path, self.weights_sha256)


def checkpoint_files(
    config: ModelConfig, state: Mapping[str, Tensor], card: str | None
) -> dict[str, bytes]:
    tensors = {name: _smallest_exact(tensor.detach().cpu()) for name, tensor in state.items()}
    weights = safetensors.torch.save(tensors)
    header = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
    }
    return {
        CONFIG: json.dumps(header | asdict(config), indent=2).encode() + b"\n",
        WEIGHTS: weights,
        CARD: (for_copy(card) if card else default_card(config)).encode(),
    }


def require_room(folder: Path, *, overwrite: bool) -> None:
    """Refuse to replace a model unasked, or another program's config.json at all."""
    config = current(folder, CONFIG)
    if config.is_file() and (text := config.read_bytes()) and b'"weights_sha256"' not in text:
        raise FileExistsError(f"{config} is not an mvdzoo model's. Choose another folder.")
    if not overwrite and (config.exists() or current(folder, WEIGHTS).exists()):
        raise FileExistsError(
            f"{folder} already holds a model. Choose another folder, or pass overwrite=True."
        )


def write_checkpoint(folder: Path, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    """Replace all files or none. A card that someone has written is kept."""
    config = current(folder, CONFIG)
    resumes = was_interrupted(folder) and config.is_file() and config.read_bytes() == files[CONFIG]
    require_room(folder, overwrite=overwrite or resumes)
    if (card := read_card(current(folder, CARD))) is not None and not is_generated(card):
        files = {name: content for name, content in files.items() if name != CARD}
    write_together(folder, files)


def _smallest_exact(tensor: Tensor) -> Tensor:
    """Half precision only where it loses nothing, so a saved model reloads to the same outputs."""
    if tensor.is_floating_point() and torch.equal(tensor.half().to(tensor.dtype), tensor):
        tensor = tensor.half()
    return tensor.contiguous()
