import json
from functools import partial

import pytest
import torch
from helpers import ROOT, accuracy, python
from sklearn.datasets import load_digits

from mvdzoo import MultiViewDisentangler, list_models
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.config import PHOTO_DIMS
from mvdzoo.data.public import load_public, load_sample
from mvdzoo.evaluation import clustering_scores, evaluate
from mvdzoo.evaluation.scores import k_means_scores
from mvdzoo.training import load_recipe
from mvdzoo.zoo import retraining
from mvdzoo.zoo.retraining import name_clusters

TRAINED = [name for name in list_models() if name not in PHOTO_DIMS]
ZOO = [pytest.param(n, marks=pytest.mark.backbone) if n == "eth-80" else n for n in TRAINED]
load = MultiViewDisentangler.from_pretrained


def test_the_zoo_fits_in_40_megabytes():
    assert 1e6 < sum(path.stat().st_size for path in WEIGHTS_FOLDER.rglob("*.*")) < 40e6


@pytest.mark.parametrize("name", ZOO)
def test_every_model_follows_its_recipe_and_recognises_what_it_draws(name):
    model, recipe = load(name), load_recipe(name)
    assert (model.config.encoder, model.config.vae) == (recipe.slimmed_encoder(), recipe.vae)
    assert f"# {name}\n" in model.card
    asked = torch.arange(model.n_clusters).repeat(100 // model.n_clusters)
    assert accuracy(model.cluster(model.generate(asked, seed=0)), asked) > 0.6


@pytest.mark.parametrize("name", [name for name in TRAINED if name != "eth-80"])
def test_one_item_alone_gets_the_code_that_it_gets_in_a_batch(name):
    model = load(name)
    view, pictures = next(iter(model.generate(range(10), seed=0).items()))
    alone = torch.cat([model.encode_consistent({view: one}) for one in pictures.split(1)])
    torch.testing.assert_close(alone, model.encode_consistent({view: pictures}), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "least"), [("edge-mnist", 98), ("edge-fmnist", 73)])
def test_the_bundled_samples(name, least):
    assert evaluate(load(name), load_sample(name), quick=True)["head"]["acc"] >= least


@pytest.mark.public_data
@pytest.mark.parametrize("name", ZOO)
def test_the_shipped_weights_score_what_the_docs_say(name, data_root):
    model, test = load(name), load_public(name, "test", data_root)
    recorded = json.loads((ROOT / "benchmarks/results" / f"{name}.json").read_text())["scores"]
    named = [model.cluster_names[cluster] for cluster in model.cluster(test)]
    right = sum(found == label for found, label in zip(named, test.labels, strict=True))
    measured = clustering_scores(test.labels, named)["acc"]
    assert measured == pytest.approx(recorded["head"]["acc"], abs=0.05)
    # ACC matches clusters to classes afresh, while the names come from the training split.
    assert 100 * right / len(test) > measured - 1
    published = json.loads((ROOT / "benchmarks/published.json").read_text())
    if name in ("edge-mnist", "edge-fmnist", "coil-20"):
        (paper,) = (row["acc"] for row in published[name] if row["method"] == "DMRIB")
        assert 100 * right / len(test) > paper


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "least"),
    [("edge-mnist", 99), ("edge-fmnist", 80), ("coil-20", 99), ("coil-100", 96)],
)
def test_k_means_on_the_codes_as_returned(name, least, data_root):
    test = load_public(name, "test", data_root)
    codes = load(name).encode(test)
    joined = torch.cat([codes.consistent, *codes.specific.values()], 1).numpy()
    assert k_means_scores(joined, test.labels)["acc"] >= least


def test_edge_mnist_knows_digits_from_other_things(model, digits):
    def unfamiliar(x):
        return (model.familiarity(x) < 0.5).float().mean()

    assert unfamiliar(digits) <= 0.03
    assert unfamiliar(load_digits().images[:200] / 16) < 0.3
    assert unfamiliar(load_sample("edge-fmnist")) >= 0.9
    assert unfamiliar(torch.linspace(0, 1, 9).view(9, 1, 1).expand(9, 40, 40)) == 1


@pytest.mark.public_data
def test_edge_mnist_from_both_views_either_or_a_mix(model, data_root):
    test = load_public("edge-mnist", "test", data_root)
    labels = torch.tensor([int(label) for label in test.labels])
    assert accuracy(model.cluster(test), labels) >= 0.99
    for view, pictures in test.views.items():
        assert accuracy(model.cluster({view: pictures}), labels) >= 0.985
    mixed = {
        view: [None if item % 3 == gap else picture for item, picture in enumerate(pictures)]
        for gap, (view, pictures) in enumerate(test.views.items())
    }
    assert accuracy(model.cluster(mixed), labels) >= 0.98


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "sizes"), [("coil-20", (600, 120)), ("coil-100", (2000, 400)), ("eth-80", (728, 312))]
)
def test_no_picture_is_in_both_splits(name, sizes, data_root):
    train, test = (load_public(name, split, data_root) for split in ("train", "test"))
    assert (len(train), len(test)) == sizes
    paths = [row.path for split in (train, test) for row in split.rows()]
    assert len(set(paths)) == len(paths)


def test_cards_and_docs_carry_the_recorded_figures():
    stale = "[p.name for p, text in write_docs.texts().items() if p.read_text('utf-8') != text]"
    assert (
        python("-c", f"import write_docs; print({stale})", cwd=ROOT / "benchmarks").stdout == "[]\n"
    )


@pytest.mark.parametrize("name", ["edge-mnist", "edge-fmnist"])  # plain and styled decoders
def test_naming_clusters_only_renumbers_them(name):
    model, renamed, sample = load(name), load(name), load_sample(name)
    images = sample.views["image"][:100]
    name_clusters(renamed, sample, list(reversed(model.cluster_names)))
    assert torch.equal(renamed.cluster(images), 9 - model.cluster(images))
    torch.testing.assert_close(renamed.encode_consistent(images), model.encode_consistent(images))
    torch.testing.assert_close(renamed.generate([2], seed=0), model.generate([7], seed=0))
    torch.testing.assert_close(renamed.encode_specific(images), model.encode_specific(images))


@pytest.mark.backbone
@pytest.mark.public_data
def test_retraining_saves_a_model_with_named_clusters(data_root, tmp_path, monkeypatch):
    monkeypatch.setattr(retraining, "fit", partial(retraining.fit, effort=0.002))
    retraining.retrain("coil-20", tmp_path, root=data_root)
    model, test = load(tmp_path), load_public("coil-20", "test", data_root)
    assert model.cluster_names == load("coil-20").cluster_names
    named = [model.cluster_names[cluster] for cluster in model.cluster(test)]
    assert sum(map(str.__eq__, named, test.labels)) > 0.3 * len(test)
