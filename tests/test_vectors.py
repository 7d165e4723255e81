"""Fitting on feature vectors, and the model that results."""

import pickle
import re
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_cli import run, table

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.clustering.kernels import KernelBasis
from mvdzoo.data import read_dataset
from mvdzoo.estimator import MultiViewClustering
from mvdzoo.evaluation import clustering_scores, evaluate
from mvdzoo.training import fit
from mvdzoo.training.vectors import sample


def make_views(count=300, seed=0):
    """Four classes, sorted. The views share a style, and have units far apart."""
    shape, rng = np.random.default_rng(0), np.random.default_rng(seed)
    labels = np.arange(count) * 4 // count
    hidden = np.c_[5 * np.eye(4)[labels], rng.normal(size=(count, 3))]
    genes = hidden @ shape.normal(size=(7, 30)) + rng.normal(size=(count, 30))
    lipids = np.tanh(hidden @ shape.normal(size=(7, 8)) / 4) + 0.1 * rng.normal(size=(count, 8))
    return {"genes": genes * np.logspace(-3, 3, 30), "lipids": 1e6 + 1e5 * lipids}, labels


def make_texts(count, width, seed):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    topical = 40 * labels[:, None] + rng.integers(40, size=(count, 8))
    words = np.c_[topical, rng.integers(width, size=(count, 20))]
    places = np.repeat(np.arange(count), 28), words.ravel()
    return sparse.csr_array((np.ones(words.size), places), shape=(count, width)), labels


def accuracy(labels, clusters):
    return clustering_scores(labels, clusters)["acc"]


def quick(views, n_clusters=4, **options):
    return fit(views, n_clusters, **{"decoders": False, "progress": False} | options)


ROOT = Path(__file__).parents[1]
VIEWS, LABELS = make_views()
NEW, NEW_LABELS = make_views(120, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return quick(VIEWS, decoders=True)


def test_seen_and_new_items_are_clustered_from_any_view(fitted):
    assert accuracy(LABELS, fitted.cluster(VIEWS)) > 98
    assert accuracy(NEW_LABELS, fitted.cluster(NEW)) > 98
    for view in NEW:
        assert (fitted.cluster({view: NEW[view]}) == fitted.cluster(NEW)).float().mean() > 0.93


def test_a_saved_model_gives_the_same_results_in_any_precision(fitted, tmp_path):
    fitted.save_pretrained(tmp_path)
    loaded = MultiViewDisentangler.from_pretrained(tmp_path)
    assert loaded.view_weights == fitted.view_weights
    assert loaded.variance_shares == fitted.variance_shares
    for field in ("consistent", "probs", "specific", "familiarity"):
        torch.testing.assert_close(*(getattr(m.encode(NEW), field) for m in (loaded, fitted)))
    given_view = {"genes": NEW["genes"]}
    expected = fitted.complete(given_view)
    torch.testing.assert_close(loaded.complete(given_view), expected)
    torch.testing.assert_close(loaded.half().complete(given_view), expected, rtol=1e-2, atol=0)


@given(st.lists(st.tuples(st.integers(0, 119), st.sampled_from([None, *NEW])), max_size=6))
def test_results_do_not_depend_on_the_other_items(fitted, picks):
    given_views = {v: [None if v == gap else NEW[v][row] for row, gap in picks] for v in NEW}
    found = fitted.encode(given_views)
    assert len(found.consistent) == len(picks)
    for index, (row, gap) in enumerate(picks):
        alone = fitted.encode({view: NEW[view][row] for view in NEW if view != gap})
        torch.testing.assert_close(found.consistent[index], alone.consistent[0], atol=0.02, rtol=0)
        assert [v for v in NEW if found.specific[v][index].isnan().all()] == [gap] * bool(gap)


def test_completion_beats_the_clusters_mean_and_ridge_in_the_users_units(fitted):
    given_view = {"genes": NEW["genes"]}
    clusters, scale = fitted.cluster(VIEWS).numpy(), VIEWS["genes"].std(0)
    means = np.stack([VIEWS["lipids"][clusters == cluster].mean(0) for cluster in range(4)])
    ridge = RidgeCV().fit(VIEWS["genes"] / scale, VIEWS["lipids"])
    ours, *others = (
        np.square(guess - NEW["lipids"]).mean()
        for guess in (
            fitted.complete(given_view)["lipids"].numpy(),
            means[fitted.cluster(given_view)],
            ridge.predict(NEW["genes"] / scale),
        )
    )
    assert ours < min(others)


def test_completion_keeps_the_rows_that_were_given(fitted):
    lipids = NEW["lipids"].astype(np.float32)
    lipids[::2] = np.nan
    completed = fitted.complete({"genes": NEW["genes"], "lipids": lipids})
    assert list(completed) == ["lipids"]
    assert completed["lipids"].isfinite().all()
    assert np.array_equal(completed["lipids"][1::2], lipids[1::2])


def test_generated_items_belong_to_their_cluster_and_keep_a_given_style(fitted):
    ids = torch.arange(4).repeat(25)
    drawn = fitted.generate(ids, seed=0)
    assert (fitted.cluster(drawn) == ids).float().mean() > 0.95
    assert (fitted.familiarity(drawn) > 0.5).float().mean() > 0.8
    torch.testing.assert_close(fitted.generate(ids, seed=0), drawn)
    np.testing.assert_allclose(drawn["lipids"].std(0), VIEWS["lipids"].std(0), rtol=0.25)
    codes = fitted.encode_specific(NEW)
    styled, plain = (
        fitted.generate(fitted.cluster(NEW), specific={v: scale * codes[v] for v in NEW})["lipids"]
        for scale in (1, 0)
    )
    errors = [np.square(x.numpy() - NEW["lipids"]).mean() for x in (styled, plain)]
    assert errors[0] < 0.8 * errors[1]


def test_other_data_is_unfamiliar(fitted):
    assert (fitted.familiarity(NEW) > 0.5).float().mean() > 0.9
    assert (fitted.familiarity({view: x[:, ::-1] for view, x in NEW.items()}) < 0.5).all()


def test_a_gallery_finds_an_item_from_its_other_view(fitted):
    gallery = Gallery(fitted)
    gallery.add({"genes": NEW["genes"]}, ids=list(map(str, range(120))))
    _, found = gallery.search({"lipids": NEW["lipids"]}, top=5)
    assert np.mean([str(row) in ids for row, ids in enumerate(found)]) > 0.6  # a cluster gives 1/6


@pytest.mark.parametrize("real", [["genes", "lipids"], ["genes"]])
@pytest.mark.parametrize("correlated", [False, True])
def test_a_view_of_noise_does_not_count(real, correlated, caplog):
    rng = np.random.default_rng(3)
    noise = (
        rng.normal(size=(300, 5)) @ rng.normal(size=(5, 50))
        if correlated
        else rng.random((300, 50))
    )
    views = {"noise": noise} | {view: VIEWS[view] for view in real}
    model = quick(views)
    assert model.view_weights["noise"] == 0
    assert sum(model.view_weights.values()) == pytest.approx(1, abs=1e-3)
    assert "'noise'" in caplog.text
    assert not model.mismatch(views)["noise"].any()
    assert accuracy(LABELS, model.cluster(views)) > 97


def test_half_of_the_items_may_be_incomplete():
    views = {view: x.copy() for view, x in VIEWS.items()}
    views["genes"][::4], views["lipids"][1::4] = np.nan, np.nan
    model = quick(views, decoders=True)
    assert accuracy(LABELS, model.cluster(views)) > 96
    assert all(values.isfinite().all() for values in model.complete(views).values())


def test_constant_columns_change_nothing_and_a_constant_view_is_named():
    padded = {view: np.c_[x, np.full(300, -7.1)] for view, x in VIEWS.items()}
    assert accuracy(LABELS, quick(padded).cluster(padded)) > 98
    with pytest.raises(ValueError, match=r"'flat' is constant"):
        quick(VIEWS | {"flat": np.ones((300, 3))})


def test_wide_sparse_views_are_never_dense_whole():
    (first, labels), (second, _) = make_texts(1200, 50_000, 0), make_texts(1200, 300, 1)
    tracemalloc.start()
    model = quick([first, second], 3)
    clusters = model.cluster([first, second])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 1200 * 50_000 / 2
    assert accuracy(labels, clusters) > 98


def test_the_container_of_a_matrix_changes_nothing():
    text, _ = make_texts(150, 400, 0)
    forms = (text.tocoo(), text.toarray(), torch.from_numpy(text.toarray()).to_sparse())
    first, *others = (quick({"text": form}, 3).encode_consistent(form) for form in forms)
    for codes in others:
        torch.testing.assert_close(codes, first)


def test_a_large_set_is_fitted_on_a_sample_that_has_its_rare_view(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ITEMS", 100)
    monkeypatch.setattr(sample, "_FEWEST_PER_VIEW", 40)
    views, labels = make_views(4000)
    views["lipids"][np.arange(4000) % 100 > 0] = np.nan
    model = quick(views)
    assert model.config.kernels[0].landmarks <= 140
    assert model.config.kernels[1].landmarks == 40
    assert accuracy(labels, model.cluster(views)) > 97


@pytest.mark.parametrize(("count", "n_clusters"), [(4, 1), (4, 4), (5, 2), (12, 4)])
def test_tiny_sets_give_finite_results(count, n_clusters):
    views, _ = make_views(count)
    views["lipids"] = views["lipids"][:, :1]
    model = quick(views, n_clusters, decoders=True)
    found = model.encode(views)
    drawn = model.complete({"genes": views["genes"]}) | model.generate([0])
    results = found.consistent, found.familiarity, *found.specific.values(), *drawn.values()
    assert all(result.isfinite().all() for result in results)


def test_the_count_of_clusters_is_estimated():
    assert quick(VIEWS, None).n_clusters == 4


def test_small_pictures_mix_with_vectors(images, labels, tmp_path):
    text = 4 * np.eye(10)[labels[:300]] + np.random.default_rng(0).normal(size=(300, 10))
    pictures = [None if row % 7 == 0 else image for row, image in enumerate(images[:300])]
    quick({"digit": pictures, "text": text}, 10, decoders=True, out=tmp_path)
    model = MultiViewDisentangler.from_pretrained(tmp_path)
    assert accuracy(labels[:300], model.cluster({"digit": pictures, "text": text})) > 90
    assert accuracy(labels[300:500], model.cluster({"digit": images[300:500]})) > 70
    assert model.complete({"text": text[:3]})["digit"].shape == (3, 1, 28, 28)
    assert model.complete({"digit": images[:3]})["text"].shape == (3, 10)


@pytest.mark.backbone
def test_photos_mix_with_vectors_through_the_backbone(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(16) % 2
    stripes = np.where(np.arange(64) // 4 % 2, 200, 0)[:, None, None] + np.zeros((64, 64, 3))
    photos = [(stripes.swapaxes(0, 1) if label else stripes) for label in labels]
    photos = (np.stack(photos) + rng.integers(40, size=(16, 64, 64, 3))).astype(np.uint8)
    views = {"text": 8 * labels[:, None] + rng.normal(size=(16, 5)), "photo": photos}
    quick(views, 2, decoders=True, backbone="photos-small").save_pretrained(tmp_path)
    model = MultiViewDisentangler.from_pretrained(tmp_path)
    assert model.config.picture_encoder.frozen
    assert accuracy(labels, model.cluster({"photo": photos})) == 100
    assert model.generate([1])["photo"].shape == (1, 3, 64, 64)


def test_wrong_input_is_explained(fitted, model):
    with pytest.raises(ValueError, match="'genes' has 29 columns"):
        fitted.cluster({"genes": NEW["genes"][:, 1:]})
    with pytest.raises(ValueError, match="Got 1 unnamed views"):
        fitted.cluster([NEW["genes"]])
    with pytest.raises(ValueError, match="takes pictures"):
        model.cluster(read_dataset(NEW))
    with pytest.raises(ValueError, match="Item '0' has no view"):
        quick({view: np.r_[x[:1] * np.nan, x] for view, x in VIEWS.items()})
    with pytest.raises(ValueError, match="Leave out base"):
        quick(VIEWS, base=fitted)


@given(st.integers(0, 1000), st.floats(0.01, 10))
def test_left_out_predictions_are_those_of_refitting(seed, ridge):
    generator = torch.Generator().manual_seed(seed)
    points, targets = torch.randn(2, 12, 2, generator=generator)
    basis = KernelBasis.of(points, points[:6], torch.ones(12, dtype=torch.bool))
    found = basis.predict_left_out(targets, torch.tensor(ridge))
    features = (basis.components * basis.variances.sqrt()).double().numpy()
    refitted = RidgeCV([ridge], cv=2).fit(features[1:], targets[1:]).predict(features[:1])
    np.testing.assert_allclose(found[:1], refitted, atol=2e-3)


def test_the_estimator_follows_scikit_learn():
    views, estimator = list(VIEWS.values()), MultiViewClustering(n_clusters=4, random_state=0)
    with pytest.raises(NotFittedError):
        estimator.predict(views)
    assert clone(estimator).get_params() == {"n_clusters": 4, "random_state": 0, "decoders": False}
    labels = estimator.fit_predict(views)
    assert np.array_equal(labels, quick(views).cluster(views))
    assert np.array_equal(pickle.loads(pickle.dumps(estimator)).predict(views), labels)
    assert estimator.transform(views).shape == (300, len(estimator.get_feature_names_out()))
    pipeline = make_pipeline(FunctionTransformer(lambda Xs: Xs[::-1]), clone(estimator))
    assert accuracy(NEW_LABELS, pipeline.fit(views).predict(list(NEW.values()))) > 98


def test_evaluate_scores_both_codes(fitted):
    scores = evaluate(fitted, read_dataset(NEW, labels=NEW_LABELS))
    assert min(scores[name]["acc"] for name in ("head", "k_means_sp", "svm_sp")) > 95
    assert scores["specific"]["lipids"]["linear_probe"] < 60
    assert scores["view_weights"] == fitted.view_weights


def test_the_command_line_from_a_folder_of_tables(tmp_path):
    (folder := tmp_path / "lab").mkdir()
    for view, first in (("genes", 0), ("lipids", 5)):
        header = ",".join(["id", *(f"{view}{i}" for i in range(NEW[view].shape[1]))])
        rows = np.c_[np.arange(120), NEW[view]][first:]
        np.savetxt(folder / f"{view}.csv", rows, "%.9g", ",", header=header, comments="")
    run("fit", folder, "-k", 4, "-o", model := tmp_path / "model")
    run("cluster", model, folder, "-o", folder / "clusters.csv")
    found = table(run("cluster", model, folder))
    assert accuracy(NEW_LABELS, [row["cluster"] for row in found]) > 97
    with pytest.raises(ValueError, match="would replace the input"):
        run("cluster", model, folder, "-o", folder / "genes.csv")
    run("complete", model, folder, "-o", tmp_path / "drawn")
    drawn = table((tmp_path / "drawn/lipids.csv").read_text())
    assert [row["id"] for row in drawn] == list("01234")
    assert float(drawn[0]["lipids0"]) == pytest.approx(NEW["lipids"][0, 0], rel=0.05)
    run("generate", model, 3, 1, "-o", tmp_path / "new.npz")
    assert [row["cluster"] for row in table(run("cluster", model, tmp_path / "new.npz"))] == [
        "3",
        "1",
    ]


def test_onnx_export_gives_the_same_codes(fitted, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from mvdzoo.export import export_onnx

    export_onnx(fitted, tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (codes,) = session.run(["consistent"], {view: x.astype("f4") for view, x in NEW.items()})
    np.testing.assert_allclose(codes, fitted.encode_consistent(NEW), atol=0.02)


def test_the_example_takes_a_mat_file_to_a_plot(tmp_path, monkeypatch, capsys):
    io.savemat(tmp_path / "a.mat", {"X1": NEW["genes"], "X2": NEW["lipids"].T, "gt": NEW_LABELS})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["features.py", "a.mat", "4"])
    runpy.run_path(ROOT / "examples/features.py")
    assert float(re.search(r"'acc': ([\d.]+)", capsys.readouterr().out)[1]) > 97
    assert (tmp_path / "clusters.png").stat().st_size > 5000


def separated(sizes, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    centres = [2 * rng.normal(size=(len(sizes), width)) for width in (20, 12)]
    return [x[labels] + rng.normal(size=(len(labels), x.shape[1])) for x in centres], labels


@pytest.mark.parametrize("sizes", [(280, 10, 10), (200, 60, 15, 6)])
def test_rare_groups_get_their_own_clusters(sizes):
    views, labels = separated(sizes)
    assert accuracy(labels, quick(views, len(sizes)).cluster(views)) == 100


def test_links_of_few_entries_a_row_are_clustered():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    popularity, links = rng.pareto(1.5, 600) + 0.3, np.zeros((600, 600))
    for item in np.repeat(np.arange(600), 3):
        chances = popularity * np.where(labels == labels[item], 1, 0.05)
        links[item, rng.choice(600, p=chances / chances.sum())] = 1
    assert accuracy(labels, quick({"links": links + links.T}, 3).cluster(links + links.T)) > 90


def test_doubtful_fits_are_told(caplog):
    views, _ = separated((40, 40, 40))
    quick(views, 3)
    assert not caplog.text
    quick([views[0], np.random.default_rng(1).permutation(views[1])], 3)
    assert "rows in the same order" in caplog.text
    assert quick(separated([150])[0], None).n_clusters == 1
    assert "no clear groups" in caplog.text
    quick([np.repeat(view[::40], 10, 0) for view in views], 5)
    assert "fill only 3 of 5" in caplog.text


def with_holes(views, share=0.1):
    rng = np.random.default_rng(0)
    return {v: np.where(rng.random(x.shape) < share, np.nan, x) for v, x in views.items()}


def test_missing_cells_are_guessed_from_the_rest_of_their_row():
    holed, new = with_holes(VIEWS), with_holes(NEW)
    holed["genes"][:, 0] = np.nan
    model = quick(holed, decoders=True)
    found = model.encode(new)
    assert accuracy(NEW_LABELS, found.probs.argmax(1)) > 98
    assert all(codes.isfinite().all() for codes in found.specific.values())
    alone = model.encode_consistent({view: x[:1] for view, x in new.items()})
    torch.testing.assert_close(alone, found.consistent[:1], atol=0.02, rtol=0)
    new["lipids"][0] = np.nan
    completed, truth = model.complete(new)["lipids"].numpy()[1:], NEW["lipids"][1:]
    gaps = np.isnan(new["lipids"][1:])
    assert np.array_equal(completed[~gaps], truth[~gaps].astype(np.float32))
    assert np.square(completed - truth)[gaps].mean() < 0.5 * truth.var(0).mean()


def test_missing_cells_leave_word_counts_sparse():
    text, labels = make_texts(150, 400, 0)
    holed = with_holes({"text": text.toarray()})
    model = quick(holed, 3, decoders=True)
    assert model.config.kernels[0].scaling == "tf-idf"
    assert accuracy(labels, model.cluster(holed)) > 95


def test_factors_and_shares_tell_what_is_shared_from_what_is_specific():
    rng = np.random.default_rng(0)
    kind, (style, own) = np.arange(500) % 2, rng.normal(size=(2, 500, 1))
    shared = 3 * kind[:, None] + style
    genes = np.c_[np.repeat(shared, 10, 1), np.repeat(own, 10, 1)] + rng.normal(0, 0.2, (500, 20))
    views = {
        "genes": pd.DataFrame(genes, columns=[f"{n}{i}" for n in "ab" for i in range(10)]),
        "lipids": pd.DataFrame(shared + rng.normal(0, 0.2, (500, 6)), columns=list("uvwxyz")),
    }
    model = quick(views, 2, decoders=True)
    codes, shares = model.encode_specific(views), model.variance_shares
    guessed = cross_val_predict(RidgeCV(), views["lipids"], codes["genes"].numpy())
    assert r2_score(codes["genes"], guessed, multioutput="raw_values").max() < 0.1
    assert shares["genes"]["shared"] == pytest.approx(0.5, abs=0.15)
    assert shares["lipids"]["shared"] > 0.95
    assert sum(shares["genes"].values()) == pytest.approx(1, abs=1e-3)
    table = model.loadings(views)["genes"]
    assert set(table["specific0"].abs().nlargest(10).index.str[0]) == {"b"}
    assert set(table["shared0"].abs().nlargest(10).index.str[0]) == {"a"}
    expected = np.corrcoef(genes[:, 12], codes["genes"][:, 1])[0, 1]
    assert table.loc["b2", "specific1"] == pytest.approx(expected, abs=1e-4)
    assert "specific6" not in model.loadings(views)["lipids"]


def test_wide_views_of_few_items_share_only_what_they_have_in_common():
    rng = np.random.default_rng(0)
    noises = [rng.normal(size=(60, width)) for width in (1000, 400)]
    assert all(x["shared"] < 0.1 for x in quick(noises, 2, decoders=True).variance_shares.values())
    hidden = rng.normal(size=(60, 4)) / 2
    views = [noise + hidden @ rng.normal(size=(4, noise.shape[1])) for noise in noises]
    for shares in quick(views, 2, decoders=True).variance_shares.values():
        assert shares["shared"] == pytest.approx(0.42, abs=0.1)
        assert shares["specific"] > 0.1


def test_shares_and_loadings_say_which_model_has_them(model, images):
    with pytest.raises(ValueError, match="fitted on feature vectors"):
        model.loadings(images[:3])
    with pytest.raises(ValueError, match="Fit it again"):
        _ = MultiViewDisentangler.from_pretrained(ROOT / "tests/format_2/vectors").variance_shares


def test_the_estimator_passes_scikit_learns_checks():
    # scikit-learn 1.6 cannot import this beside array-api-compat, which anndata brings.
    from sklearn.utils.estimator_checks import check_estimator

    classifiers_only = "it takes whatever has predict_proba for a classifier"
    reasons = {
        "check_estimator_sparse_array": classifiers_only,
        "check_estimator_sparse_matrix": classifiers_only,
        "check_methods_subset_invariance": "float32 rounds a single row differently",
    }
    check_estimator(MultiViewClustering(3), expected_failed_checks=reasons, on_skip=None)


def test_the_estimator_takes_hints():
    hints = np.where(np.arange(120) % 10 == 0, 13 - NEW_LABELS, -1)
    estimator = MultiViewClustering(random_state=0)
    labels = estimator.fit_predict(NEW, hints=hints)
    assert (estimator.classes_[labels].astype(int) == 13 - NEW_LABELS).mean() > 0.97


def test_the_estimator_keeps_the_ids_of_data_frames():
    genes, lipids = (pd.DataFrame(x, range(1000, 1120)).add_prefix(v) for v, x in NEW.items())
    estimator = MultiViewClustering(4, random_state=0).set_output(transform="pandas")
    codes = estimator.fit_transform([genes, lipids[::-1]])
    assert codes.index.equals(genes.index)
    assert list(estimator.ids_) == list(map(str, genes.index))
    assert accuracy(NEW_LABELS, estimator.labels_) > 97
    joined = estimator.transform([genes[:3], lipids[1:5]])
    assert list(joined.index) == ["1000", "1001", "1002", "1003", "1004"]
    np.testing.assert_allclose(joined[1:3], codes[1:3], atol=0.02)
