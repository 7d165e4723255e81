"""Writing files so that a stop at any moment leaves the old content or the new."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".writing-"
# Files that change together are drafted in one folder, and renaming it to the other commits them.
_DRAFT, _COMMITTED = ".mvdzoo-draft", ".mvdzoo-next"


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """Yield a scratch file whose content becomes `target`'s only if the block finishes.

    A link is followed, a file keeps its mode, and a pipe or device is written into.
    """
    target = Path(target)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    if _is_stream(target):
        with tempfile.TemporaryDirectory() as folder:
            yield (scratch := Path(folder, target.name))
            with scratch.open("rb") as content, target.open("ab") as stream:
                shutil.copyfileobj(content, stream)
        return
    real = _writable(target)
    real.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target: on Windows, a file from a temporary folder would keep its private ACL.
    scratch = real.with_name(SCRATCH_PREFIX + secrets.token_hex(8) + target.suffix)
    try:
        _create_for(real, scratch)
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # some writers put a private temporary file in its place
        _ready_to_replace(real, scratch)
        scratch.replace(real)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(target: PathLike, content: str | bytes) -> None:
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace all of these files or none, as seen through `current`."""
    targets = {name: _writable(folder / name) for name in files}
    _move_into_place(folder)
    shutil.rmtree(draft := folder / _DRAFT, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        for name, content in files.items():
            _create_for(targets[name], draft / name)
            (draft / name).write_bytes(content)
            _ready_to_replace(targets[name], draft / name)
        draft.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _move_into_place(folder)


def current(folder: Path, name: str) -> Path:
    """Where a file is, also if `write_together` was stopped before it had moved them all."""
    waiting = folder / _COMMITTED / name
    return waiting if waiting.exists() else folder / name


def was_interrupted(folder: Path) -> bool:
    return (folder / _COMMITTED).exists()


def _move_into_place(folder: Path) -> None:
    if was_interrupted(folder):
        for file in sorted((folder / _COMMITTED).iterdir()):
            shutil.move(file, os.path.realpath(folder / file.name))
        (folder / _COMMITTED).rmdir()


def _is_stream(path: Path) -> bool:
    # /dev/stdout may lead to a regular file, which the shell holds open.
    descriptor = re.match(r"/dev/(stdout$|stderr$|fd/)", os.path.abspath(path))
    return bool(descriptor) or (path.exists() and not path.is_file())


def _writable(target: Path) -> Path:
    real = Path(os.path.realpath(target))
    if real.is_dir():
        raise IsADirectoryError(f"{target} is a folder, so it cannot be written.")
    if real.exists() and not os.access(real, os.W_OK):
        raise PermissionError(f"{target} is write-protected.")
    return real


def _create_for(target: Path, scratch: Path) -> None:
    scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)


def _ready_to_replace(target: Path, scratch: Path) -> None:
    if not target.exists():
        return
    with scratch.open("ab") as file:
        os.fsync(file.fileno())  # or a power cut could lose both the old content and the new
    old = target.stat()
    for owner in (old.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):  # only root may give a file away, but its group can be kept
            os.chown(scratch, owner, old.st_gid)
    shutil.copymode(target, scratch)
