"""`format_1/` holds small models written by commit b7a1de3, with the outputs that it gave."""

import pytest
from helpers import ROOT
from safetensors.torch import load_file
from torch.testing import assert_close

from mvdzoo import MultiViewDisentangler


def outputs(model, pictures):
    first, second = model.view_names[:2]
    a, b, c, d = pictures
    x = {first: [a, None, c, d], second: [None, b, d, c]}
    encoding = model.encode(x)
    by_view = {
        "specific": encoding.specific,
        "generated": model.generate([0, 1, 2], seed=0),
        "restyled": model.generate([2, 1, 0, 1], specific=encoding.specific),
        "completed": model.complete(x),
    }
    found = {f"{kind}.{v}": x for kind, views in by_view.items() for v, x in views.items()}
    return found | {"consistent": encoding.consistent, "probs": encoding.probs}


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
        assert model.familiarity(pictures).isnan().all()
        assert_close(outputs(model, pictures), expected, atol=1e-3, rtol=1e-3, equal_nan=True)
