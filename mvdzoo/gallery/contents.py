"""A gallery's items: those in its file, under the changes that are not saved yet."""

import itertools
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from mvdzoo.data.dataset import examples
from mvdzoo.files import atomic_path
from mvdzoo.gallery import version_1
from mvdzoo.gallery.graphs import Graphs
from mvdzoo.gallery.items import Item, unpack
from mvdzoo.gallery.nearest import Hit, Searcher, best_of
from mvdzoo.gallery.store import Filter, Store, Where, is_database

logger = logging.getLogger("mvdzoo")
T = TypeVar("T")
Placed = tuple[dict[str, Any], dict[str, bytes]]  # a header, and the model's files
_SAME_FILE = 0.999  # one picture's codes in bfloat16 and in float32 are more alike than this
_SAME_CODE = 0.999_999  # all that rounding leaves of 1
_ITEMS_AT_ONCE = 1024


class Change(NamedTuple):
    item: Item
    replaces: str | None = None  # the id of the item that it takes the place of


def is_gallery(path: Path) -> bool:
    return is_database(path) or (path.is_file() and version_1.header_of(path) is not None)


def open_store(path: Path) -> Store:
    if not path.is_file():
        raise FileNotFoundError(f"There is no gallery {path}.")
    if not is_database(path):
        return version_1.read(path)
    store = Store(path)
    with store.transaction():
        if path.stat().st_size < store.one("PRAGMA page_count") * store.one("PRAGMA page_size"):
            raise ValueError(f"{path} is cut short. Index the items again.")
    return store


def require_room(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and path.stat().st_size and not is_gallery(path):
        raise FileExistsError(f"{path} is not a gallery, so it is not replaced. Choose another.")


class Contents:
    """Call its methods under `held`, which is also what lets threads share it."""

    def __init__(self, store: Store | None = None, path: Path | None = None) -> None:
        self._lock = threading.RLock()
        self._searchers: dict[tuple[Store, str], Searcher] = {}
        self._bind(store or _empty(), path)

    def _bind(self, store: Store, path: Path | None) -> None:
        self.path, self.saved, self.draft = path, store, _empty()
        self._searchers = {key: x for key, x in self._searchers.items() if x.store is store}
        # The ids that the file no longer speaks for, and whether its item was meant to go.
        self._masked: dict[str, bool] = {}
        with store.transaction():
            self.header = store.header()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Nothing changes meanwhile, but by this thread."""
        with self._lock, self.saved.transaction(), self.draft.transaction():
            self._require_same(self.saved)
            yield

    def count(self) -> int:
        return self.saved.count() - len(self.saved.held(self._masked)) + self.draft.count()

    def ids(self) -> list[str]:
        return [name for name in self.saved.ids() if name not in self._masked] + self.draft.ids()

    def get(self, ids: Iterable[str], *, codes: bool = False) -> dict[str, Item]:
        ids = list(ids)
        saved = self.saved.get((name for name in ids if name not in self._masked), codes=codes)
        return saved | self.draft.get((name for name in ids if name in self._masked), codes=codes)

    def each(self, ask: Callable[[Store], list[T]]) -> list[T]:
        """The answers of both stores. Only `get` tells which of the file's items still count."""
        with self.held():
            return ask(self.saved) + ask(self.draft)

    def nearest(
        self, where: Where, exact: bool, queries: Tensor, top: int, kinds: Collection[str] = ()
    ) -> list[list[Hit]]:
        found: list[list[Hit]] = [[] for _ in range(len(queries))]
        for store, without in ((self.saved, self._masked), (self.draft, {})):
            for kind in (kind for kind in store.kinds() if not kinds or kind in kinds):
                searcher = self._searchers.setdefault((store, kind), Searcher(store, kind))
                more = searcher.nearest(queries, top, Filter(where, without), exact)
                found = [best_of(x + y, top) for x, y in zip(found, more, strict=True)]
        return found

    def remove(self, ids: Sequence[str]) -> None:
        self.draft.delete(ids)
        # The file's item under an id that only a new item had here is another writer's.
        for name in ids:
            if not self._masked.setdefault(name, True):
                del self._masked[name]

    def apply(self, changes: Sequence[Change]) -> int:
        """Returns how many of the new items were here already."""
        self.remove([change.replaces for change in changes if change.replaces is not None])
        ids = _Ids(lambda name: self.get([name], codes=True).get(name), self.count)
        twins = 0
        for item, replaces in changes:
            if item.id == replaces:
                self._masked[item.id] = True
            else:
                item, is_twin = ids.settle(item)
                self.remove([item.id] * is_twin)
                self._masked.setdefault(item.id, False)
                twins += is_twin
            self.draft.insert(item)
        ids.tell()
        return twins

    def save(self, path: Path, place: Callable[[], Placed]) -> None:
        """Into its own file, only the changes. Call it outside `held`."""
        with self._lock:
            require_room(path)
            if is_database(path) and (path == self.path or self.saved.has_open(path)):
                self._commit(path)
            else:
                self._write(path, place())

    def build_graphs(self) -> None:
        """On a connection of its own, so that this process's searches go on."""
        store = Store(self.path)
        for kind in self.each(Store.kinds):
            while Graphs(store, kind).build_next():
                pass

    def _commit(self, path: Path) -> None:
        # The file may have been upgraded, moved or put in place since it was opened.
        store = self.saved if path == self.saved.path and self.saved.has_open(path) else Store(path)
        with store.transaction(write=True), self.draft.transaction():
            self._require_same(store)
            store.delete(name for name, is_meant in self._masked.items() if is_meant)
            ids = _Ids(lambda name: store.get([name], codes=True).get(name), store.count)
            for item in _stream(self.draft.get, self.draft.ids()):
                item, is_twin = ids.settle(item)
                store.delete([item.id] * is_twin)
                store.insert(item)
        ids.tell()
        self._bind(store, path)

    def _write(self, path: Path, placed: Placed) -> None:
        # A database is rewritten in one transaction, as others may have it open.
        with nullcontext(path) if is_database(path) else atomic_path(path) as target:
            store = Store(target)
            with self.held(), store.transaction(write=True):
                store.reset(*placed)
                for item in _stream(self.get, self.ids()):
                    store.insert(item)
            store.close()
            if path == self.path and is_database(path):
                raise OSError(f"Another writer has just upgraded {path}. Save again.")
        self._bind(Store(path), path)

    def _require_same(self, store: Store) -> None:
        now = store.header()
        if any(now.get(key) != self.header.get(key) for key in ("fingerprint", "code")):
            raise ValueError(f"{self.path} now holds another model's gallery. Load it again.")


class _Ids:
    """Gives a new item an id under which it replaces nothing but its own earlier copy."""

    def __init__(self, get: Callable[[str], Item | None], count: Callable[[], int]) -> None:
        self._get, self._count = get, count
        self._numbers: Iterator[int] | None = None
        self._renamed: list[str] = []

    def settle(self, item: Item) -> tuple[Item, bool]:
        """With whether it replaces such a copy."""
        for name in itertools.chain([item.id], self._others(item)):
            if (other := self._get(name)) is None or _are_twins(item, other):
                break
        if other is None and name != item.id and item.key is not None:
            self._renamed.append(f"{item.id} is {name}")
        return item._replace(id=name), other is not None

    def tell(self) -> None:
        if self._renamed:
            logger.warning(
                f"Other items have the ids of {len(self._renamed)} new ones, so both are kept: "
                f"{examples(self._renamed)}. To replace items, pass update=True or --update."
            )

    def _others(self, item: Item) -> Iterator[str]:
        if item.key is None or item.key.isdecimal() or item.source is None:
            self._numbers = self._numbers or itertools.count(self._count())
            yield from (str(number) for number in self._numbers)
        else:
            source = os.path.basename(item.source)
            yield f"{source}/{item.key}"
            yield from (f"{source} ({number})/{item.key}" for number in itertools.count(2))


def _are_twins(new: Item, old: Item) -> bool:
    """By their codes where the content is not known, as in a gallery of version 1."""
    if new.key is None:
        return False
    if new.digests and old.digests:
        return new.digests == old.digests
    first, second = unpack([new.views[0].code, old.views[0].code])
    return bool(first @ second > (_SAME_FILE if new.paths else _SAME_CODE))


def _stream(get: Callable[..., Mapping[str, Item]], ids: Sequence[str]) -> Iterator[Item]:
    for start in range(0, len(ids), _ITEMS_AT_ONCE):
        found = get(some := ids[start : start + _ITEMS_AT_ONCE], codes=True)
        yield from (found[name] for name in some)


def _empty() -> Store:
    store = Store(None)
    with store.transaction(write=True):
        store.reset({}, {})
    return store
