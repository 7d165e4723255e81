"""Example: mvdzoo complete run/ photos/ -o drawn/"""

from typing import Annotated

from typer import Option, echo

from mvdzoo.cli import options
from mvdzoo.outputs import file_name, write_table


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    anyway: Annotated[bool, Option("--anyway", help="Draw views that failed fit's check.")] = False,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Draw each item's missing views, as OUT/<view>/<id>.png or the rows of OUT/<view>.csv.

    Existing files are never replaced.
    """
    from mvdzoo.data.inputs import Inputs
    from mvdzoo.generation import incomplete_views
    from mvdzoo.grids import save_image, to_image
    from mvdzoo.views import VectorView

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    inputs = Inputs(data, loaded.config)
    gaps = {
        view: (~inputs.present(view)).nonzero()[0].tolist() for view in incomplete_views(inputs)
    }
    refused = [view for view in gaps if loaded.config.failed("complete", view) and not anyway]
    gaps = {view: rows for view, rows in gaps.items() if view not in refused}
    tables = {
        view: out / f"{file_name(view.name)}.csv"
        for view in loaded.config.vector_views
        if view.name in gaps and isinstance(view, VectorView)
    }
    pictures = {
        (view, row): out / file_name(view) / f"{file_name(data.ids[row])}.png"
        for view, rows in gaps.items()
        if loaded.config.view(view) not in tables
        for row in rows
    }
    if taken := next((p for p in (*tables.values(), *pictures.values()) if p.exists()), None):
        raise FileExistsError(f"{taken} already exists. Choose an empty folder.")
    completed = loaded.complete(data)
    for (view, row), path in pictures.items():
        if path.exists():
            raise FileExistsError(f"Two ids make the name {path}: this disk ignores case.")
        save_image(to_image(completed[view][row]), path)
    for vectors, path in tables.items():
        values = completed[vectors.name].cpu().numpy()
        rows = ((data.ids[row], *values[row]) for row in gaps[vectors.name])
        write_table(path, ("id", *vectors.headers), rows)
    echo(f"Drew {sum(map(len, gaps.values()))} missing views into {out}")
    if refused:
        raise ValueError(
            f"This model draws {', '.join(refused)} no better than a plain baseline, so those were "
            "not written. Train on more items or with a higher --effort, or pass --anyway."
        )
