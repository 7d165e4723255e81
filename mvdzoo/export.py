"""Export to ONNX."""

import torch

from mvdzoo.extras import require_extra
from mvdzoo.files import PathLike, atomic_path
from mvdzoo.model import MultiViewDisentangler


def export_onnx(model: MultiViewDisentangler, path: PathLike) -> None:
    """Write `model.forward` with a dynamic batch, and one input per view named after it."""
    require_extra("onnx")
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
