"""The zoo: names, descriptions and pinned hashes."""

import json
from pathlib import Path
from typing import TypedDict

from typing_extensions import NotRequired

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"
REGISTRY_FILE = WEIGHTS_FOLDER / "registry.json"


class Entry(TypedDict):
    description: str
    download: NotRequired[str]  # the size of its backbones
    sha256: dict[str, str]  # by file name


def registry() -> dict[str, Entry]:
    entries: dict[str, Entry] = json.loads(REGISTRY_FILE.read_bytes())
    return entries


def list_models() -> list[str]:
    """The zoo names that `from_pretrained` accepts."""
    return list(registry())
