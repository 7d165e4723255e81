"""Example: mvdzoo demo -o digits.png"""

from pathlib import Path

from typer import echo

from mvdzoo.cli import options


def command(out: options.Output = Path("generated.png"), device: options.Device = None) -> None:
    """Cluster a sample of real digits, and draw new ones."""
    from mvdzoo.demo import run_demo

    echo(run_demo(out, device))
