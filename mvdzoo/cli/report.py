"""Example: mvdzoo report photos shop/ -o report.html"""

import json
from pathlib import Path

from typer import echo

from mvdzoo.cli import options

_DEFAULT = Path("report.html")


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output = _DEFAULT,
    n_clusters: options.Groups = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write one offline page to browse, search, check and name the groups in the data."""
    from mvdzoo.report import write_report
    from mvdzoo.training.folder import is_our_page

    if out == _DEFAULT and out.is_file() and out.stat().st_size and not is_our_page(out):
        raise FileExistsError(f"{out} was not written by mvdzoo. Move it, or choose another --out.")
    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    record = loaded.source / "training.json" if isinstance(loaded.source, Path) else None
    losses = json.loads(record.read_bytes())["losses"] if record and record.is_file() else None
    write_report(loaded, data, out, n_clusters=n_clusters, losses=losses, source=input)
    echo(f"Open {out} in a browser.", err=True)
