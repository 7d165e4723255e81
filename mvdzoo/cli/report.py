"""Example: mvdzoo report photos shop/ -o report.html"""

import json
from pathlib import Path

from typer import echo

from mvdzoo.cli import options


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output = Path("report.html"),
    n_clusters: options.Groups = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write one offline page to browse, search, check and name the groups in the data."""
    from mvdzoo.report import write_report

    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    record = loaded.source / "training.json" if isinstance(loaded.source, Path) else None
    losses = json.loads(record.read_bytes())["losses"] if record and record.is_file() else None
    write_report(loaded, data, out, n_clusters=n_clusters, losses=losses, source=input)
    echo(f"Open {out} in a browser.", err=True)
