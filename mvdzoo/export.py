"""Export to ONNX."""

from importlib.util import find_spec

import torch

from mvdzoo.files import PathLike, atomic_path
from mvdzoo.model import MultiViewDisentangler


def export_onnx(model: MultiViewDisentangler, path: PathLike) -> None:
    """Write `model.forward` with a dynamic batch, and one input per view named after it."""
    if find_spec("onnxscript") is None:
        raise ModuleNotFoundError('ONNX export needs an extra: pip install ".[onnx]" in a clone.')
    config = model.config
    example = {view.name: torch.rand(2, *view.shape, device=model.device) for view in config.views}
    batch = torch.export.Dim("batch")
    with atomic_path(path) as scratch:
        torch.onnx.export(
            model.eval(),
            kwargs={"x": example},
            f=scratch,
            input_names=list(example),
            output_names=list(model(example)),
            dynamic_shapes={"x": {view: {0: batch} for view in example}},
            external_data=False,
            verbose=False,
        )
