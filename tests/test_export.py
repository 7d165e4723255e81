import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.export import export_onnx

CLOSE = {"atol": 1e-2, "rtol": 1e-3}  # the codes are of unit scale


@pytest.mark.parametrize(
    "name", ["edge-mnist", "coil-100", pytest.param("eth-80", marks=pytest.mark.backbone)]
)
def test_onnx_matches_torch_at_any_batch_size(name, tmp_path):
    model = MultiViewDisentangler.from_pretrained(name)
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for count in (1, 5):
        drawn = model.generate(range(count), seed=0)
        x = {v: torch.nn.functional.interpolate(p, model.config.size) for v, p in drawn.items()}
        expected = model(x)
        outputs = session.run(list(expected), {view: p.numpy() for view, p in x.items()})
        assert_close([torch.tensor(output) for output in outputs], list(expected.values()), **CLOSE)


def test_forward_exports_and_compiles(model, images):
    x = images[:6] / 255
    program = torch.export.export(model, (x[:3],), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    assert_close(program.module()(x), model(x), **CLOSE)
    with torch.no_grad():
        assert_close(torch.compile(model, fullgraph=True)(x), model(x), **CLOSE)
