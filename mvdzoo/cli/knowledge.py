"""The options by which users say what they know."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Option

Names = Annotated[
    list[str] | None,
    Option(help="The classes' names: 'mug,lamp', or a text file with one a line. Repeatable."),
]
Hints = Annotated[Path | None, Option(help="A table of id and name, such as a report saves.")]
Words = Annotated[
    list[str] | None, Option(help="Your own words to describe photos by, given as --names are.")
]


def listed(given: list[str] | None, out: Path | None = None) -> list[str] | None:
    """The words in the values of `Names` or `Words`."""
    from mvdzoo.cli.options import protect

    words: list[str] = []
    for value in given or ():
        if value.lower().endswith(".txt"):
            protect(out, [path := Path(value).expanduser()])
            words += path.read_text("utf-8-sig").splitlines()
        else:
            words += [
                word
                for row in csv.reader(value.splitlines(), skipinitialspace=True)
                for word in row
            ]
    return [word.strip() for word in words if word.strip()] if given else None
