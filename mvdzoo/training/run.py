"""What all stages of a run share: seeds, saved progress, the time budget, other processes."""

import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from mvdzoo.files import atomic_path, write_atomically

T = TypeVar("T")
STATE_FOLDER = ".training"


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Under torchrun, join the other processes. Yields this process's device."""
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ
    if launched and device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    ours = launched and not distributed.is_initialized()
    if ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        if ours:
            distributed.destroy_process_group()


class Run:
    def __init__(
        self,
        out: Path | None,
        seed: int,
        device: torch.device,
        minutes: float | None,
        progress: bool,
    ) -> None:
        self.seed, self.device = seed, device
        self.folder = out and out / STATE_FOLDER
        self.deadline = None if minutes is None else time.monotonic() + 60 * minutes
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if joined else 0
        self.world_size = distributed.get_world_size() if joined else 1
        self.leads = self.rank == 0
        self.progress = progress and self.leads
        self.history: dict[str, list[float]] = {}

    def claim(self, settings: dict[str, Any]) -> None:
        """Start in the output folder, or resume there if the settings are the same."""
        if self.folder is None:
            return
        path = self.folder / "settings.json"
        earlier = self.from_leader(lambda: json.loads(path.read_bytes()) if path.exists() else None)
        if earlier is None and self.leads:
            write_atomically(path, json.dumps(settings))
        elif earlier is not None and earlier != settings:
            changed = [name for name in settings if earlier.get(name) != settings[name]]
            raise ValueError(
                f"{self.folder.parent} holds an unfinished run with other settings: "
                f"{', '.join(changed)} changed. Use the same settings to resume it, "
                f"choose another folder, or delete {self.folder}."
            )

    def discard_progress(self) -> None:
        if self.folder and self.leads:
            shutil.rmtree(self.folder, ignore_errors=True)

    def reseed(self, *place: object) -> None:
        """Random numbers depend only on the place in the run, so that resuming changes nothing."""
        seed = zlib.crc32(repr((self.seed, *place)).encode())
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def load(self, name: str) -> Any:
        if self.folder is None or not (path := self.folder / f"{name}.pt").exists():
            return None
        return torch.load(path, map_location="cpu", weights_only=True)

    def save(self, name: str, value: Any) -> None:
        if self.folder and self.leads:
            with atomic_path(self.folder / f"{name}.pt") as scratch:
                torch.save(value, scratch)

    def from_leader(self, compute: Callable[[], T]) -> T:
        """Compute in the first process, and hand the result to all."""
        box: list[Any] = [compute() if self.leads else None]
        if self.world_size > 1:
            distributed.broadcast_object_list(box)
        value: T = box[0]
        return value

    def once(self, name: str, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        """A result that is computed once per run, however often it is resumed."""

        def load_or_compute() -> torch.Tensor:
            value: torch.Tensor | None = self.load(name)
            if value is None:
                self.reseed(name)
                value = compute().cpu()
                self.save(name, value)
            return value

        return self.from_leader(load_or_compute).to(self.device)

    def seconds_for(self, share: float) -> float | None:
        """A share of the time that is left."""
        return self.deadline and max(1e-3, share * (self.deadline - time.monotonic()))
