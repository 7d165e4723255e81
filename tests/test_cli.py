import csv
import io
import json

import numpy as np
import pytest
from helpers import pil, python, report_in, save
from PIL import Image
from typer.testing import CliRunner

from mvdzoo import list_models
from mvdzoo.cli import app


def run(*arguments):
    result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def pairs(images, edges, labels, tmp_path):
    for item in range(40):
        folder = tmp_path / "pairs" / f"digit {labels[item]}" / f"{item:03}"
        save(pil(edges[item]), folder / "edge.png")
        if item != 1:
            save(pil(images[item]), folder / "image.png")
    return tmp_path / "pairs"


def test_help_does_not_import_torch():
    imports = python("-X", "importtime", "-m", "mvdzoo", "cluster", "--help")
    assert "Example: mvdzoo cluster" in imports.stdout
    assert "torch" not in imports.stderr


def test_an_error_is_one_line_and_a_failure(tmp_path):
    result = python("-m", "mvdzoo", "cluster", "nope", tmp_path, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: Unknown model")
    assert result.stderr.count("\n") == 1


def test_list_and_generate(tmp_path):
    assert [line.split()[0] for line in run("list").splitlines()] == list_models()
    run("generate", "edge-mnist", 7, 7, 3, "-o", tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").size == (3 * 58, 2 * 58)
    run("generate", "edge-fmnist", "bag", "-o", tmp_path / "name.png")
    run("generate", "edge-fmnist", 8, "-o", tmp_path / "id.png")
    assert (tmp_path / "name.png").read_bytes() == (tmp_path / "id.png").read_bytes()


def test_cluster_keeps_ids_as_text(images, tmp_path):
    for index, name in enumerate(["=1+1.png", "sub/é, x.PNG"]):
        save(pil(images[index]), tmp_path / name)
    rows = table(run("cluster", "edge-mnist", tmp_path))
    assert [(row["id"], row["cluster"], row["name"]) for row in rows] == [
        ("'=1+1.png", "7", "7"),
        ("sub/é, x.PNG", "2", "2"),
    ]
    assert 0.9 < float(rows[0]["confidence"]) <= 1


def test_embed(model, pairs, tmp_path):
    run("embed", "edge-mnist", pairs, "-o", tmp_path / "codes.npz", "--device", "cpu")
    with np.load(tmp_path / "codes.npz") as codes:
        assert list(codes) == ["ids", "consistent", "specific_image", "specific_edge"]
        assert codes["ids"][1] == "001"
        assert np.isnan(codes["specific_image"][1]).all()
        assert np.allclose(codes["consistent"], model.encode_consistent(pairs))


def test_search_complete_and_evaluate(pairs, images, tmp_path):
    query = save(pil(images[1]), tmp_path / "query.png")
    assert table(run("search", "edge-mnist", query, pairs, "--top", 2))[0]["id"] == "001"
    run("complete", "edge-mnist", pairs, "-o", tmp_path / "drawn")
    assert list((tmp_path / "drawn").rglob("*.png")) == [tmp_path / "drawn/image/001.png"]
    with pytest.raises(FileExistsError):
        run("complete", "edge-mnist", pairs, "-o", tmp_path / "drawn")
    scores = json.loads(run("evaluate", "edge-mnist", pairs))
    assert scores["head"]["acc"] > 95
    assert scores["specific"]["image"]["psnr"] > 17


def test_the_output_never_replaces_the_input(images, tmp_path):
    np.savez(tmp_path / "a.npz", image=images[:3, 0].numpy())
    with pytest.raises(ValueError, match="replace the input"):
        run("embed", "edge-mnist", tmp_path / "a.npz", "-o", tmp_path / "a.npz")


def test_fit_writes_a_model_and_a_report(pairs, tmp_path):
    run("fit", pairs, "-o", tmp_path / "run", "--n-clusters", 3, "--effort", 0.05)
    assert len(table(run("cluster", tmp_path / "run", pairs))) == 40
    assert report_in(tmp_path / "run/report.html")[0]["curves"]
    run("report", tmp_path / "run", pairs, "-o", tmp_path / "again.html")
    assert "Training curves" in (tmp_path / "again.html").read_text("utf-8")


def test_index_makes_and_extends_a_gallery_that_search_takes(pairs, images, tmp_path):
    gallery, query = tmp_path / "digits.idx", save(pil(images[50]), tmp_path / "new/50.png")
    assert "40 items: 40 added, 0 replaced" in run("index", "edge-mnist", pairs, "-o", gallery)
    direct = run("search", "edge-mnist", query, pairs)
    assert run("search", "edge-mnist", query, gallery) == direct
    assert "41 items: 1 added" in run("index", "edge-mnist", query, "-o", gallery)
    assert table(run("search", "edge-mnist", query, gallery))[0]["id"] == "50.png"
    with pytest.raises(ValueError, match="other weights"):
        run("index", "edge-fmnist", query, "-o", gallery)


def test_cluster_groups_at_call_time(pairs):
    rows = table(run("cluster", "edge-mnist", pairs, "--n-clusters", 3))
    assert {row["name"] for row in rows} == {"0", "1", "2"}
    assert all(0 < float(row["confidence"]) <= 1 for row in rows)


def test_unfamiliar_items_get_no_confidence_and_a_hint(tmp_path, caplog):
    np.savez(tmp_path / "a.npz", image=np.random.default_rng(0).random((20, 28, 28)))
    rows = table(run("cluster", "edge-mnist", tmp_path / "a.npz"))
    assert max(float(row["confidence"]) for row in rows) < 0.5
    assert "20 of 20 items are unfamiliar" in caplog.text
    assert "mvdzoo fit" in caplog.text
