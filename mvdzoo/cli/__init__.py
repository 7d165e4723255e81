"""The command line. Commands import what they need when they run, so `--help` is instant."""

import logging
import sys

import typer

from mvdzoo.cli import making, using

app = typer.Typer(
    help="Separate what the views of an item share from what each view alone has.",
    epilog="Example: mvdzoo cluster edge-mnist digits/ -o clusters.csv",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(using.app)
app.add_typer(making.app)


def main() -> None:
    logger = logging.getLogger("mvdzoo")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        app(prog_name="mvdzoo")
    except (ValueError, TypeError, OSError, ImportError, FloatingPointError) as error:
        message = " ".join(str(error).split()).replace("overwrite=True", "--overwrite")
        sys.exit(f"Error: {message}")
