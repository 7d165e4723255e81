"""Joining a folder's paths (relative, without extension) where their names make views evident."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement

from mvdzoo.data.dataset import Naming

Item = tuple[str, str]  # the path before its view, and after it
Cut = tuple[Item, str]  # an item, and the view that was cut out of its path: "" for a bare name

SEPARATORS = "_-. "
MOST_NAMED_VIEWS = 24
_WORDS = r"""(view|cam|camera|angle|alt|pt)[-_\x20]?\d{1,3}(?!\d) (view|cam|camera)[-_\x20]?[a-d]
    (front|back|rear|side|left|right|top|bottom)(view|side)? frontal profile underside overhead main
    alt alternate detail close-?up view obverse reverse recto verso dorsal ventral lateral medial
    anterior posterior oblique axial coronal sagittal [lr]?(cc|mlo) l r ap pa ct mri pet t[12](?!\d)
    flair dapi gfp brightfield images? photos? edges? masks? depth rgb colou?r thermal infrared n?ir
    sketch(es)?"""
VIEW_WORD = re.compile(rf"(?=[a-z])(?<![^\W\d_])({'|'.join(_WORDS.split())})(?![^\W\d_])", re.I)
SPLIT_FOLDER = re.compile(
    r"(\w+_)?(train(ing)?|test(ing)?|val(id(ation)?)?)[-_ ]?(set|data|images|\d+)?", re.I
)
_NO_VIEW = re.compile(rf"{SPLIT_FOLDER.pattern}|\D+\d{{4,}}.*", re.I)  # nor is a camera's counter
_ANY_PICTURE = {"image", "images", "photo", "photos"}
_ALSO_CLASSES = {"top", "bottom", "l", "r", "pet", "mask", "sketch", *_ANY_PICTURE}
_ANY_WORD = re.compile(r"[^\W_]+")
_COPY = re.compile(r"(\(\d+\)|[-_ ](copy|edited)( \d+)?)$", re.I)
_SUFFIXED = re.compile(r"(.+)[-_. ](?!copy|edited)[^\W_]+", re.I)
_POSE = re.compile(r"(.+)__\d+|((?:.*/)?([a-z]+\d+))/\3-\d{3}-\d{3}")  # COIL, and ETH-80


class UnclearLayoutError(ValueError):
    """The names hold views, but do not say how they join."""


def evident_views(paths: list[str]) -> tuple[Naming, list[Cut | None]] | None:
    """Each path's item and view (None where it fits none), or None if no views are evident."""
    poses = list(map(_POSE.fullmatch, paths))
    if 2 * poses.count(None) < len(paths):
        return "poses", [match and ((match[1] or match[2], ""), "") for match in poses]
    cuts = _cut_views(_without_echoes(paths))
    views = Counter(cut[1].casefold() for cut in cuts if cut)
    joined = sum(size for size in Counter(cut[0] for cut in cuts if cut).values() if size > 1)
    if not _are_views(views, len(paths)) or 4 * max(
        joined, views.total() - max(views.values())
    ) < len(paths):
        return None
    if not joined:
        raise UnclearLayoutError(f"the views {', '.join(sorted(views)[:4])} have no id in common")
    if views[""]:
        bare = (None if _COPY.search(path) else ((path, ""), "") for path in paths)
        cuts = [cut or alone for cut, alone in zip(cuts, bare, strict=True)]
    if 5 * cuts.count(None) > len(paths):
        raise UnclearLayoutError("only some of the names hold a view")
    names = [view for view in views if view]
    many = len(names) > MOST_NAMED_VIEWS and all(name[-1].isdigit() for name in names)
    return "poses" if many or all(map(str.isdigit, names)) else "named", cuts


def _are_views(views: Counter[str], files: int) -> bool:
    words = {view for view in views if not view or VIEW_WORD.match(view)}
    if len(views) < 2 or set(views) <= _ANY_PICTURE:
        return False
    if views[""] >= min(len(views), MOST_NAMED_VIEWS) and 2 * views.total() > files:
        return True  # but not `cat`, `cat_1` … `cat_90`, nor a few second takes among many photos
    is_telling = words == set(views) or not words <= {"", *_ALSO_CLASSES}
    return is_telling and 2 * sum(views[word] for word in words) >= views.total()


def _cut_views(paths: list[str]) -> list[Cut | None]:
    """Cut out view words, and then any other words that stand where an item's views do."""
    stems = {(match[1], "") for match in map(_SUFFIXED.fullmatch, paths) if match}
    if not any(map(VIEW_WORD.search, paths)) and not any((path, "") in stems for path in paths):
        return [None] * len(paths)
    choices = [list(_cuts(path, VIEW_WORD)) for path in paths]
    stems.update(item for cuts in choices for item, _ in cuts)
    for path, cuts in zip(paths, choices, strict=True):
        if (path, "") in stems:
            cuts.append(((path, ""), ""))
    files = Counter(item for cuts in choices for item, _ in cuts)

    def best(cuts: list[Cut]) -> Cut | None:
        # `tank_top_front` is of the item that gathers most files, and else of the longest.
        if len(cuts) == 1:
            return cuts[0]
        return max(cuts, key=lambda cut: (files[cut[0]], len("".join(cut[0]))), default=None)

    found = list(map(best, choices))
    items = {cut[0] for cut in found if cut}

    def settle(path: str, cut: Cut | None) -> Cut | None:
        if _COPY.search(path):
            return None
        if cut is None or files[cut[0]] == 1:
            others = (other for other in _cuts(path, _ANY_WORD) if other[0] in items)
            cut = best([other for other in others if not cut or cut[1] not in other[1]]) or cut
        if cut is None:
            return None
        before, after = cut[0]
        if after and "/" not in after and (before, "") in items:  # `A1_side_2`, and `A1_front`
            return (before, ""), path[len(before) :].lstrip(SEPARATORS)
        return cut

    return list(map(settle, paths, found)) if items else found


def _cuts(path: str, word: re.Pattern[str]) -> Iterator[Cut]:
    """Every way to cut one `word`, or a run of them, out of a folder's or file's name."""
    for first, last in combinations_with_replacement(word.finditer(path), 2):
        view = path[first.start() : last.end()]
        item = path[: first.start()].rstrip(SEPARATORS), path[last.end() :].lstrip(SEPARATORS)
        is_run = first is last or not word.sub("", view).strip(SEPARATORS)
        if is_run and any(item) and (word is VIEW_WORD or not _NO_VIEW.fullmatch(view)):
            yield item, view


def _without_echoes(paths: list[str]) -> list[str]:
    """`masks/7_mask` as `masks/7`. But `back/back-pack` stays, beside `front/back-pack`."""
    if not any(map(VIEW_WORD.search, {path.rpartition("/")[0] for path in paths})):
        return paths
    places = [tuple(f"/{path}".split("/")[-2:]) for path in paths]
    folders_of = Counter(name for _, name in set(places))

    def without(path: str, folder: str, name: str) -> str:
        if folders_of[name] > 1 or not VIEW_WORD.fullmatch(folder):
            return path
        echo = rf"(?i)(?<![^-_. ]){re.escape(folder.removesuffix('s'))}s?(?![^-_. ])"
        return path.removesuffix(name) + (re.sub(echo, "", name).strip(SEPARATORS) or name)

    return [without(path, *place) for path, place in zip(paths, places, strict=True)]
