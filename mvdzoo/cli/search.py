"""Example: mvdzoo search run/ snapshot.jpg photos/ --top 3"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mvdzoo.cli import options
from mvdzoo.outputs import write_table


def command(
    model: options.Model,
    query: Annotated[Path, Argument(help="The picture or pictures to look for.")],
    gallery: Annotated[Path, Argument(help="The items to look among.")],
    top: Annotated[int, Option("--top", "-k", help="Matches per query.")] = 5,
    out: options.OutputOrStdout = None,
    pattern: Annotated[str | None, Option(help="The gallery folder's layout.")] = None,
    query_pattern: Annotated[str | None, Option(help="The query folder's layout.")] = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Find the most similar items, as CSV: query, rank, id, similarity."""
    from mvdzoo.search import search as find

    loaded = options.open_model(model, device)
    wanted, known = (
        options.open_data(query, query_pattern, skip, out),
        options.open_data(gallery, pattern, skip, out),
    )
    scores, indices = (part.tolist() for part in find(loaded, wanted, known, top))
    rows = (
        (item, rank + 1, known.ids[index], round(scores[row][rank], 4))
        for row, item in enumerate(wanted.ids)
        for rank, index in enumerate(indices[row])
    )
    write_table(out, ("query", "rank", "id", "similarity"), rows)
