import base64
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import pil, python, report_in, same_weights, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from mvdzoo import MultiViewDisentangler, report
from mvdzoo.cli import app
from mvdzoo.clustering.guided import turns
from mvdzoo.data import read_dataset
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.report import page, thumbnails, write_report
from mvdzoo.report.findings import Entries
from mvdzoo.training import fit

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "=nine"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def written(model, data, folder, **options):
    write_report(model, data, folder / "report.html", **options)
    return report_in(folder / "report.html")


def names_file(found, names, folder):
    """What the page's button saves."""
    saved = {"names": names, "model": found["groups"]["model"], "head": found["groups"]["head"]}
    (folder / "names.json").write_text(json.dumps(saved))
    return folder / "names.json"


def opened(thumbnail):
    return Image.open(io.BytesIO(base64.b64decode(thumbnail)))


@pytest.fixture(scope="module")
def general(model):
    """Like `photos`: no clusters and no decoders."""
    plain = MultiViewDisentangler(replace(model.config, clusters=None, vae=None))
    plain.load_state_dict(model.state_dict(), strict=False)
    return plain.eval()


def test_the_page_agrees_with_the_model_and_encodes_each_picture_once(
    model, digits, tmp_path, monkeypatch
):
    data, encode, seen = digits.subset(range(60)), model.encoder.encode, []
    monkeypatch.setattr(model.encoder, "encode", lambda b: seen.append(len(b)) or encode(b))
    found, _ = written(model, data, tmp_path)
    assert sum(seen) == 60
    assert found["items"]["group"] == model.cluster(data).tolist()
    assert found["items"]["familiarity"] == pytest.approx(model.familiarity(data), abs=1e-3)
    margins = torch.stack(list(model.mismatch(data).values()), 1).flatten()
    assert found["entries"]["mismatch"] == pytest.approx(margins, abs=1e-3)
    assert found["misfiled"] == []


def test_a_swapped_view_is_marked_and_sent_home(model, images, edges, tmp_path):
    order = [1, 0, *range(2, 200)]
    found, _ = written(model, {"image": images[:200], "edge": edges[order]}, tmp_path)
    entries = found["entries"]
    marked = {(entries["item"][e], entries["view"][e], home) for e, home in found["misfiled"]}
    assert marked == {(0, 1, 1), (1, 1, 0)}


@given(st.lists(st.lists(st.floats(-2, 2), min_size=2, max_size=6), min_size=1, max_size=8))
def test_only_a_minority_of_an_items_views_is_blamed_and_the_worst_comes_first(margins):
    item = torch.tensor([index for index, own in enumerate(margins) for _ in own])
    margin = torch.tensor([value for own in margins for value in own])
    blamed = Entries(item, turns(item), margin, item).misfiled()
    assert (margin[blamed] > 0).all()
    assert (margin[blamed].diff() <= 0).all()
    assert (2 * item[blamed].bincount(minlength=len(margins)) <= item.bincount()).all()


def test_paths_are_relative_to_the_data(model, images, tmp_path):
    shop = tmp_path / "private" / "shop"
    for index in range(5):
        save(pil(images[index]), shop / "summer" / f"hat {'abcde'[index]}.png")
    (shop / "summer" / "broken.png").write_bytes(b"no picture")
    (near := tmp_path / "private" / "run").mkdir()
    for folder, link in ((near, "../shop"), (tmp_path / "far" / "away", None)):
        run("report", "edge-mnist", shop, "-o", folder / "r.html", "--skip-unreadable")
        found, _ = report_in(folder / "r.html")
        assert (found["title"], found["folder"]) == ("shop", link)
        assert found["entries"]["file"][0] == "summer/hat a.png"
        assert "broken.png" in found["notes"][0]
        assert "private" not in json.dumps(found)


def test_thumbnails_keep_the_colours_and_proportions_that_the_model_drops(model, tmp_path):
    _, (made,) = written(model, [Image.new("RGB", (900, 450), "red")], tmp_path)
    assert opened(made).size == (320, 160)
    assert opened(made).getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=6)


def test_pictures_that_do_not_compress_stay_within_the_budget(model, tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "_BUDGET", 60_000)
    noise = np.random.default_rng(0).integers(0, 2, (20, 3, 120, 120), np.uint8) * 255
    _, made = written(model, noise, tmp_path)
    assert sum(map(len, made)) <= 60_000
    assert min(opened(text).width for text in made) > 40


def test_scarce_thumbnails_go_to_suspects_and_every_group(
    model, images, edges, tmp_path, monkeypatch
):
    monkeypatch.setattr(thumbnails, "MAX_THUMBNAILS", 48)
    order = [*range(198), 199, 198]
    found, made = written(model, {"image": images[:200], "edge": edges[order]}, tmp_path)
    owners = {found["entries"]["item"][entry] for entry, text in enumerate(made) if text}
    assert sum(map(bool, made)) == 48
    assert all(made[-4:])
    assert {found["items"]["group"][item] for item in owners} == set(range(10))


def test_past_the_limit_it_covers_a_sample_and_says_so(
    model, images, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(page, "MAX_ITEMS", 3)
    found, _ = written(model, images[:9], tmp_path)
    assert (found["items"]["id"], found["total"]) == (["0", "4", "8"], 9)
    assert "3 of the 9" in caplog.text


def test_a_pose_model_takes_views_of_any_name_and_does_not_redraw_nonsense(tmp_path):
    model = MultiViewDisentangler.from_pretrained("coil-20")
    pictures = torch.rand(2, 4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    data = {"front": list(pictures[0]), "rear": [None, *pictures[1, 1:]]}
    found, _ = written(model, data, tmp_path)
    assert found["views"] == ["front", "rear"]
    assert found["drawing"] is None
    width, height = report.reconstructions(model, data).size
    assert width == height  # four items, and two rows for each view


def test_pictures_beside_feature_vectors(images, labels, tmp_path):
    pictures = [None, *map(pil, images[1:40])]
    data = {"words": np.eye(10)[labels[:40]], "photo": pictures}
    fit(data, 3, out=tmp_path, progress=False, device="cpu")
    found, made = report_in(tmp_path / "report.html")
    assert sum(map(bool, made)) == found["pictures"] == 39
    assert sum(found["view_weights"].values()) == pytest.approx(1, abs=0.01)
    assert found["drawing"] is None


def test_a_single_item_and_a_view_that_nobody_has(model, edges, tmp_path):
    found, made = written(model, read_dataset({"image": [None], "edge": edges[:1]}), tmp_path)
    assert (found["entries"]["view"], len(made)) == ([1], 1)
    assert "x" not in found["items"]


def test_names_reach_a_model_in_its_folder_and_change_nothing_else(model, images, tmp_path):
    MultiViewDisentangler.from_pretrained("edge-mnist").save_pretrained(tmp_path / "run")
    (tmp_path / "run/README.md").write_text("My own card")
    found, _ = written(model, images[:8], tmp_path)
    run("name", tmp_path / "run", names_file(found, NAMES, tmp_path))
    named = MultiViewDisentangler.from_pretrained(tmp_path / "run")
    assert list(named.cluster_names) == NAMES
    assert same_weights(named, model)
    assert named.card == "My own card"


def test_names_that_do_not_fit_are_refused_and_a_zoo_model_is_copied(model, images, tmp_path):
    found, _ = written(model, images[:8], tmp_path)
    for name, names, message in (
        ("edge-mnist", NAMES, "Add -o"),
        ("edge-fmnist", NAMES, "another model"),
        ("edge-mnist", NAMES[1:], "10 clusters"),
        ("edge-mnist", ["same"] * 10, "its own"),
    ):
        with pytest.raises(ValueError, match=message):
            run("name", name, names_file(found, names, tmp_path))
    with pytest.raises(ValueError, match="Save names"):
        run("name", "edge-mnist", tmp_path / "report.html")
    copy = ("name", "edge-mnist", names_file(found, NAMES, tmp_path), "-o", tmp_path / "mine")
    run(*copy)
    assert list(MultiViewDisentangler.from_pretrained(tmp_path / "mine").cluster_names) == NAMES
    with pytest.raises(FileExistsError):
        run(*copy)


@pytest.mark.parametrize("count", [2, 10])
def test_a_model_without_clusters_learns_the_named_groups(general, digits, tmp_path, count):
    data, others = digits.subset(range(200)), digits.subset(range(200, 300))
    general.save_pretrained(tmp_path / "general")
    found, _ = written(general, data, tmp_path, n_clusters=count)
    assert found["items"]["group"] == general.cluster(data, count).tolist()
    assert found["drawing"] is None
    names = names_file(found, NAMES[:count], tmp_path)
    with pytest.raises(ValueError, match="no fixed groups"):
        run("name", tmp_path / "general", names)
    run("name", tmp_path / "general", names, "-o", tmp_path / "named")
    named = MultiViewDisentangler.from_pretrained(tmp_path / "named")
    assert list(named.cluster_names) == NAMES[:count]
    assert (named.cluster(data) == torch.tensor(found["items"]["group"])).float().mean() > 0.97
    assert torch.equal(named.encode_consistent(others), general.encode_consistent(others))


@pytest.mark.backbone
def test_photos_need_no_training_and_their_groups_can_be_kept(images, tmp_path, monkeypatch):
    for index in range(12):
        side = ("front", "back")[index % 2]
        save(pil(images[index]), tmp_path / "shop" / f"sku{index // 2}_{side}.png")
    features, seen = PictureEncoder.features, []
    monkeypatch.setattr(
        PictureEncoder, "features", lambda e, x: seen.append(len(x)) or features(e, x)
    )
    run("report", "photos-small", tmp_path / "shop", "-o", tmp_path / "r.html", "-k", 3)
    found, made = report_in(tmp_path / "r.html")
    assert sum(seen) == sum(map(bool, made)) == 12
    run("name", "photos-small", names_file(found, NAMES[:3], tmp_path), "-o", tmp_path / "mine")
    rows = run("cluster", tmp_path / "mine", tmp_path / "shop").stdout.splitlines()[1:]
    assert [row.split(",")[2] for row in rows] == [NAMES[g] for g in found["items"]["group"]]


def test_regrouped_items_cannot_rename_a_models_own_clusters(model, images, tmp_path):
    found, _ = written(model, images[:30], tmp_path, n_clusters=10)
    assert (found["groups"]["command"], found["drawing"]) == (None, None)


def test_the_page_needs_no_matplotlib(tmp_path):
    program = f"""
import sys, torch, mvdzoo, mvdzoo.report
sys.modules["matplotlib"] = None
model = mvdzoo.MultiViewDisentangler.from_pretrained("edge-mnist")
losses = {{"head": [2.0, float("nan"), 1.0]}}
page = {str(tmp_path / "r.html")!r}
mvdzoo.report.write_report(model, torch.rand(5, 28, 28), page, losses=losses)
assert not [name for name in sys.modules if name.startswith("matplotlib.")]
"""
    python("-c", program)
    assert report_in(tmp_path / "r.html")[0]["curves"] == [["head", [2.0, 1.0]]]
    assert '<meta name="generator" content="mvdzoo">' in (tmp_path / "r.html").read_text()[:300]


def test_plots_are_available_from_python(model, general, images):
    for some in (model, general):
        assert len(report.plot_map(some, images[:30]).axes[0].collections[0].get_offsets()) == 30
    assert len(report.plot_losses({"a": [2, 1], "b": [1]}).axes) == 2
    cell = report.samples(model, rows=1).height
    assert report.reconstructions(model, images[:5]).size == (5 * cell, 4 * cell)
    assert report.style_swaps(model, images[:30], rows=3).size == (11 * cell, 3 * cell)
    assert report.traversals(model, 3, dims=2).size == (9 * cell, 2 * cell)
