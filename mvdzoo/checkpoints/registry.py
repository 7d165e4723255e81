"""The zoo: names, descriptions and pinned hashes."""

import json
from pathlib import Path
from typing import TypedDict

WEIGHTS_FOLDER = Path(__file__).parent.parent / "weights"
REGISTRY_FILE = WEIGHTS_FOLDER / "registry.json"


class Entry(TypedDict):
    description: str
    sha256: dict[str, str]  # by file name


def registry() -> dict[str, Entry]:
    entries: dict[str, Entry] = json.loads(REGISTRY_FILE.read_bytes())
    return entries


def list_models() -> list[str]:
    """The zoo names that `from_pretrained` accepts."""
    return list(registry())
