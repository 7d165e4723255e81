"""What all stages of a run share: seeds, saved progress, the time budget, other processes."""

import json
import logging
import pickle
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from mvdzoo.devices import PATIENCE
from mvdzoo.files import SCRATCH_PREFIX, atomic_path, write_atomically

logger = logging.getLogger("mvdzoo")
T = TypeVar("T")
STATE_FOLDER, _DISCARDED_FOLDER = ".training", ".training-discarded"
_SETTINGS = "settings.json"


def make_room_for_progress(out: Path) -> None:
    shutil.rmtree(out / _DISCARDED_FOLDER, ignore_errors=True)  # left by a kill
    folder = out / STATE_FOLDER
    ours = ("*.pt", "*.saved", _SETTINGS)
    if not all(any(map(path.match, ours)) for path in folder.glob("[!.]*")):
        raise FileExistsError(f"{folder} is not a run's progress. Choose another folder.")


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
        self.identity = {"seed": seed, "processes": self.world_size}
        self.history: dict[str, list[float]] = {}
        self._reached: set[str] = set()  # the saved results that this run has come to so far
        self._waiting_room: Any = None
        self._alone = False
        if self.world_size > 1:  # also where the caller made the processes, with its own timeout
            self._waiting_room = distributed.new_group(backend="gloo", timeout=PATIENCE)

    def claim(self, settings: dict[str, Any]) -> None:
        """Start in the output folder, or resume there if the settings are the same."""
        if self.folder is None:
            return
        earlier = self.from_leader(partial(self._earlier_settings, self.folder))
        if earlier is None and self.leads:
            write_atomically(self.folder / _SETTINGS, json.dumps(settings))
        elif earlier is not None and earlier != settings:
            changed = [name for name in settings if earlier.get(name) != settings[name]]
            raise ValueError(
                f"{self.folder.parent} holds an unfinished run with other settings: "
                f"{', '.join(changed)} changed. Use the same settings to resume it, "
                f"choose another folder, or delete {self.folder}."
            )

    def _earlier_settings(self, folder: Path) -> Any:
        for scratch in folder.glob(SCRATCH_PREFIX + "*"):
            scratch.unlink()
        if (folder / _SETTINGS).exists():
            try:
                return json.loads((folder / _SETTINGS).read_bytes())
            except ValueError:
                self._drop_damaged(folder / _SETTINGS)
        elif any(folder.glob("*.pt")):
            raise FileExistsError(f"{folder} is not a run's progress. Choose another folder.")
        return None

    def _drop_damaged(self, path: Path) -> None:
        """What was saved after it goes too, because it may not fit what is trained anew."""
        logger.warning(f"{path} is damaged, so the training is repeated from there.")
        for later in path.parent.glob("*.pt"):
            if later.stem not in self._reached and later != path:
                later.unlink()

    def discard_progress(self) -> None:
        """In one step: a part of the progress could be resumed into a wrong model."""
        if self.folder and self.leads:
            discarded = self.folder.rename(self.folder.with_name(_DISCARDED_FOLDER))
            shutil.rmtree(discarded, ignore_errors=True)

    def own_random_numbers(self) -> AbstractContextManager[None]:
        """Leave the caller's random numbers as they were."""
        devices = [] if self.device.type == "cpu" else [self.device]
        forked: AbstractContextManager[None]
        forked = torch.random.fork_rng(devices, device_type=self.device.type)
        return forked

    def reseed(self, *place: object) -> None:
        """Random numbers depend only on the place in the run, so that resuming changes nothing."""
        seed = zlib.crc32(repr((self.seed, *place)).encode())
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def load(self, name: str) -> Any:
        self._reached.add(name)
        if self.folder is None or not (path := self.folder / f"{name}.pt").exists():
            return None
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._drop_damaged(path)
            return None

    def save(self, name: str, value: Any) -> None:
        if self.folder and self.leads:
            with atomic_path(self.folder / f"{name}.pt") as scratch:
                torch.save(value, scratch)

    def from_leader(self, compute: Callable[[], T]) -> T:
        """Compute in the first process, and hand the result to all. Tensors keep their device."""
        if self._alone:  # called within `compute`, where no other process listens
            return compute()
        self._alone = True
        try:
            box: list[Any] = [compute() if self.leads else None]
        finally:
            self._alone = False
        if self.world_size > 1:
            distributed.broadcast_object_list(box, src=0, group=self._waiting_room)
        value: T = box[0]
        return value

    def shares(self, compute: Callable[[torch.Tensor], T], rows: torch.Tensor) -> list[T]:
        """Each process computes on its share of the rows, and gets every share's result."""
        results = [compute(rows.tensor_split(self.world_size)[self.rank])] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(results, results[0], group=self._waiting_room)
        return results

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
