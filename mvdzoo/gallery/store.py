"""Items and their codes in SQLite, which gives the transactions and the locking."""

import hashlib
import json
import os
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from mvdzoo.gallery.items import Item, StoredView, stem_of

Where = Mapping[str, Collection[str]]  # for some columns, the values to look for
GALLERY_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"mvdz", "big")
_PATIENCE = 600  # seconds. The longest lock is that of replacing a whole large gallery
_VALUES_AT_ONCE = 900  # SQLite before 3.32 binds at most 999
_SETTINGS = (
    "page_size = 8192",  # codes of the zoo's widths fill over 90% of such a page
    "auto_vacuum = FULL",  # the file shrinks when items go
    "secure_delete = ON",  # and keeps no trace of them
)
# Users' text is held as BLOB, because file names need not be valid Unicode.
_TABLES = {
    "header": "(name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "model": "(name TEXT, content BLOB)",
    "items": "(item INTEGER PRIMARY KEY, id BLOB UNIQUE, source BLOB, key BLOB, columns TEXT)",
    "views": """(row INTEGER PRIMARY KEY AUTOINCREMENT, item INTEGER, name BLOB, kind TEXT,
        path BLOB, stem BLOB, stamp TEXT, digest BLOB)""",
    "codes": "(row INTEGER PRIMARY KEY, code BLOB)",
    "columns": "(name BLOB PRIMARY KEY) WITHOUT ROWID",
    "tags": "(tag INTEGER, item INTEGER, PRIMARY KEY (tag, item)) WITHOUT ROWID",
    "graphs": "(token TEXT PRIMARY KEY, kind TEXT, last_row INTEGER, size INTEGER, graph BLOB)",
}
_INDEXED = {"items": ["source"], "views": ["item", "kind", "stem", "digest"], "tags": ["item"]}
_JOINED = "views JOIN items USING (item)"
_MODEL_PIECE = 1 << 28  # a BLOB holds at most 10⁹ bytes


class Filter(NamedTuple):
    """Which codes a search may return."""

    where: Mapping[str, Collection[str]] = {}
    without: Collection[str] = ()  # ids


def is_database(path: Path) -> bool:
    """Whether it is a gallery of version 2 or later.

    SQLite does the reading: on POSIX, closing any other handle would drop this process's locks.
    """
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE)) as database:
            return bool(database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot open {path}: {error}.") from error
    except sqlite3.DatabaseError:
        return False


class Store:
    """One database, in a file or in memory. Use it in a transaction, one thread at a time.

    Paths are absolute outside, and relative to the file inside.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._process: int | None = None
        self._database: sqlite3.Connection | None = None
        self._base = str(path.parent) if path else ""
        self._relative = cache(lambda folder: relative_path(folder, self._base))
        self._absolute = cache(lambda folder: os.path.normpath(os.path.join(self._base, folder)))

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        if self._database is not None and self._process == os.getpid():
            self._database.close()
        self._database = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """The rollback journal is kept, as WAL needs more files and fails on network disks."""
        try:
            database = self._connected()
            if database.in_transaction:
                yield
                return
            with database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot use the gallery {self.path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path} is corrupt ({error}). Index the items again.") from error

    def has_open(self, path: Path) -> bool:
        return os.path.samestat(self._opened, path.stat())

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._connected().execute(statement, values)

    def one(self, statement: str, *values: Any) -> Any:
        return next(iter(self.run(statement, *values).fetchall()), [None])[0]

    def reset(self, header: Mapping[str, Any], model: Mapping[str, bytes]) -> None:
        """Make it an empty gallery."""
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {GALLERY_VERSION}")
        for table, columns in _TABLES.items():
            self.run(f"DROP TABLE IF EXISTS {table}")
            self.run(f"CREATE TABLE {table} {columns}")
            for column in _INDEXED.get(table, ()):
                self.run(f"CREATE INDEX {table}_{column} ON {table} ({column})")
        self["gallery"], self["epoch"] = json.dumps(header), secrets.token_hex(8)
        for name, content in model.items():
            for start in range(0, len(content), _MODEL_PIECE):
                piece = content[start : start + _MODEL_PIECE]
                self.run("INSERT INTO model VALUES (?, ?)", name, piece)

    def __getitem__(self, name: str) -> Any:
        return self.one("SELECT value FROM header WHERE name = ?", name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO header VALUES (?, ?)", name, value)

    def header(self) -> dict[str, Any]:
        if (version := self.one("PRAGMA user_version")) != GALLERY_VERSION:
            raise ValueError(f"{self.path} has gallery version {version}. Upgrade mvdzoo.")
        return dict(json.loads(self["gallery"]))

    def model_files(self) -> dict[str, bytes]:
        pieces = groupby(self.run("SELECT * FROM model ORDER BY rowid"), itemgetter(0))
        return {name: b"".join(content for _, content in rows) for name, rows in pieces}

    def count(self) -> int:
        return int(self.one("SELECT count(*) FROM items"))

    def ids(self) -> list[str]:
        return [_text(name) for (name,) in self.run("SELECT id FROM items ORDER BY item")]

    def held(self, ids: Iterable[str]) -> list[str]:
        return [_text(name) for (name,) in self._each("SELECT id FROM items", "id", _blobs(ids))]

    def sources(self) -> list[str]:
        found = self.run("SELECT DISTINCT source FROM items WHERE source NOT NULL")
        return [self._outside(source) for (source,) in found]

    def ids_from(self, sources: Iterable[str]) -> list[str]:
        found = self._each("SELECT id FROM items", "source", map(self._inside, sources))
        return [_text(name) for (name,) in found]

    def ids_with(self, digest: bytes, most: int) -> list[str]:
        found = self.run(f"SELECT id FROM {_JOINED} WHERE digest = ? LIMIT ?", digest, most)
        return [_text(name) for (name,) in found]

    def files_named(self, stems: Iterable[str]) -> list[tuple[str, str]]:
        """The id and the path of each."""
        found = self._each(f"SELECT id, path FROM {_JOINED}", "stem", _blobs(stems))
        return [(_text(name), self._outside(path)) for name, path in found]

    def columns(self) -> list[str]:
        return [_text(name) for (name,) in self.run("SELECT name FROM columns")]

    def get(self, ids: Iterable[str], *, codes: bool = False) -> dict[str, Item]:
        """Those that it holds."""
        select = "SELECT id, source, key, columns, name, kind, path, stamp, digest, "
        select += f"code FROM {_JOINED} JOIN codes USING (row)" if codes else f"x'' FROM {_JOINED}"
        items = {}
        rows = self._each(select, "id", _blobs(ids), "ORDER BY row")
        for (name, source, key, columns), views in groupby(rows, itemgetter(0, 1, 2, 3)):
            stored = tuple(
                StoredView(_text(view), kind, path and self._outside(path), stamp, digest, code)
                for *_, view, kind, path, stamp, digest, code in views
            )
            source, key = source and self._outside(source), None if key is None else _text(key)
            items[_text(name)] = Item(_text(name), stored, source, key, json.loads(columns))
        return items

    def insert(self, item: Item) -> None:
        source, key = self._inside(item.source), None if item.key is None else _blob(item.key)
        values = _blob(item.id), source, key, json.dumps(item.columns)
        number = self.run("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", *values).lastrowid
        for view in item.views:
            file = self._inside(view.path), view.path and _blob(stem_of(view.path))
            fields = number, _blob(view.name), view.kind, *file, view.stamp, view.digest
            row = self.run("INSERT INTO views VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *fields)
            self.run("INSERT INTO codes VALUES (?, ?)", row.lastrowid, view.code)
        for name, value in item.columns.items():
            self.run("INSERT OR IGNORE INTO columns VALUES (?)", _blob(name.casefold()))
            if value is not None:
                self.run("INSERT OR IGNORE INTO tags VALUES (?, ?)", _tag(name, value), number)

    def delete(self, ids: Iterable[str]) -> None:
        """Those that it holds. A new epoch tells readers that the codes they keep are stale."""
        if numbers := list(self._each("SELECT item FROM items", "id", _blobs(ids))):
            each = self._connected().executemany
            each("DELETE FROM codes WHERE row IN (SELECT row FROM views WHERE item = ?)", numbers)
            for table in ("views", "tags", "items"):
                each(f"DELETE FROM {table} WHERE item = ?", numbers)
            self["epoch"] = secrets.token_hex(8)

    def kinds(self) -> list[str]:
        """By a step in the index for each, where DISTINCT would read all of it."""
        kinds = [""]
        while kind := self.one("SELECT min(kind) FROM views WHERE kind > ?", kinds[-1]):
            kinds.append(kind)
        return kinds[1:]

    def rows(self, kind: str, where: Where, after: int = 0, most: int = -1) -> list[int]:
        """Of the codes of this kind whose items have these cells."""
        start = "views WHERE"
        if where and not after:  # SQLite would else go through all codes of the kind for each tag
            joined = "tags AS first CROSS JOIN views INDEXED BY views_item USING (item)"
            start = f"{joined} WHERE first.tag IN ({_tags(where)[0]}) AND"
        select = f"SELECT row FROM {start} kind = ? AND row > ? {_tagged(where)} LIMIT ?"
        return sorted(row for (row,) in self.run(select, kind, after, most))

    def codes(self, rows: Iterable[int], allowed: Filter) -> list[tuple[int, str, bytes]]:
        """The row, id and code of those that still exist and are allowed."""
        found = self.run(
            f"SELECT row, id, code FROM {_JOINED} CROSS JOIN codes USING (row) "
            f"WHERE row IN ({','.join(map(str, rows))}) {_tagged(allowed.where)} ORDER BY row"
        )
        named = ((row, _text(name), code) for row, name, code in found)
        return [entry for entry in named if entry[1] not in allowed.without]

    def _connected(self) -> sqlite3.Connection:
        # A connection to a file must not be used across a fork, as a server's workers would.
        if self._database is None or (self.path and self._process != os.getpid()):
            self._process = os.getpid()
            self._database = sqlite3.connect(
                self.path or ":memory:", _PATIENCE, isolation_level=None, check_same_thread=False
            )
            self._opened = os.stat(self.path or os.devnull)
            is_new = not self.one("PRAGMA page_count")  # setting auto_vacuum writes to the file
            for setting in _SETTINGS if is_new else _SETTINGS[2:]:
                self._database.execute(f"PRAGMA {setting}")
        return self._database

    def _each(
        self, select: str, column: str, values: Iterable[Any], end: str = ""
    ) -> Iterator[Any]:
        distinct = list(dict.fromkeys(values))
        for start in range(0, len(distinct), _VALUES_AT_ONCE):
            some = distinct[start : start + _VALUES_AT_ONCE]
            marks = ",".join("?" * len(some))
            yield from self.run(f"{select} WHERE {column} IN ({marks}) {end}", *some).fetchall()

    def _inside(self, path: str | None) -> bytes | None:
        if path is None or not self.path:
            return None if path is None else _blob(path)
        folder, name = os.path.split(path)
        return _blob(f"{self._relative(folder)}/{name}")

    def _outside(self, path: bytes) -> str:
        if not self.path:
            return _text(path)
        folder, _, name = _text(path).rpartition("/")
        return os.path.join(self._absolute(folder), name)


def relative_path(path: str | Path, base: str | Path) -> str:
    """With forward slashes. Windows has no relative path between drives, so there it stays."""
    same_drive = os.path.splitdrive(path)[0].lower() == os.path.splitdrive(base)[0].lower()
    return Path(os.path.relpath(path, base) if same_drive else path).as_posix()


def _blob(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _blobs(texts: Iterable[str]) -> Iterator[bytes]:
    return map(_blob, texts)


def _text(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


def _tag(column: str, value: str) -> int:
    """A cell as 64 bits, so that long text is not held again in an index."""
    digest = hashlib.sha256(json.dumps([column.casefold(), value]).encode()).digest()
    return int.from_bytes(digest[:8], "big", signed=True)


def _tags(where: Where) -> list[str]:
    return [",".join(str(_tag(name, value)) for value in values) for name, values in where.items()]


def _tagged(where: Where) -> str:
    exists = "AND EXISTS (SELECT 1 FROM tags WHERE tags.tag IN ({}) AND tags.item = views.item)"
    return " ".join(map(exists.format, _tags(where)))
