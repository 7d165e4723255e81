"""Example: mvdzoo export edge-mnist -o edge-mnist.onnx"""

from typing import Annotated

from typer import Option

from mvdzoo.cli import options


def command(
    model: options.Model,
    out: options.Output,
    uint8: Annotated[bool, Option("--uint8", help="Take decoded photos of any size.")] = False,
) -> None:
    """Write the model as ONNX, with a dynamic batch."""
    from mvdzoo.export import export_onnx

    export_onnx(options.open_model(model, "cpu"), out, uint8=uint8)
