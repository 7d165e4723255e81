"""Example: mvdzoo export edge-mnist -o edge-mnist.onnx"""

from mvdzoo.cli import options


def command(model: options.Model, out: options.Output) -> None:
    """Write the model as ONNX, with a dynamic batch."""
    from mvdzoo.export import export_onnx

    export_onnx(options.open_model(model, "cpu"), out)
