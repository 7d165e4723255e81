"""Example: mvdzoo search photos snapshot.jpg shop.gallery --top 3"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mvdzoo.cli import options
from mvdzoo.outputs import write_table


def command(
    model: options.Model,
    query: Annotated[Path, Argument(help="The picture or pictures to look for.")],
    gallery: Annotated[Path, Argument(help="A file from `index`, or the items to look among.")],
    top: Annotated[int, Option("--top", "-k", min=1, help="Matches per query.")] = 5,
    out: options.OutputOrStdout = None,
    pattern: Annotated[str | None, Option(help="The gallery folder's layout.")] = None,
    query_pattern: Annotated[str | None, Option(help="The query folder's layout.")] = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Find the most similar items, as CSV: query, rank, id, similarity."""
    from mvdzoo.gallery import Gallery
    from mvdzoo.gallery.store import is_gallery
    from mvdzoo.search import search

    loaded = options.open_model(model, device)
    wanted = options.open_data(query, query_pattern, skip, out)
    if is_gallery(gallery) or gallery.suffix == ".gallery":
        similarities, ids = Gallery.load(gallery, loaded).search(wanted, top)
    else:
        known = options.open_data(gallery, pattern, skip, out)
        similarities, found = search(loaded, wanted, known, top)
        ids = [[known.ids[index] for index in row] for row in found.tolist()]
    rows = (
        (item, rank, match, round(score, 4))
        for item, matches, scores in zip(wanted.ids, ids, similarities.tolist(), strict=True)
        for rank, (match, score) in enumerate(zip(matches, scores, strict=True), 1)
    )
    write_table(out, ("query", "rank", "id", "similarity"), rows)
