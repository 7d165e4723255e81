"""Example: mvdzoo index photos catalogue/ -o shop.gallery"""

from functools import partial
from typing import Annotated

from typer import Option, echo

from mvdzoo.cli import options

_UPDATE = "Whether pictures named like a stored item's are newer ones of it, or other items."


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    prune: Annotated[bool, Option("--prune", help="Remove items that INPUT has lost.")] = False,
    update: Annotated[bool | None, Option("--update/--keep-both", help=_UPDATE)] = None,
    specific: Annotated[bool, Option("--specific", help="For search by pose or style.")] = False,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Encode what is new or changed into a gallery for `search`. A stopped run resumes."""
    from mvdzoo.data.inputs import Inputs
    from mvdzoo.gallery import Gallery
    from mvdzoo.gallery.processes import launched

    with launched(partial(options.open_model, model), device) as processes:
        if processes is None:
            return
        data = options.open_data(input, pattern, False, out)
        Inputs(data, processes.model.config)  # refuses what the model cannot take, before any file
        gallery = Gallery.open(out, processes.model, code="specific" if specific else None)
        counts = gallery.sync(
            data, prune=prune, update=update, skip_unreadable=skip, processes=processes
        )
    rarer = {"moved": counts.moved, "unchanged": counts.unchanged, "skipped": counts.skipped}
    rarer["removed"] = counts.gone * prune
    told = f"{counts.added} added, {counts.replaced} replaced"
    told += "".join(f", {count} {name}" for name, count in rarer.items() if count)
    echo(f"{out} holds {len(gallery)} items: {told}.")
    if counts.gone and not prune:
        echo(f"{counts.gone} of them are gone from {input}. --prune removes them.")
