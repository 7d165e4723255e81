"""Patterns such as `{label}/{item}_{view}`, which say what a folder's paths mean."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter, methodcaller
from statistics import median, mode
from typing import NamedTuple

from mvdzoo.data.readers.folders.layouts import MOST_NAMED_VIEWS, SEPARATORS, SPLIT_FOLDER

_FIELDS = ("item", "view", "pose", "label")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_SAMPLE = 300  # paths
_NUMBER = re.compile(r"\d")
_WORD = re.compile(r"\D+|[a-z]\d", re.I)  # `sole`, `x1`


class Rival(NamedTuple):
    """A pattern that joins files whose names do not prove that they belong together."""

    pattern: str
    items: int
    is_likely: bool


def compile_pattern(pattern: str, paths: list[str]) -> re.Pattern[str]:
    """A field may hold its separator. `red_mug_1` is cut where the fewest names result."""

    def distinct_names(expression: re.Pattern[str]) -> int:
        matches = filter(None, map(expression.fullmatch, paths[:_SAMPLE]))
        return len({field for match in matches for field in match.groupdict().items()})

    return min((_compile(pattern, long) for long in ((), ("item",), _FIELDS)), key=distinct_names)


def _compile(pattern: str, long_fields: tuple[str, ...]) -> re.Pattern[str]:
    expression, seen = "", set()
    for token in re.split(r"(\{\w*\}|\*\*/?|\*)", pattern.replace("\\", "/")):
        if token.startswith("{"):
            field = token[1:-1]
            if field not in _FIELDS:
                raise ValueError(f"The pattern has {token}; its fields may be {_FIELDS}.")
            text = "[^/]+" if field in long_fields else "[^/]+?"
            expression += f"(?P={field})" if field in seen else f"(?P<{field}>{text})"
            seen.add(field)
        else:
            expression += _WILDCARDS.get(token, re.escape(token))
    if seen & {"view", "pose"} and "item" not in seen:
        raise ValueError("A pattern with {view} or {pose} needs {item} too.")
    return re.compile(expression, re.IGNORECASE)


def rivals(paths: list[str]) -> list[Rival]:
    """The ways to read as items what would else be single pictures."""
    found: dict[int, Rival] = {}
    for rival in filter(None, (_rival(pattern, paths) for pattern in _candidates(paths))):
        if rival.items not in found or rival.is_likely > found[rival.items].is_likely:
            found[rival.items] = rival
    return list(found.values())


def _candidates(paths: list[str]) -> Iterator[str]:
    depth = mode(path.count("/") for path in paths)
    usual = [path for path in paths if path.count("/") == depth]
    *folders, name = usual[len(usual) // 2].split("/")
    levels = [level for level, folder in enumerate(folders) if not SPLIT_FOLDER.fullmatch(folder)]

    def pattern(file: str, taken: int | None = None, field: str = "") -> str:
        label = max((level for level in levels if level != taken), default=None)
        fields = {label: "{label}", taken: field}
        return "/".join([*(fields.get(level, "*") for level in range(len(folders))), file])

    def field_for(text: str) -> str:
        return "{view}" if _WORD.fullmatch(text) else "{pose}"

    if len(folders) - 1 in levels:
        yield pattern(field_for(name), levels[-1], "{item}")
    if separator := next((sign for sign in reversed(name) if sign in SEPARATORS), None):
        yield pattern("{item}" + separator + field_for(name.rpartition(separator)[2]))
    for level in levels:
        yield pattern("{item}", level, "{view}")


def _rival(pattern: str, paths: list[str]) -> Rival | None:
    expression = compile_pattern(pattern, paths)
    field = "view" if "{view}" in pattern else "pose"
    key = ("label", "item") if "{label}" in pattern else ("item", "item")
    matches = list(filter(None, map(expression.fullmatch, paths)))
    items = Counter(map(methodcaller("group", *key), matches))
    views = Counter(map(itemgetter(field), matches))
    joined = sum(size > 1 for size in items.values())
    if 2 * len(matches) < len(paths) or len(items) < 2 or 5 * joined < len(items):
        return None
    repeat = median(views.values()) >= 2
    if field == "view":
        is_likely = repeat and len(views) <= MOST_NAMED_VIEWS
        return Rival(pattern, len(items), True) if is_likely else None
    by_folder = pattern.endswith("/{pose}")
    if not repeat and not by_folder:
        return None  # times of day, or a camera's counter
    # Folders named 0 to 9 are classes of digits.
    numbered = sum(len(item) > by_folder and bool(_NUMBER.search(item)) for _, item in items)
    counted = by_folder or all(view.lstrip("v").isdigit() for view in views)
    return Rival(pattern, len(items), counted and 2 * numbered > len(items))
