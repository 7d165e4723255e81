"""Example: mvdzoo complete run/ photos/ -o drawn/"""

from typer import echo

from mvdzoo.cli import options
from mvdzoo.outputs import file_name


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Draw each item's missing views, as OUT/<view>/<id>.png. Existing files are never replaced."""
    from mvdzoo.data.inputs import Inputs
    from mvdzoo.generation import incomplete_views
    from mvdzoo.grids import save_image, to_image

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    inputs = Inputs(data, loaded.config)
    targets = {
        (view, row): out / file_name(view) / f"{file_name(data.ids[row])}.png"
        for view in incomplete_views(inputs)
        for row in (~inputs.present(view)).nonzero()[0].tolist()
    }
    if taken := next((path for path in targets.values() if path.exists()), None):
        raise FileExistsError(f"{taken} already exists. Choose an empty folder.")
    completed = loaded.complete(data)
    for (view, row), path in targets.items():
        save_image(to_image(completed[view][row]), path)
    echo(f"Drew {len(targets)} missing views into {out}")
