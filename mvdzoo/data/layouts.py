"""Working out items and views from the relative paths of a folder's pictures."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import median

from mvdzoo.data.dataset import Naming, examples

Parts = tuple[str, ...]  # folders, then the file's name without its extension
Split = tuple[Parts, str]  # item, view
Splitter = Callable[[Parts], Split | None]

_SEPARATOR = r"[_\-. ]+"
_VIEW_WORDS = re.compile(
    r"(front|back|rear|side|left|right|top|bottom|edge|depth|rgb|colou?r|thermal|sketch|image"
    r"|[lr][_-]?(cc|mlo))|(view|cam|camera|angle)[_-]?\w{1,3}",
    re.IGNORECASE,
)
_NUMBERED_VIEW = re.compile(r"[a-z]\d", re.IGNORECASE)  # x1, v2, t1
_SPLIT_FOLDERS = {"train", "test", "val", "valid", "validation"}
_MAX_NAMED_VIEWS = 24


@dataclass(frozen=True)
class Layout:
    naming: Naming
    splits: list[Split | None]  # None: the file fits no item

    @cached_property
    def views(self) -> Counter[str]:
        return Counter(split[1].casefold() for split in self.splits if split)

    @cached_property
    def items(self) -> Counter[Parts]:
        return Counter(split[0] for split in self.splits if split)

    @property
    def covers_most(self) -> bool:
        return self.splits.count(None) <= 0.2 * len(self.splits)


def detect_layout(files: list[Parts]) -> Layout | None:
    """The layout of views or poses, or None for unrelated single pictures."""
    return _named_views(files) or _unnamed_poses(files)


def _named_views(files: list[Parts]) -> Layout | None:
    known, plausible = [], []
    for splitter in _view_splitters(max(map(len, files))):
        # These two tests spare looking at every file, for a splitter that cannot be the one.
        if len({split[1].casefold() for split in map(splitter, files[:500]) if split}) > 200:
            continue
        if not any(map(splitter, files[::4])):
            continue
        layout = _without_strays(Layout("named", [splitter(file) for file in files]))
        views, items = layout.views, layout.items
        if not (layout.covers_most and 2 <= len(views) <= _MAX_NAMED_VIEWS):
            continue
        n_known = sum(bool(_VIEW_WORDS.fullmatch(view)) for view in views)
        joined = sum(count > 1 for count in items.values()) / len(items)
        if 2 * n_known >= len(views) and (joined or n_known == len(views)):
            known.append((joined > 0, n_known / len(views), -len(views), layout))
        elif joined >= 0.2 and all(map(_is_word, views)) and len(items) >= 2 and _shared(views):
            plausible.append(layout)
    if known:
        joins, *_, layout = max(known, key=lambda entry: entry[:3])
        if not joins:
            raise _ambiguous(files, f"the views {examples(layout.views)} have no id in common")
        return layout
    if not plausible:
        return None
    layout = min(plausible, key=lambda layout: len(layout.views))
    if len(plausible) > 1 and len(layout.items) < 2 * len(layout.views):
        raise _ambiguous(files, f"{examples(layout.views)} may be views or items")
    if all(split[1] in file[-1][: len(split[1])] for file, split in _pairs(files, layout)):
        raise _ambiguous(files, f"{examples(layout.views)} may be views, items or classes")
    return layout


def _unnamed_poses(files: list[Parts]) -> Layout | None:
    by_folder = Layout("poses", [_view_is_file(file) for file in files])
    by_name = Layout("poses", [_split_name(file, r"(.*?)[_\-. ]+v?(\d+)") for file in files])
    # ETH-80: a numbered folder whose name starts each of its files' names.
    if all(len(f) > 1 and f[-1].startswith(f[-2]) and _is_object_name(f[-2]) for f in files):
        return by_folder
    if _repeats_poses(by_name) and all(_has_digit(item[-1]) for item in by_name.items):
        is_coil = all("__" in file[-1] for file in files)
        if is_coil or len(by_name.items) >= median(by_name.items.values()):
            return by_name
        raise _ambiguous(files, "the last number may count an item's poses or a class's items")
    folders = by_folder.items
    if not by_folder.covers_most or len(folders) < 2 or median(folders.values()) < 2:
        return None
    if not all(_has_digit(folder[-1]) for folder in folders):
        return None
    if all(len(folder[-1]) == 1 for folder in folders) and not _repeats_poses(by_folder):
        return None  # digits in class folders
    if len(folders) > median(folders.values()) and any(len(f[-1]) > 1 for f in folders):
        return by_folder
    raise _ambiguous(files, "each folder may be an item, a view or a class")


def _view_splitters(depth: int) -> Iterator[Splitter]:
    for level in range(depth - 1):
        yield partial(_view_is_folder, level=level)
    yield _view_is_file
    yield partial(_split_name, pattern=rf"(.+?){_SEPARATOR}(.+)")
    yield partial(_split_name, pattern=rf"(.+?){_SEPARATOR}([^_\-. ]+)")
    yield partial(_split_name, pattern=rf"(.*\d){_SEPARATOR}([^\W\d].*)")
    yield partial(_split_name, pattern=rf"(.+?){_SEPARATOR}(.+)", view_first=True)


def _view_is_folder(file: Parts, level: int) -> Split | None:
    if level >= len(file) - 1:
        return None
    return (*file[:level], *file[level + 1 : -1], _without(file[-1], file[level])), file[level]


def _view_is_file(file: Parts) -> Split | None:
    return (file[:-1], _without(file[-1], file[-2])) if len(file) > 1 else None


def _split_name(file: Parts, pattern: str, view_first: bool = False) -> Split | None:
    match = re.fullmatch(pattern, file[-1])
    if not match:
        return None
    item, view = match.groups()[:: -1 if view_first else 1]
    return (*file[:-1], item), view


def _without(name: str, folder: str) -> str:
    """`001_front` in the folder `front` is `001`, and in the folder `001` it is `front`."""
    rest = name.removeprefix(folder) if name.startswith(folder) else name.removesuffix(folder)
    stripped = rest.strip("_-. ")
    return stripped if stripped and rest != name and stripped != rest else name


def _without_strays(layout: Layout) -> Layout:
    """A name seen once among common ones, such as `001_front copy`, is not a view."""
    views = layout.views
    if max(views.values(), default=0) < 5:
        return layout
    strays = {v for v, count in views.items() if count == 1 and not _VIEW_WORDS.fullmatch(v)}
    splits = [None if not s or s[1].casefold() in strays else s for s in layout.splits]
    return Layout(layout.naming, splits)


def _repeats_poses(layout: Layout) -> bool:
    """Whether several items have several pictures, numbered alike."""
    items = layout.items
    if not layout.covers_most or len(items) < 2:
        return False
    return median(items.values()) >= 2 and median(layout.views.values()) >= max(2, len(items) / 4)


def _shared(views: Counter[str]) -> bool:
    return median(views.values()) >= 2


def _pairs(files: list[Parts], layout: Layout) -> Iterator[tuple[Parts, Split]]:
    return ((file, split) for file, split in zip(files, layout.splits, strict=True) if split)


def _has_digit(name: str) -> bool:
    return any(map(str.isdigit, name))


def _is_object_name(name: str) -> bool:
    return _has_digit(name) and len(name) > 1


def _is_word(name: str) -> bool:
    numbered = _has_digit(name) and not _NUMBERED_VIEW.fullmatch(name)
    return not numbered and name not in _SPLIT_FOLDERS


def _ambiguous(files: list[Parts], why: str) -> ValueError:
    spread = files[:: max(1, len(files) // 3)]
    return ValueError(
        f"The layout is ambiguous: {why} (saw {examples('/'.join(file) for file in spread)}). "
        "Pass a pattern such as '{view}/{item}', '{item}/{pose}', '{item}_{view}' or '{label}/*', "
        "or '**' for single pictures."
    )
