"""Example: mvdzoo report photos shop/ -o report.html"""

import json
from pathlib import Path

from typer import echo

from mvdzoo.cli import knowledge, options

_DEFAULT = Path("report.html")


def command(
    model: options.Model,
    input: options.Input,
    out: options.Output = _DEFAULT,
    n_clusters: options.Groups = None,
    names: knowledge.Names = None,
    hints: knowledge.Hints = None,
    words: knowledge.Words = None,
    pattern: options.Pattern = None,
    skip: options.Skip = False,
    device: options.Device = None,
) -> None:
    """Write one offline page to browse, search, correct and name the groups in the data."""
    from mvdzoo.report import write_report
    from mvdzoo.training.folder import is_our_page

    if out == _DEFAULT and out.is_file() and out.stat().st_size and not is_our_page(out):
        raise FileExistsError(f"{out} was not written by mvdzoo. Move it, or choose another --out.")
    loaded, data = options.open_model(model, device), options.open_data(input, pattern, skip, out)
    path = loaded.source / "training.json" if isinstance(loaded.source, Path) else None
    record = json.loads(path.read_bytes()) if path and path.is_file() else {}
    write_report(
        loaded,
        data,
        out,
        n_clusters=n_clusters,
        names=knowledge.listed(names, out),
        hints=hints,
        words=knowledge.listed(words, out),
        losses=record.get("losses"),
        held_out=record.get("held_out"),
        source=input,
    )
    echo(f"Open {out} in a browser.", err=True)
