"""Example: mvdzoo report edge-mnist digits/ -o report.html"""

import json
from pathlib import Path

from mvdzoo.cli import options


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output = Path("report.html"),
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write one offline page that shows what the model sees in the data."""
    from mvdzoo.report import write_report

    record = Path(model, "training.json")
    losses = json.loads(record.read_bytes())["losses"] if record.is_file() else None
    write_report(
        options.open_model(model, device),
        options.open_data(input, pattern, skip, out),
        out,
        losses=losses,
    )
