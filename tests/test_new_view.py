"""The kind of view that docs/development.md adds, run as it stands there."""

import re

import numpy as np
import torch
from helpers import ROOT

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.evaluation import clustering_scores
from mvdzoo.training import fit


def test_one_file_adds_a_kind_of_view(tmp_path):
    page, kind = (ROOT / "docs/development.md").read_text("utf-8"), {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], kind)
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    shares = [[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]]
    reads = ["".join(random.choice(list("ACGT"), 200, p=shares[group])) for group in truth]
    traits = 4 * truth[:, None] + random.normal(size=(60, 3))
    data = {"dna": kind["Dna"]([None, *reads[1:]]), "traits": traits}

    fit(data, 2, out=tmp_path, progress=False)
    model, alone = MultiViewDisentangler.from_pretrained(tmp_path), {"dna": kind["Dna"](reads)}
    assert clustering_scores(truth, model.cluster(alone))["acc"] == 100
    assert model.complete(data)["dna"].shape == (60, 16)
    gallery = Gallery(model)
    gallery.add(data)
    found = torch.tensor([int(ids[0]) for ids in gallery.search(alone, top=1)[1]])
    assert found.remainder(2).tolist() == truth.tolist()
