"""Example: mvdzoo search photos snapshot.jpg shop.gallery --top 3"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mvdzoo.cli import options
from mvdzoo.outputs import write_table

Texts = list[str] | None


def command(
    model: options.Model,
    query: Annotated[
        Path, Argument(help="The pictures to look for. Left out with --text or --id.")
    ],
    gallery: Annotated[
        Path | None, Argument(help="A file from `index`, or the items to look among.")
    ] = None,
    top: Annotated[int, Option("--top", "-k", min=1, help="Matches per query.")] = 5,
    text: Annotated[Texts, Option(help="Words to look for. Repeatable.")] = None,
    id: Annotated[Texts, Option(help="A stored item to look for. Repeatable.")] = None,
    where: Annotated[Texts, Option(help="COLUMN=VALUE that a match must have. Repeatable.")] = None,
    specific: Annotated[bool, Option("--specific", help="Compare pose or style.")] = False,
    exact: Annotated[bool, Option("--exact", help="Do without a large gallery's index.")] = False,
    out: options.OutputOrStdout = None,
    pattern: Annotated[str | None, Option(help="The gallery folder's layout.")] = None,
    query_pattern: Annotated[str | None, Option(help="The query folder's layout.")] = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Find the most similar items, as CSV: query, rank, id, similarity."""
    from mvdzoo.gallery import Gallery
    from mvdzoo.gallery.contents import is_gallery
    from mvdzoo.views.text import Text

    if sum(map(bool, (gallery, text, id))) != 1:
        raise ValueError("Give a gallery, and one of these to look for: QUERY, --text or --id.")
    filters, loaded = _filters(where or []), options.open_model(model, device)
    wanted = options.open_data(query, query_pattern, skip, out) if gallery else None
    if is_gallery(among := gallery or query) or among.suffix == ".gallery":
        known = Gallery.load(among, loaded)
        if specific and known.code != "specific":
            raise ValueError(f"{among} holds consistent codes. Make another with index --specific.")
    else:
        known = Gallery(loaded, code="specific" if specific else "consistent")
        known.sync(options.open_data(among, pattern, False, out), skip_unreadable=skip)
    if unknown := [name for name in id or () if name not in known]:
        raise ValueError(f"{among} has no item {unknown[0]!r}.")
    if id:
        similarities, ids = known.search_by_id(id, top, where=filters, exact=exact)
    else:
        x = Text(text or []) if wanted is None else wanted
        similarities, ids = known.search(x, top, where=filters, exact=exact)
    queries = id or text or [] if wanted is None else wanted.ids
    rows = (
        (item, rank, match, round(score, 4))
        for item, matches, scores in zip(queries, ids, similarities.tolist(), strict=True)
        for rank, (match, score) in enumerate(zip(matches, scores, strict=False), 1)
    )
    write_table(out, ("query", "rank", "id", "similarity"), rows)


def _filters(conditions: list[str]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not equals:
            raise ValueError(f"--where takes COLUMN=VALUE, such as label=shoes, not {condition!r}.")
        filters.setdefault(column, []).append(value)
    return filters
