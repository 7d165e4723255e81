"""Items that are encoded once, and then searched many times."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor
from tqdm.auto import tqdm

from mvdzoo.data.dataset import MultiViewDataset, examples
from mvdzoo.data.inputs import Inputs
from mvdzoo.data.reading import is_source, read_dataset, read_vectors
from mvdzoo.devices import DeviceLike
from mvdzoo.files import PathLike
from mvdzoo.gallery import weights
from mvdzoo.gallery.codes import Code, Search, prepare_search, search_like
from mvdzoo.gallery.contents import Contents, is_gallery, open_store, require_room
from mvdzoo.gallery.incoming import as_texts, describe, source_of
from mvdzoo.gallery.items import Item, unpack
from mvdzoo.gallery.matching import Matching
from mvdzoo.gallery.nearest import Hit
from mvdzoo.gallery.processes import Processes
from mvdzoo.gallery.store import Store
from mvdzoo.gallery.syncing import Counts, Update
from mvdzoo.gallery.text_search import Lookup
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.views.text import Text

logger = logging.getLogger("mvdzoo")
Where = Mapping[str, Any] | None
_COMMIT_SECONDS = 3.0  # with the piece under way, a kill loses well under ten


class Entry(NamedTuple):
    id: str
    files: dict[str, Path]  # by view
    columns: dict[str, str | None]  # its label, and its cells in a manifest
    code: Tensor  # of unit length


class Gallery:
    """Ids with their codes, tied to one model. Threads may share it, and processes its file.

    An item with several views has a code for each beside its own, and is found by any of them.
    `add` and `remove` reach the file at the next `save`, while `sync` saves as it goes.
    """

    def __init__(self, model: MultiViewDisentangler, *, code: Code = "consistent") -> None:
        """With `code="specific"` it compares what single pictures have, such as their pose."""
        if code not in get_args(Code):
            raise ValueError(f"code must be 'consistent' or 'specific', not {code!r}.")
        self.model, self.code = model, code
        self._contents = Contents()
        self._fingerprint: str | None = None  # from the first codes on

    @classmethod
    def load(
        cls,
        path: PathLike,
        model: MultiViewDisentangler | None = None,
        *,
        device: DeviceLike = "cpu",
    ) -> "Gallery":
        """Open a gallery with the model that made it, found by itself unless it is given."""
        path = Path(path).expanduser().resolve()
        contents = Contents(open_store(path), path)
        if model is None:
            with contents.held():
                files = contents.saved.model_files()
            model = weights.find_model(contents.header, files, path, device)
        weights.require_weights(model, contents.header, path)
        gallery = cls(model, code=contents.header["code"])
        gallery._contents, gallery._fingerprint = contents, contents.header["fingerprint"]
        return gallery

    @classmethod
    def open(
        cls, path: PathLike, model: MultiViewDisentangler, *, code: Code | None = None
    ) -> "Gallery":
        """`load`, after making an empty gallery if there is none. Processes may do so at once."""
        path = Path(path).expanduser().resolve()
        if not is_gallery(path):
            require_room(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            placed = weights.place_model(
                model, cls(model, code=code or "consistent")._header(), path
            )
            store = Store(path)
            with store.transaction(write=True):
                if not store.one("PRAGMA application_id"):
                    store.reset(*placed)
        gallery = cls.load(path, model)
        if code not in (None, gallery.code):
            raise ValueError(f"{path} holds {gallery.code} codes. Make another for {code} codes.")
        return gallery

    def save(self, path: PathLike | None = None) -> None:
        """Into its own file, write only the changes, beside those of other writers.

        Any other gallery is replaced in one step, and is then its own. No other file is replaced.
        """
        if (target := Path(path).expanduser().resolve() if path else self._contents.path) is None:
            raise ValueError("This gallery has no file yet. Give one: save(path).")
        self._contents.save(target, lambda: weights.place_model(self.model, self._header(), target))
        self._fingerprint = self._contents.header["fingerprint"]
        self._contents.build_graphs()

    def __len__(self) -> int:
        with self._contents.held():
            return self._contents.count()

    def __contains__(self, id: object) -> bool:
        with self._contents.held():
            return bool(self._contents.get([str(id)]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, id: Any) -> Entry:
        with self._contents.held():
            (item,) = self._require([str(id)], codes=True)
        files = {view.name: Path(view.path) for view in item.views if view.path}
        code = unpack([item.views[0].code])[0].to(self.model.device)
        return Entry(item.id, files, dict(item.columns), code)

    @property
    def ids(self) -> list[str]:
        with self._contents.held():
            return self._contents.ids()

    def add(
        self, x: Any, ids: Iterable[Any] | str | None = None, *, update: bool | None = None
    ) -> Counts:
        """Encode those of these items that are new or changed, all or none.

        An id that you gave replaces the item that has it. Other ids come from the data set, or are
        unused numbers, and never replace an item from another source.

        Args:
            update: True if these are newer views of stored items, which keep their other views.
                False if they are other items, whatever their files are called.
        """
        work = self._plan(x, ids, update, Processes(self.model), skip=False)
        encoded = [entry for piece in self._counted(work) for entry in piece]
        with self._contents.held():
            work.apply(encoded)
            self._contents.remove(work.matching.absorbed())
        return Counts(**work.counts)

    def sync(
        self,
        source: Any,
        *,
        prune: bool = True,
        update: bool | None = None,
        skip_unreadable: bool = False,
        processes: Processes | None = None,
    ) -> Counts:
        """`add` a folder or table, and remove the items that are gone from it.

        A gallery that has a file is saved every few seconds, so a stopped run loses little.
        """
        if not is_source(source) and not self.model.config.vector_views:
            raise TypeError("sync takes a folder, a table or a data set. For batches, use add.")
        work = self._plan(source, None, update, processes or Processes(self.model), skip_unreadable)
        matching, contents = work.matching, self._contents
        leftover = matching.unclaimed()
        if prune and matching.source is None:
            logger.warning("Nothing is removed, since this input is not a folder or a file.")
        if prune and leftover and not matching.matches:
            raise ValueError(f"{matching.source} holds no item at all, so nothing is removed.")
        saved_at = time.monotonic()
        try:
            for piece in self._counted(work):
                with contents.held():
                    work.apply(piece)
                if contents.path and time.monotonic() - saved_at > _COMMIT_SECONDS:
                    self.save()
                    saved_at = time.monotonic()
            gone = matching.gone(leftover)
            with contents.held():
                contents.remove(matching.absorbed() + (gone if prune else []))
        finally:
            if contents.path:
                self.save()
        return Counts(**work.counts, gone=len(gone))

    def remove(self, ids: Iterable[Any] | str) -> None:
        with self._contents.held():
            self._contents.remove([item.id for item in self._require(as_texts(ids))])

    def search(
        self, x: Any, top: int = 5, *, where: Where = None, exact: bool = False
    ) -> tuple[Tensor, list[list[str]]]:
        """Cosine similarities [queries, top] and the ids that they belong to, best first.

        For a query of `Text` alone they are scores from 0 to 1: below 0.5, a match is unlikely.

        Args:
            where: For `"label"` or a manifest's column, the value or values that an item must have.
            exact: Compare with every code, also in a gallery that is large enough for an index.
        """
        self._header()
        search = prepare_search(self.model, Inputs(x, self.model.config), self.code)
        return self._results(self._hits(search, top, where, exact))

    def search_by_id(
        self, ids: Iterable[Any] | str, top: int = 5, *, where: Where = None, exact: bool = False
    ) -> tuple[Tensor, list[list[str]]]:
        """`search` for stored items, without encoding. An item is not among its own results."""

        def search(lookup: Lookup, top: int) -> list[list[Hit]]:
            items = self._require(as_texts(ids), codes=True)
            found = (
                (x, search_like(self.model, x.views, self.code)(lookup, top + 1)[0]) for x in items
            )
            return [[hit for hit in hits if hit.id != item.id][:top] for item, hits in found]

        return self._results(self._hits(search, top, where, exact))

    def _hits(self, search: Search, top: int, where: Where, exact: bool) -> list[list[Hit]]:
        if top < 1:
            raise ValueError(f"top must be at least 1, not {top}.")
        contents, wanted = self._contents, {k: as_texts(v) for k, v in (where or {}).items()}
        with contents.held():
            known = contents.each(Store.columns) if wanted else []
            if unknown := [column for column in wanted if column.casefold() not in known]:
                raise ValueError(f"There is no column {unknown[0]!r} among {sorted(set(known))}.")
            lookup = Lookup(
                partial(contents.nearest, wanted, exact),
                lambda ids: [item.views for item in self._require(ids, codes=True)],
                contents.each(Store.kinds),
            )
            return search(lookup, top)

    def _results(self, found: list[list[Hit]]) -> tuple[Tensor, list[list[str]]]:
        """A query that finds fewer items than another has NaN in their place."""
        width = max(map(len, found), default=0)
        rows = [[hit.similarity for hit in x] + [torch.nan] * (width - len(x)) for x in found]
        similarities = torch.tensor(rows, device=self.model.device).view(len(found), width)
        return similarities, [[hit.id for hit in hits] for hits in found]

    def _header(self) -> dict[str, Any]:
        """It refuses a model that has changed since the first codes."""
        fingerprint = self._fingerprint or weights.fingerprint_of(self.model, self.code)
        header = {"fingerprint": fingerprint, "code": self.code}
        weights.require_weights(self.model, header, "The gallery")
        return header

    def _plan(
        self, x: Any, ids: Any, update: bool | None, processes: Processes, skip: bool
    ) -> Update:
        config, contents = self.model.config, self._contents
        data: MultiViewDataset | None = None
        if is_source(x) or (config.vector_views and not isinstance(x, Inputs | Text)):
            x = data = read_dataset(x) if is_source(x) else read_vectors(x, config)
        inputs = x if isinstance(x, Inputs) else Inputs(x, config)
        given = ids is not None or (data is not None and data.id_source == "user")
        if ids is None:
            ids = range(start := len(self), start + len(inputs)) if data is None else data.ids
        matching = Matching(
            contents, describe(inputs, data, as_texts(ids), given), source_of(data), given
        )
        self._fingerprint = self._header()["fingerprint"]
        if given:
            matching.by_ids(update)
        elif data is not None:
            matching.by_origin(update)
        return Update(matching, inputs, processes, self.code, skip)

    def _counted(self, work: Update) -> Iterator[list[Any]]:
        hidden = not self.model.show_progress
        with tqdm(
            desc="encoding", total=len(work.due), unit=" items", delay=1, disable=hidden
        ) as bar:
            for piece in work.pieces():
                yield piece
                bar.update(len(piece))

    def _require(self, ids: list[str], *, codes: bool = False) -> list[Item]:
        found = self._contents.get(ids, codes=codes)
        if unknown := set(ids) - found.keys():
            raise KeyError(f"The gallery has no item {examples(sorted(unknown))}.")
        return [found[name] for name in ids]
