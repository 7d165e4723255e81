"""Names, hints and descriptions."""

import csv
import json
import runpy

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, TINY, accuracy, report_in
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.nn import functional as F
from typer.testing import CliRunner

from mvdzoo import MultiViewDisentangler, Text
from mvdzoo.cli import app
from mvdzoo.clustering import guided
from mvdzoo.clustering.guided import Named, guided_partition
from mvdzoo.data import read_dataset
from mvdzoo.groups.description import effect_sizes
from mvdzoo.groups.guidance import Guidance, read_hints
from mvdzoo.report import write_report
from mvdzoo.training import fit

QUIET = {"progress": False, "device": "cpu"}


def blobs(sizes, spread=0.25):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(labels), 16, generator=torch.Generator().manual_seed(0))
    return torch.eye(16)[labels] + spread * noise, labels


def first_of_each(labels, count):
    return labels.where(guided.turns(labels) < count, -1)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def mice():
    """Three diets stand out. The two sexes cut across them, and are fainter."""
    random, ids = np.random.default_rng(0), [f"{index:03}" for index in range(120)]
    diet, sex = np.arange(120) % 3, np.arange(120) // 60
    hidden = np.c_[3 * np.eye(3)[diet], 2 * sex, -2 * sex]
    tables = {
        view: pd.DataFrame(
            hidden + random.normal(0, 0.3, hidden.shape), pd.Index(ids, name="id")
        ).add_prefix(view)
        for view in ("gene", "lipid")
    }
    return tables, torch.from_numpy(diet), torch.from_numpy(sex)


@pytest.fixture(scope="module")
def diets(mice):
    return fit(mice[0], 3, decoders=False, **QUIET)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=12), st.integers(0, 2), st.booleans())
def test_any_hints_are_kept_even_on_identical_points(given_hints, extra, are_identical):
    points = blobs([len(given_hints)], 0 if are_identical else 1)[0]
    given_hints[0] = 0
    count = len(set(given_hints) - {-1})
    count = min(count + extra, len(points))
    guidance = Guidance.of(list(map(str, range(len(points)))), None, given_hints, count)
    found = guided_partition(points, guidance.hints, None, count)
    for hint, cluster, confidence in zip(
        given_hints, found.clusters, found.confidence, strict=True
    ):
        assert 0 <= confidence <= 1
        assert hint == -1 or guidance.cluster_names[cluster] == str(hint)


@pytest.mark.parametrize("sizes", [(60, 60, 60, 60), (300, 40, 12, 5)])
def test_sizes_are_estimated_and_not_pulled_equal(sizes):
    points, labels = blobs(sizes, 0.18)
    found = guided_partition(points, first_of_each(labels, 2), None, 4)
    assert found.clusters.bincount().tolist() == pytest.approx(sizes, abs=3)
    assert (found.favoured == -1).all()


def test_the_set_mends_a_name_that_attracts_everything_and_a_spare_name_stays_empty():
    points, labels = blobs([40, 40, 40], 0.15)
    noise = 0.008 * torch.randn(120, 4, generator=torch.Generator().manual_seed(1))
    cosines = 0.025 * F.one_hot(labels, 4) + torch.tensor([0.02, 0, 0, -0.02]) + noise
    fit_to_names = torch.ones(120).index_fill(0, torch.tensor([7]), 0.1)
    found = guided_partition(points, torch.full_like(labels, -1), Named(cosines, fit_to_names), 4)
    assert accuracy(cosines.argmax(1), labels) < 0.85
    assert accuracy(found.clusters, labels) > 0.97
    assert found.confidence[7] < 0.5 < found.confidence.median()


def test_other_classes_are_found_beside_the_hinted_ones_the_largest_first():
    points, labels = blobs([30, 40, 60, 20], 0.12)
    hints = first_of_each(labels, 2)
    assert (
        accuracy(guided_partition(points, hints.where(hints < 2, -1), None, 4).clusters, labels)
        > 0.97
    )


def test_a_class_may_have_several_forms_and_items_past_the_sample_follow(monkeypatch):
    monkeypatch.setattr(guided, "_SAMPLE", 150)
    monkeypatch.setattr(guided, "_MOST_HINTS", 20)
    points, forms = blobs([100] * 5, 0.15)
    hints = first_of_each(forms, 6)
    found = guided_partition(points, hints.where(hints < 0, hints % 2), None, 2)
    assert accuracy(found.clusters, forms % 2) > 0.97


def test_hints_that_confirm_fixed_clusters_move_only_what_they_correct():
    fixed = torch.arange(600) % 3
    clusters, hints = (fixed + 1) % 3, torch.full((600,), -1)
    wanted = clusters.clone()
    clusters[[0, 3, 1]], wanted[[0, 3]], hints[0] = torch.tensor([2, 2, 0]), 2, 2
    assert torch.equal(guided.steadied(clusters, fixed, hints, 3), wanted)


def test_a_wrong_hint_is_kept_told_of_and_drags_nothing_along(model, images, labels, caplog):
    hints = first_of_each(labels[:300], 3)
    hints[299] = (labels[299] + 5) % 10
    found = model.assign(images[:300], hints=hints)
    assert (found.clusters[299], found.confidence[299]) == (hints[299], 1)
    assert found.favoured[299] == labels[299]
    assert "'299' looks like" in caplog.text
    assert accuracy(found.clusters, labels[:300]) > 0.95


def test_clusters_follow_the_sorted_names_whatever_form_the_hints_have(mice, diets, tmp_path):
    tables, _, sex = mice
    named = {f"{index:03}": ("male", "female")[sex[index]] for index in range(0, 120, 5)}
    listed = [named.get(f"{index:03}") for index in range(120)]
    rows = "".join(f"{id};{name} ;x\r\n" for id, name in named.items())
    (tmp_path / "hints.csv").write_text(f"\ufeffID;Name;why\r\n{rows}001;;\r\n", "utf-8")
    data = read_dataset(tables)
    for hints in (named, listed, pd.Series(listed), pd.Series(named), tmp_path / "hints.csv"):
        assert accuracy(diets.cluster(data, hints=hints), 1 - sex) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hints": ["a", None]}, "2 hints for 3 items"),
        ({"hints": {"9": "a"}}, "not in the data: '9'"),
        ({"hints": ["-1", "", float("nan")]}, "No item has a hint"),
        ({"hints": [0.5, None, None]}, "name or whole number"),
        ({"hints": ["a", "b", None], "n_clusters": 1}, "2 classes are named"),
        ({"hints": ["a", "b", None], "n_clusters": 4}, "cannot fill"),
        ({"names": ["a", "b"]}, "'photos' does"),
    ],
)
def test_guidance_that_cannot_be_followed_is_refused(model, images, options, message):
    with pytest.raises(ValueError, match=message):
        model.cluster(images[:3], **options)


def test_names_are_a_list_without_repeats_that_covers_the_hints():
    for names, hints, message in (
        ("mug", None, "a list"),
        (["mug", "mug"], None, "twice"),
        (["mug"], ["cup"], "not among the names"),
    ):
        with pytest.raises(ValueError, match=message):
            Guidance.of(["a"], names, hints, None)
    assert Guidance.of(["a", "b"], None, ["1", None], 2).cluster_names == ("1", "1 (unnamed)")


def test_a_hints_file_keeps_odd_text_and_refuses_doubt(tmp_path):
    path = tmp_path / "hints.csv"
    path.write_text('id,name\n007,01\n"\'=a","NA"\nb,"x, y"\n')
    assert read_hints(path) == {"007": "01", "=a": "NA", "b": "x, y"}
    for text, message in (("id,name\na,x\na,y\n", "is both"), ("a,x\nb,y\n", "header id,name")):
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            read_hints(path)


def test_fit_keeps_hinted_classes_for_later_items_and_in_its_report(mice, tmp_path):
    tables, _, sex = mice
    seen, new = (
        {view: table[rows] for view, table in tables.items()}
        for rows in (np.arange(120) % 4 > 0, np.arange(120) % 4 == 0)
    )
    truth = sex[np.arange(120) % 4 > 0]
    hints = [("male", "female")[s] if index % 4 == 0 else None for index, s in enumerate(truth)]
    hints[1] = "female"  # against the data
    fit(seen, hints=hints, out=tmp_path, **QUIET)
    model = MultiViewDisentangler.from_pretrained(tmp_path)
    assert model.cluster_names == ("female", "male")
    assert model.cluster(seen)[1] == 0
    assert accuracy(model.cluster(new), 1 - sex[::4]) > 0.9
    drawn = model.generate(["female"] * 20 + ["male"] * 20, seed=0)["gene"][:, 3]
    assert drawn[:20].mean() > drawn[20:].mean() + 1
    assert len(report_in(tmp_path / "report.html")[0]["hinted"]) == sum(map(bool, hints))


def test_fit_on_pictures_keeps_its_hints_and_labels_alone_guide_nothing(images, labels):
    pictures, truth = images[labels < 2][:60], labels[labels < 2][:60]
    hints = [("zero", "one")[hint] if hint >= 0 else None for hint in first_of_each(truth, 5)]
    options = {"recipe": TINY, "decoders": False, **QUIET}
    model = fit({"image": pictures}, hints=hints, **options)
    assert model.cluster_names == ("one", "zero")
    assert accuracy(model.cluster(pictures), 1 - truth) > 0.9
    labelled = read_dataset({"image": pictures}, labels=hints)
    assert fit(labelled, 2, **options).cluster_names == ("0", "1")
    with pytest.raises(ValueError, match="does not read text"):
        fit({"image": pictures}, names=["zero", "one"], **options)


@given(st.integers(0, 99), st.booleans(), st.sampled_from([0, 1e4]))
def test_effect_sizes_match_a_naive_loop(seed, is_sparse, offset):
    random = np.random.default_rng(seed)
    matrix = (random.normal(size=(30, 4)) + offset).astype(np.float32)
    matrix[0, 0], matrix[:, 3], clusters = np.nan, 0.1, torch.arange(30) % 3
    found = effect_sizes(sparse.csr_array(matrix) if is_sparse else matrix, clusters, 4)
    for cluster in range(3):
        own, rest = (
            matrix[rows, :3].astype(float) for rows in (clusters == cluster, clusters != cluster)
        )
        spread = np.sqrt((np.nanvar(own, 0, ddof=1) + np.nanvar(rest, 0, ddof=1)) / 2)
        wanted = (np.nanmean(own, 0) - np.nanmean(rest, 0)) / spread
        assert found[cluster, :3] == pytest.approx(wanted, abs=1e-4)
    assert not found[3].any()  # an empty cluster
    assert not found[:, 3].any()  # a constant column


def test_feature_vectors_are_described_by_their_high_and_low_columns(mice, diets, model, images):
    tables, diet, sex = mice
    for kind, group in enumerate(diets.describe(tables, diet, top=2)):
        assert [markers[0][0] for markers in group.markers.values()] == [
            f"gene{kind}",
            f"lipid{kind}",
        ]
        assert group.name.startswith("high ")
    signs = {
        column: effect > 0
        for column, effect in diets.describe(tables, sex, top=2)[1].markers["gene"]
    }
    assert signs == {"gene3": True, "gene4": False}
    with pytest.raises(ValueError, match="each of the 120"):
        diets.describe(tables, [0, 1])
    with pytest.raises(ValueError, match="'photos'"):
        model.describe(images[:2], [0, 1])


def test_the_commands_suggest_names_and_take_hints(mice, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mice").mkdir()
    for view, table in mice[0].items():
        table.to_csv(f"mice/{view}.csv")
    monkeypatch.setattr("sys.argv", ["markers.py", "mice", "3"])
    example = runpy.run_path(ROOT / "examples/markers.py")
    assert "gene: gene0 +" in capsys.readouterr().out
    assert (tmp_path / "markers.png").stat().st_size > 5000
    example["model"].save_pretrained("plain")
    assert "perhaps: high " in run("cluster", "plain", "mice").stderr
    (tmp_path / "hints.csv").write_text("id,name\n000,coconut\n001,fish\n002,linseed\n")
    run("fit", "mice", "--hints", "hints.csv", "-o", "run", "--no-decoders")
    run("report", "plain", "mice", "--hints", "hints.csv")
    wanted = ["coconut", "fish", "linseed"]
    assert report_in("report.html")[0]["groups"]["names"] == wanted
    result = run("cluster", "run", "mice")
    assert [row["name"] for row in csv.DictReader(result.stdout.splitlines())] == wanted * 40
    assert "perhaps" not in result.stderr
    with pytest.raises(ValueError, match="would replace the input"):
        run("cluster", "run", "mice", "--hints", "hints.csv", "-o", "hints.csv")


@pytest.mark.backbone
def test_photos_and_text_are_named_and_described(tmp_path):
    photos, rows = MultiViewDisentangler.from_pretrained("photos"), torch.arange(224) - 112
    disc = (rows[:, None] ** 2 + rows**2 < 80**2)[None]
    colours = torch.tensor([[0.9, 0, 0], [0.8, 0.1, 0], [0, 0, 0.9], [0, 0.1, 0.8]])
    pictures = colours[:, :, None, None].where(disc, 1)
    names = ["blue circle", "a herd of elephants", "red circle"]
    assert photos.cluster(pictures, names=names).tolist() == [2, 2, 0, 0]
    assert photos.assign(pictures[:1], names=["an elephant", "a tractor"]).confidence < 0.5
    titles = Text(["<b>Cherry</b> ball", "The cherry ball", "Navy ball", None])
    data = {"image": pictures, "title": titles}
    red, blue = photos.describe(data, [0, 0, 1, 1], words=["red", "blue", "green"], top=1)
    assert [(g.markers["image"][0][0], g.markers["title"][0][0]) for g in (red, blue)] == [
        ("red", "cherry"),
        ("blue", "navy"),
    ]
    held_out = {"before": 30.4, "after": 66.8, "queries": 304, "gallery": 304}
    write_report(photos, data, tmp_path / "r.html", n_clusters=2, held_out=held_out)
    found = report_in(tmp_path / "r.html")[0]
    assert found["entries"]["text"][:2] == [None, "Cherry ball"]
    assert "cherry" in json.dumps(found["groups"]["words"])
    assert "67%" in found["pairs"]
