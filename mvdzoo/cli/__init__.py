"""The command line. Commands import what they need when they run, so `--help` is instant."""

import atexit
import gc
import io
import logging
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from mvdzoo.cli.options import guarded, with_table_options

_OBJECTS_PER_COLLECTION = 200_000  # Python's default is 700 or 2,000
app = typer.Typer(
    help="Separate what the views of an item share from what each view alone has.",
    epilog="Example: mvdzoo cluster edge-mnist digits/ -o clusters.csv",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# A command is the file of its name, whose docstring is its example.
for found in iter_modules(__path__):
    if hasattr(module := import_module(f"{__name__}.{found.name}"), "command"):
        app.command(found.name, epilog=module.__doc__)(with_table_options(guarded(module.command)))


def main() -> None:
    # Collecting among torch's modules, as they load and again at exit, takes a fifth of a start.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        # Redirected, they take the locale's encoding: on Windows cp1252, which lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    logger = logging.getLogger("mvdzoo")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    try:
        app(prog_name="mvdzoo")
    except (ValueError, TypeError, OSError, ImportError, FloatingPointError) as error:
        message = " ".join(str(error).split()).replace("overwrite=True", "--overwrite")
        sys.exit(f"Error: {message}")
