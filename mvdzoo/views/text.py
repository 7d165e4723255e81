"""A text view: from what users write, or a shop exports, to plain sentences."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mvdzoo.config import View
from mvdzoo.views.column import TypedColumn

DIM = 768  # of SigLIP's vectors
MAX_CHARACTERS = 100_000  # of one item's text: about a minute of one CPU
_HIDDEN = re.compile(r"<!--.*?(?:-->|$)|<(script|style)\b.*?(?:</\1\s*>|$)", re.I | re.S)
_BREAK = re.compile(r"</?(?:br|p|div|li|[ou]l|d[dlt]|h[1-6r]|tr|table)\b[^<>]*>", re.I)
_CELL = re.compile(r"</t[dh]\s*>", re.I)
# Only a name with attributes is a tag, so "fits <5 kg, >2 years" stays whole.
_TAG = re.compile(r"</?[a-z][a-z0-9:-]*(?:\s[^<>=]*=[^<>]*|\s*/?)>", re.I)
# Not after "J.", "Dr." or before a number, as in "approx. 5".
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s(?!\d)|[\n•。]")
_LETTER = re.compile(r"[^\W_]")


class Text(TypedColumn, Sequence[Any]):
    """Marks strings as text, since a bare `str` is a path.

    It takes one string, or one entry per item: a string, a list of them (several captions, which
    become the lines of one text), or None. NaN and text without a word count as missing too.
    """

    as_vectors = False

    def __init__(self, texts: str | Iterable[Any]) -> None:
        if isinstance(texts, Mapping | bytes) or hasattr(texts, "columns"):
            raise TypeError(f"Text takes a string or a list of them, not {type(texts).__name__}.")
        entries = [texts] if isinstance(texts, str) else texts
        self._entries = [_checked(entry, index) for index, entry in enumerate(entries)]
        self.present = np.array([entry is not None for entry in self._entries], bool)

    def view(self, name: str) -> View:
        return TextView(name)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._entries)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self._entries[rows]
        chosen = Text([])
        entries = self._entries
        chosen._entries = entries[rows] if isinstance(rows, slice) else [entries[i] for i in rows]
        chosen.present = self.present[rows if isinstance(rows, slice) else list(rows)]
        return chosen

    def __repr__(self) -> str:
        return f"<Text of {len(self)}: {self._entries[:3]!r:.80}>"


@dataclass(frozen=True)
class TextView(View):
    kind: str = field(default="text", init=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return (DIM,)

    def column(self, given: Any) -> Text:
        if isinstance(given, list | tuple) and all(entry is None for entry in given):
            given = Text(given)
        if not isinstance(given, Text):
            raise ValueError(f"The view {self.name!r} is text. Pass it as mvdzoo.Text(strings).")
        return given

    def prepare(self, entries: Text, device: torch.device) -> Tensor:
        """float32 N×768: SigLIP's unit vectors."""
        from mvdzoo.encoders.text import text_vectors  # only text should wait for it

        return text_vectors(filter(None, entries), device)


def plain(text: str) -> str:
    """What a reader sees of text that may hold HTML. Blocks become lines."""
    text = html.unescape(text)  # first, since feeds escape their markup
    if _BREAK.search(text):  # then a line's end is only a space
        text = " ".join(text.split())
    text = _CELL.sub(" ", _BREAK.sub("\n", _HIDDEN.sub(" ", text)))
    return html.unescape(_TAG.sub("", text)).strip()


def sentences(text: str) -> list[str]:
    """The sentences, lines and bullet points that have a word."""
    return [part.strip() for part in _SENTENCE_END.split(plain(text)) if _LETTER.search(part)]


def _checked(entry: Any, index: int) -> str | None:
    if isinstance(entry, list | tuple | np.ndarray):
        entry = "\n".join(filter(None, (_checked(line, index) for line in entry)))
    if not isinstance(entry, str):
        if str(entry) in ("None", "nan", "<NA>"):  # the last two are pandas' empty cells
            return None
        raise TypeError(f"Text takes strings and None, and item {index} is {entry!r:.60}.")
    if len(shown := plain(entry)) > MAX_CHARACTERS:
        raise ValueError(
            f"The text of item {index} has {len(shown):,} characters; the limit is "
            f"{MAX_CHARACTERS:,}. Make each of its sections an item."
        )
    return str(entry) if _LETTER.search(shown) else None
