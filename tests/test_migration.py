"""Small models written by commits b7a1de3 (format 1) and 46e236b (2), with their outputs."""

import pytest
from helpers import ROOT
from safetensors import safe_open
from safetensors.torch import load_file
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler


def outputs(model, these, those):
    first, second = model.view_names[:2]
    x = {first: [these[0], None, *these[2:]], second: [None, *those[1:]]}
    encoding = model.encode(x)
    plain = {"consistent": encoding.consistent, "probs": encoding.probs}
    if model.decoders is None:
        return plain, encoding.familiarity
    by_view = {
        "specific": encoding.specific,
        "generated": model.generate([0, 1, 2], seed=0),
        "restyled": model.generate([2, 1, 0, 1], specific=encoding.specific),
        "completed": model.complete(x),
    }
    found = {f"{kind}.{v}": x for kind, views in by_view.items() for v, x in views.items()}
    return found | plain, encoding.familiarity


@pytest.mark.parametrize(
    "name", ["compact", "fine-tuned", pytest.param("frozen", marks=pytest.mark.backbone)]
)
def test_format_1_gives_the_same_codes_probabilities_and_pictures(name, tmp_path):
    folder = ROOT / "tests/format_1" / name
    expected = load_file(folder / "outputs.safetensors")
    pictures = expected.pop("pictures")
    opened = MultiViewDisentangler.from_pretrained(folder)
    opened.save_pretrained(tmp_path)
    for model in (opened, MultiViewDisentangler.from_pretrained(tmp_path)):
        found, familiarity = outputs(model, pictures, pictures[[0, 1, 3, 2]])
        assert familiarity.isnan().all()
        assert_close(found, expected, atol=1e-3, rtol=1e-3, equal_nan=True)


@pytest.mark.parametrize(
    "name",
    [
        "styled",
        "vectors",
        *(pytest.param(n, marks=pytest.mark.backbone) for n in ("photos", "mixed")),
    ],
)
def test_format_2_gives_the_same_results_and_fingerprint(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MVDZOO_FLOAT32", "1")
    folder = ROOT / "tests/format_2" / name
    expected = load_file(folder / "outputs.safetensors")
    with safe_open(folder / "outputs.safetensors", "pt") as file:
        fingerprint = file.metadata()["fingerprint"]
    inputs = expected.pop("first"), expected.pop("second")
    opened = MultiViewDisentangler.from_pretrained(folder)
    opened.save_pretrained(tmp_path)
    for model in (opened, MultiViewDisentangler.from_pretrained(tmp_path)):
        found, found["familiarity"] = outputs(model, *inputs)
        assert_close(found, expected, atol=1e-3, rtol=1e-3, equal_nan=True)
        assert model.fingerprint() == fingerprint
