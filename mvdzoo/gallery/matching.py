"""Which stored item each incoming one is, and which stored ones are gone."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from mvdzoo.checkpoints.storage import sha256_of
from mvdzoo.data.dataset import examples
from mvdzoo.gallery.contents import Contents
from mvdzoo.gallery.items import DIGEST_BYTES, Item, StoredView, stem_of
from mvdzoo.gallery.store import Store

_ITEM_AND_VIEW = re.compile(r"(.+)[-_. /]([^-_. /]+)\.\w+")


@dataclass(slots=True)
class Match:
    row: int
    new: Item
    old: Item | None = None
    is_part: bool = False  # it brings some views of `old`, which keeps the rest and its source
    view: str | None = None  # which view of `old` a lone picture is
    is_copy: bool = False  # of `old`, whose own files are still there

    @property
    def views(self) -> Sequence[StoredView]:
        return [self.new.views[0]._replace(name=self.view)] if self.view else self.new.views

    def read_digests(self) -> None:
        if not self.new.digests:
            self.new = self.new._replace(views=tuple(map(_with_digest, self.new.views)))


class Matching:
    """Pairs them by id if the user gave it, and else by files, source and content."""

    def __init__(
        self, contents: Contents, items: Sequence[Item], source: str | None, has_given_ids: bool
    ) -> None:
        self.contents, self.source, self.has_given_ids = contents, source, has_given_ids
        self.matches = [Match(row, item) for row, item in enumerate(items)]
        self.claimed: set[str] = set()
        self._paths = {path for item in items for path in item.paths}
        self._moved_from: set[str] = set()  # sources that are this one under an earlier name
        self._known: dict[str, Item] = {}

    def by_ids(self, update: bool | None) -> None:
        known = self._get(match.new.id for match in self.matches)
        for match in self.matches:
            if old := known.get(match.new.id):
                self._pair(match, old, is_update=bool(update))

    def by_origin(self, update: bool | None) -> None:
        """The surest signs come first. The first alone settles a source that has not changed."""
        source = self.source
        self._known = self._from([source] if source else [])
        self._by(lambda item: [(item.key, item.paths)] if item.paths else [])
        left = [match for match in self.matches if match.old is None]
        namesakes = self._namesakes(left)
        stems = (cut[1] for match in left if (cut := _item_and_view(match.new)))
        others = [*namesakes.values(), *stems, *(match.new.id for match in left)]
        self._known |= self._get(others)
        self._by(lambda item: [item.paths] if item.paths else [])
        self._by(lambda item: sorted(item.paths))
        self._by(lambda item: [item.key] if source and item.source == source else [])
        self._by_likeness(list(self._suspects(namesakes)), update)

    def by_content(self, match: Match, twin: Item) -> None:
        """An item that has the same content, and whose files are gone, has moved."""
        if match.old is None and twin.id not in self.claimed and twin.is_gone():
            self._pair(match, twin)

    def absorbed(self) -> list[str]:
        """Items whose files have all become views of others."""
        return [
            item.id
            for item in self._known.values()
            if item.id not in self.claimed and item.key is not None
            if item.paths and item.paths <= self._paths
        ]

    def gone(self, held_before: Iterable[Item]) -> list[str]:
        """Of a table, the items that it no longer lists; of a folder, those without a file left."""
        left = (item for item in held_before if item.id not in self.claimed)
        if not self.source or not os.path.isdir(self.source):
            return [item.id for item in left]
        homes = tuple(os.path.join(home, "") for home in (self.source, *self._moved_from))
        return [
            item.id
            for item in left
            if all(path.startswith(homes) for path in item.paths) and item.is_gone()
        ]

    def unclaimed(self) -> list[Item]:
        """Stored items that are from this source or, for a folder, from one within or above it."""
        if self.source is None:
            return []
        here, related = Path(self.source), {self.source, *self._moved_from}
        others = map(Path, self.contents.each(Store.sources) if here.is_dir() else ())
        related |= {str(x) for x in others if x.is_relative_to(here) or here.is_relative_to(x)}
        return [item for item in self._from(related).values() if item.source in related]

    def _from(self, sources: Collection[str]) -> dict[str, Item]:
        ids = self.contents.each(lambda store: store.ids_from(sources))
        return self._get(name for name in ids if name not in self.claimed)

    def _get(self, ids: Iterable[str]) -> dict[str, Item]:
        with self.contents.held():
            return self.contents.get(ids)

    def _by(self, keys: Callable[[Item], Iterable[Hashable]]) -> None:
        if not (left := [match for match in self.matches if match.old is None]):
            return
        free = (item for item in self._known.values() if item.id not in self.claimed)
        stored = {key: item for item in free for key in keys(item)}
        for match in left:
            for old in filter(None, map(stored.get, keys(match.new))):
                if old.id not in self.claimed or self._has_more(old):
                    self._pair(match, old)
                    break

    def _namesakes(self, matches: Sequence[Match]) -> dict[str, str]:
        """For each file, the one stored item with that file, or with a path that ends like it."""
        root = os.path.join(self.source or "", "")
        paths = [path for match in matches for path in match.new.paths]
        tails = {path: _tail(path.removeprefix(root) or path) for path in paths}
        if self.source in tails:
            tails[self.source] = tails[self.source][-1:]
        depths, wanted = set(map(len, tails.values())), set(tails.values())
        exact, alike = {}, dict[tuple[str, ...], set[str]]()
        for name, path in self.contents.each(lambda store: store.files_named(map(stem_of, paths))):
            exact[path], parts = name, _tail(path)
            for tail in wanted.intersection(parts[-depth:] for depth in depths):
                alike.setdefault(tail, set()).add(name)
        sole = {p: min(alike[tail]) for p, tail in tails.items() if len(alike.get(tail, ())) == 1}
        return sole | {path: exact[path] for path in paths if path in exact}

    def _suspects(self, namesakes: dict[str, str]) -> Iterator[tuple[Match, Item, bool]]:
        """Items of other sources with an incoming one's file names or id; and if its content."""
        for match in (match for match in self.matches if match.old is None):
            names = [namesakes[path] for path in sorted(match.new.paths) if path in namesakes]
            options = [self._known.get(name) for name in (*names, match.new.id)]
            if (cut := _item_and_view(match.new)) and (whole := self._known.get(cut[1])):
                options += [whole] if len(whole.views) > 1 else []
            free = (x for x in options if x and x.id not in self.claimed)
            if old := next((x for x in free if not x.source or x.source != self.source), None):
                match.read_digests()
                yield match, old, bool(match.new.digests) and match.new.digests <= old.digests

    def _by_likeness(self, suspects: list[tuple[Match, Item, bool]], update: bool | None) -> None:
        # A source that is gone, and most of whose namesakes here are copies, was renamed.
        votes = Counter[str]()
        for _, old, is_same in suspects:
            votes[old.source or ""] += 1 if is_same else -1
        self._moved_from = {x for x, n in votes.items() if x and n > 0 and not os.path.exists(x)}
        doubtful = []
        for match, old, is_same in suspects:
            is_product = old.key is None or len(old.views) > 1
            has_moved = old.source in self._moved_from or (is_same and old.is_gone())
            if has_moved and old.id not in self.claimed:
                self._pair(match, old)
            elif is_same and (is_product or old.id == match.new.id):
                match.is_copy = True
            elif update:
                self._pair(match, old, is_update=True)
            elif update is None and match.new.paths and (old.paths or old.id != match.new.id):
                doubtful += [f"{match.new.id} (of {old.id})"] * is_product
        if doubtful:
            raise ValueError(
                f"{len(doubtful)} of these are named like pictures of stored items: "
                f"{examples(doubtful)}. If they are newer pictures of them, pass update=True or "
                "--update. If they are other items, pass update=False or --keep-both."
            )

    def _has_more(self, old: Item) -> bool:
        """Whether another source knows more of it: its id, or views that this one does not see."""
        unseen = (x for x in old.given if x.path not in self._paths)
        has_unseen = any(not x.path or os.path.exists(x.path) for x in unseen)
        is_foreign = old.source != self.source and old.source not in self._moved_from
        return is_foreign and (old.key is None or (bool(old.paths) and has_unseen))

    def _pair(self, match: Match, old: Item, *, is_update: bool = False) -> None:
        match.old, new = old, match.new
        self.claimed.add(old.id)
        if is_update:  # an item of version 1 has no names for its views, so as many replace them
            match.is_part = bool(old.source or old.digests) or len(new.views) < len(old.given)
        else:
            match.is_part = new.key is not None and self._has_more(old)
        if match.is_part and new.key is not None and len(new.views) == 1:
            match.view = _view_of(new, old)


def _view_of(lone: Item, old: Item) -> str | None:
    """The stored view whose path ends most like this picture's, or the one that its name tells."""
    ours, cut = _tail(lone.views[0].path or ""), _item_and_view(lone)

    def shared(view: StoredView) -> int:
        pairs = zip(reversed(ours), reversed(_tail(view.path or "")), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    if lone.paths and shared(best := max(old.given, key=shared)):
        return best.name
    return cut[2].casefold() if cut and cut[1] == old.id else None


def _item_and_view(item: Item) -> re.Match[str] | None:
    """`sku1_front.jpg`, read as an item of its own, may be the front of `sku1`."""
    return _ITEM_AND_VIEW.fullmatch(item.id) if item.paths else None


def _tail(path: str) -> tuple[str, ...]:
    return (*path.split(os.sep)[:-1], stem_of(path))


def _with_digest(view: StoredView) -> StoredView:
    if view.digest or not view.path or not view.stamp:
        return view
    with suppress(OSError):  # reading it as a picture will name the cause
        return view._replace(digest=bytes.fromhex(sha256_of(Path(view.path)))[:DIGEST_BYTES])
    return view
