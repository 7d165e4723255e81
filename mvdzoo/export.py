"""Export to ONNX."""

import json
from dataclasses import asdict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.extras import require_extra
from mvdzoo.files import PathLike, atomic_path
from mvdzoo.inference import for_inference
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.views import PictureView

_DECODE = "Turn each picture upright by its EXIF tag, convert it to sRGB (or grey), on white."
_PREPROCESSING = {
    False: f"{_DECODE} Squeeze it to the view's size with Pillow's BILINEAR filter, which "
    "antialiases, without cropping. Pass float32 N×C×H×W, divided by 255 and not normalised.",
    True: f"{_DECODE} Pass uint8 N×H×W×C, of any size.",
}
_FRAMING = " A view with a frame needs its subject light on black, centred, at the frame's extent."


class _Resizing(nn.Module):
    """The model, for uint8 N×H×W×C pictures of any size."""

    def __init__(self, model: nn.Module, sizes: dict[str, int]) -> None:
        super().__init__()
        self.model, self.sizes = model, sizes

    def forward(self, x: dict[str, Tensor]) -> dict[str, Tensor]:
        prepared = dict(x)
        for view, size in self.sizes.items():
            pictures = x[view].permute(0, 3, 1, 2).float()
            for shape in ((pictures.shape[2], size), (size, size)):  # as Pillow rounds uint8
                pictures = F.interpolate(pictures, shape, mode="bilinear", antialias=True)
                pictures = (pictures + 0.5).floor()
            prepared[view] = pictures / 255
        return dict(self.model(prepared))


def export_onnx(model: MultiViewDisentangler, path: PathLike, *, uint8: bool = False) -> None:
    """Write `model.forward` with a dynamic batch, and one input per view named after it.

    With `uint8`, the file takes N×H×W×C pictures of any size, and resizes them itself.
    Its metadata says how to prepare the input.
    """
    require_extra("onnx")
    views, network = model.config.views, for_inference(model)
    pictures = [view for view in views if isinstance(view, PictureView)]
    resized, is_framed = pictures if uint8 else [], any(view.frame for view in pictures)
    if uint8 and (is_framed or not pictures):
        raise ValueError(
            "uint8 input is for models of photos, which need no framing. Leave it out."
        )
    example = {view.name: torch.rand(2, *view.shape, device=model.device) for view in views}
    outputs = list(network(example))
    batch = torch.export.Dim("batch")
    shapes = {view: {0: batch} for view in example}
    for index, view in enumerate(resized):
        shape = (2, view.size + 1, view.size + 2, view.channels)
        example[view.name] = torch.zeros(shape, dtype=torch.uint8, device=model.device)
        shapes[view.name] |= dict(
            enumerate(torch.export.dims(f"height{index}", f"width{index}"), 1)
        )
    program = torch.onnx.export(
        _Resizing(network, {view.name: view.size for view in resized}).eval(),
        kwargs={"x": example},
        input_names=list(example),
        output_names=outputs,
        dynamic_shapes={"x": shapes},
        verbose=False,
    )
    assert program is not None
    program.model.metadata_props.update(
        views=json.dumps([asdict(view) for view in views]),
        cluster_names=json.dumps(model.cluster_names),
        fingerprint=model.fingerprint(),
    )
    if pictures:
        steps = _PREPROCESSING[uint8] + (_FRAMING if is_framed else "")
        program.model.metadata_props["preprocessing"] = steps
    with atomic_path(path) as scratch:
        program.save(scratch, external_data=False)
