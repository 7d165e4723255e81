"""Example: mvdzoo list"""

from typer import echo


def command() -> None:
    """List the zoo's models."""
    from mvdzoo.checkpoints.registry import registry

    for name, entry in registry().items():
        download = f" (downloads {entry['download']})" if "download" in entry else ""
        echo(f"{name:<12} {entry['description']}{download}")
