import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler
from mvdzoo.export import export_onnx
from mvdzoo.training import fit

CLOSE = {"atol": 1e-2, "rtol": 1e-3}  # the codes are of unit scale


@pytest.mark.parametrize(
    "name", ["edge-mnist", "coil-100", pytest.param("eth-80", marks=pytest.mark.backbone)]
)
def test_onnx_matches_torch_at_any_batch_size(name, tmp_path):
    model = MultiViewDisentangler.from_pretrained(name)
    session = exported(model, tmp_path)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["views"])[0]["size"] == model.config.size
    assert metadata["fingerprint"] == model.fingerprint()
    for count in (1, 5):
        drawn = model.generate(range(count), seed=0)
        x = {v: torch.nn.functional.interpolate(p, model.config.size) for v, p in drawn.items()}
        expected = model(x)
        outputs = session.run(list(expected), {view: p.numpy() for view, p in x.items()})
        assert_close([torch.tensor(output) for output in outputs], list(expected.values()), **CLOSE)


def exported(model, folder, **options):
    export_onnx(model, folder / "model.onnx", **options)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def cosines(session, given, expected):
    return torch.cosine_similarity(torch.tensor(session.run(["consistent"], given)[0]), expected)


@pytest.mark.backbone
def test_a_changed_photos_is_exported_for_uint8_pictures_of_any_size(tmp_path, monkeypatch):
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    model = MultiViewDisentangler.from_pretrained("photos")
    china, flower = load_sample_images().images
    before = model.encode_consistent(Image.fromarray(china))
    model.encoder.towers[0].network.blocks[5].mlp.fc2.weight.data.neg_()
    session, (view,) = exported(model, tmp_path, uint8=True), model.view_names
    for photo in (flower[100:250, 200:400].copy(), china.copy()):
        expected = model.encode_consistent(Image.fromarray(photo))
        assert cosines(session, {view: photo[None]}, expected) > 0.999
    assert torch.cosine_similarity(expected, before) < 0.95


def test_a_vector_model_is_exported(tmp_path):
    rng, kinds = np.random.default_rng(0), np.arange(90) % 3
    views = {
        name: np.float32(4 * rng.normal(size=(3, dim))[kinds] + rng.normal(size=(90, dim)))
        for name, dim in (("genes", 12), ("lipids", 7))
    }
    model = fit(views, 3, progress=False)
    session, some = exported(model, tmp_path), {name: x[:5] for name, x in views.items()}
    encoding = model.encode(some)
    expected = {"consistent": encoding.consistent, "specific_genes": encoding.specific["genes"]}
    outputs = session.run(list(expected), some)
    assert_close([torch.tensor(output) for output in outputs], list(expected.values()), **CLOSE)
    with pytest.raises(ValueError, match="models of photos"):
        export_onnx(model, tmp_path / "other.onnx", uint8=True)


def test_forward_exports_and_compiles(model, images):
    x = images[:6] / 255
    program = torch.export.export(model, (x[:3],), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    assert_close(program.module()(x), model(x), **CLOSE)
    with torch.no_grad():
        assert_close(torch.compile(model, fullgraph=True)(x), model(x), **CLOSE)
