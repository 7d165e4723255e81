"""File names as the page shows them: relative to the data, saying nothing of the disk around it."""

import os
import re
from pathlib import Path, PurePath
from typing import Any

from mvdzoo.files import PathLike


class Locations:
    """`source` is the folder or file that the data was read from, if that is known."""

    def __init__(self, entries: list[Any], source: PathLike | None) -> None:
        paths = [os.path.abspath(e) if isinstance(e, str | os.PathLike) else None for e in entries]
        self.source = None if source is None else Path(os.path.abspath(os.path.expanduser(source)))
        self.root = self._root({os.path.dirname(path) for path in paths if path})
        self._prefix = os.path.join(self.root, "") if self.root else None
        self.files = [path and self._relative(path) for path in paths] if any(paths) else None

    @property
    def title(self) -> str:
        named = self.source or self.root
        return (named and named.name) or "Your data"

    def folder_seen_from(self, page: PathLike) -> str | None:
        """The way to the data, if it is near enough to the page that the way is no secret."""
        folder = Path(os.path.abspath(page)).parent
        if self.root and (self.root.is_relative_to(folder) or self.root.parent in folder.parents):
            return PurePath(os.path.relpath(self.root, folder)).as_posix()
        return None

    def shorten(self, note: str) -> str:
        """Without the way to the data, in any absolute path that it holds."""
        nearest = self.root or self.source
        for folder in (nearest, *nearest.parents[:-1]) if nearest else ():
            note = re.sub(r"(?<![\w.])" + re.escape(os.path.join(folder, "")), "", note)
        return note

    def _root(self, folders: set[str]) -> Path | None:
        try:
            common = Path(os.path.commonpath(folders))
        except ValueError:  # no files, or files on several drives
            return None
        given = self.source and (self.source if self.source.is_dir() else self.source.parent)
        return given if given and common.is_relative_to(given) else common

    def _relative(self, path: str) -> str:
        inside = path.removeprefix(self._prefix) if self._prefix else os.path.basename(path)
        return inside.replace(os.sep, "/")
