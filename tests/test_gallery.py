import io
import json
import runpy
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from helpers import ROOT, pil, save
from safetensors.torch import load_file
from torch.nn import functional as F
from torch.testing import assert_close

from mvdzoo import Gallery, MultiViewDisentangler
from mvdzoo.data import MultiViewDataset
from mvdzoo.gallery import graphs, nearest
from mvdzoo.search import search
from mvdzoo.training import fit

load = MultiViewDisentangler.from_pretrained
VERSION_1 = ROOT / "tests/gallery_1"


def filled(model, images):
    gallery = Gallery(model)
    gallery.add(images[:4], ["a", "é\n,\0", "\udcff", ""])
    return gallery


def labelled(images, labels, count):
    shades = {"Shade": [("red", "blue", None)[row % 3] for row in range(count)]}
    names, views = [str(row) for row in range(count)], {"image": images[:count]}
    return MultiViewDataset(
        names, views, list(map(str, labels[:count].tolist())), "single", (), shades
    )


def png(picture):
    pil(picture).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_an_item_is_found_by_any_of_its_views_and_listed_once(model, images, edges, monkeypatch):
    monkeypatch.setattr(nearest, "_BLOCK_ROWS", 7)
    gallery = Gallery(model)
    gallery.add({"image": images[:20], "edge": [None, *edges[21:40]]})
    similarities, ids = gallery.search({"edge": edges[21:40]}, top=20)
    assert [row[0] for row in ids] == gallery.ids[1:]
    assert_close(similarities[:, 0], torch.ones(19))
    assert all(sorted(row) == sorted(gallery.ids) for row in ids)
    assert (similarities.diff() <= 0).all()


def test_items_without_ids_never_replace_others(model, images, digits):
    gallery = Gallery(model)
    gallery.add(images[[3, 7]], ["3", "7"])
    gallery.add(images[:3])
    assert gallery.ids == ["3", "7", "2", "4", "5"]


def test_a_refused_change_changes_nothing(model, images):
    gallery = filled(model, images)
    with pytest.raises(ValueError, match="Repeated: a"):
        gallery.add(images[:2], ["a", "a"])
    with pytest.raises(ValueError, match="1 ids for 2"):
        gallery.add(images[:2], "ab")
    with pytest.raises(ValueError, match="Cannot read"):
        gallery.add([*images[10:30], "no-such.png"], ["a", *range(20)])
    with pytest.raises(KeyError, match="no item b"):
        gallery.remove(["a", "b"])
    assert gallery.search(images[:4], top=1)[1] == [[name] for name in filled(model, images).ids]


def test_where_in_and_stored_items(model, images, labels, tmp_path):
    gallery = Gallery(model)
    gallery.add(labelled(images, labels, 60))
    gallery.save(tmp_path / "g")
    wanted = {str(row) for row in range(0, 60, 3) if labels[row] in (1, 7)}
    _, ids = gallery.search(images[:2], 60, where={"label": [1, "7"], "shade": "red"})
    assert set(ids[0]) == set(ids[1]) == wanted
    for nothing in ("shoes", []):
        assert gallery.search(images[:2], where={"label": nothing})[1] == [[], []]
    with pytest.raises(ValueError, match="no column 'colour'"):
        gallery.search(images[:1], where={"colour": "red"})
    assert ("4" in gallery, 4 in gallery, "60" in gallery) == (True, True, False)
    assert gallery["4"].columns == {"Shade": "blue", "label": str(int(labels[4]))}
    code = F.normalize(model.encode_consistent(images[4:5]))[0]
    assert_close(gallery["4"].code, code, atol=3e-5, rtol=0)
    assert gallery.search_by_id("4", 3)[1] == [gallery.search(images[4:5], 4)[1][0][1:]]


def test_a_query_may_be_bytes_or_a_file_object(model, images):
    gallery, content = filled(model, images), png(images[2])
    assert (
        gallery.search(content, 1)[1] == gallery.search(io.BytesIO(content), 1)[1] == [["\udcff"]]
    )


def test_search_by_the_specific_code(model, images, edges, tmp_path):
    pairs, gallery = {"image": images[:30], "edge": edges[:30]}, Gallery(model, code="specific")
    gallery.add(pairs)
    gallery.save(tmp_path / "g")
    codes = F.normalize(model.encode_specific({"edge": edges[:33]})["edge"])
    expected = (codes[30:] @ codes[:30].T).topk(3)
    similarities, ids = Gallery.load(tmp_path / "g").search({"edge": edges[30:33]}, 3)
    assert_close(similarities, expected.values, atol=1e-3, rtol=0)
    assert ids == [list(map(str, row)) for row in expected.indices.tolist()]
    assert search(model, {"edge": edges[30:33]}, pairs, 3, code="specific")[1].equal(
        expected.indices
    )


def test_changes_reach_a_file_only_when_they_are_saved_to_it(model, images, tmp_path):
    filled(model, images).save(path := tmp_path / "all")
    before, gallery = path.read_bytes(), Gallery.load(path, model)
    gallery.remove(["a", ""])
    gallery.add(images[9:10], "\udcff")
    assert (len(gallery), gallery.search(images[9:10], 9)[1]) == (2, [["\udcff", "é\n,\0"]])
    gallery.save(tmp_path / "some")
    assert path.read_bytes() == before
    gallery.save(path)
    assert Gallery.load(path, model).ids == ["é\n,\0", "\udcff"]
    gallery.remove("\udcff")
    gallery.save(path.rename(tmp_path / "moved"))
    assert len(Gallery.load(tmp_path / "moved", model)) == 1
    assert sorted(file.name for file in tmp_path.iterdir()) == ["moved", "some"]


@pytest.mark.parametrize("start", [None, "named.gallery"])
def test_two_writers_keep_each_others_items(model, images, tmp_path, start):
    path = tmp_path / "g"
    if start:
        shutil.copy(VERSION_1 / start, path)
    writers = [Gallery.open(path, model) for _ in range(2)]
    before = len(writers[0])
    for row, writer in enumerate(writers, 10):
        writer.add(images[row : row + 1])
        writer.add(save(pil(images[row + 10]), tmp_path / f"day{row}/IMG.png").parent)
    for writer in writers:
        writer.save(path)
    assert len(writers[0]) == before + 4
    assert writers[0].search(images[[10, 11, 20, 21]], 1)[0].min() > 0.9999


def test_threads_add_and_search_at_once(model, images, tmp_path):
    gallery, done = Gallery.open(tmp_path / "g", model), threading.Event()
    gallery.add(images[:1], "first")
    gallery.save()

    def add(start):
        for row in range(start, start + 15):
            gallery.add(images[row : row + 1])
            gallery.save()

    def find(where):
        found = set()
        while not done.wait(0.002):
            found.add(where.search(images[:1], 1)[1][0][0])
        return found

    with ThreadPoolExecutor(6) as pool:
        finding = [pool.submit(find, x) for x in (gallery, Gallery.load(tmp_path / "g", model))]
        try:
            list(pool.map(add, range(1, 61, 15)))
        finally:
            done.set()
    assert [future.result() for future in finding] == [{"first"}] * 2
    assert len(Gallery.load(tmp_path / "g", model)) == 61


@pytest.mark.parametrize("kind", ["zoo", "folder", "unsaved", "trained", "bfloat16"])
def test_a_saved_gallery_finds_its_model_also_when_moved(images, tmp_path, kind):
    model, old = load("edge-mnist"), tmp_path / "private"
    if kind == "folder":
        model.save_pretrained(old / "run")
    elif kind == "unsaved":
        model = MultiViewDisentangler(model.config)
    elif kind == "trained":
        model.projection.bias.data += 1
    gallery = filled(model.bfloat16() if kind == "bfloat16" else model, images)
    gallery.add(save(pil(images[5]), old / "photos/five.png").parent)
    gallery.save(old / "shop.gallery")
    expected = gallery.search(images[:9])[0]
    assert b"private" not in (old / "shop.gallery").read_bytes()
    shutil.copytree(old, new := tmp_path / "new")
    again = Gallery.load(new / "shop.gallery")
    assert again.ids == gallery.ids
    assert again["five.png"].files == {"image": new / "photos/five.png"}
    assert_close(
        again.search(images[:9])[0], expected, atol=0.03 if kind == "bfloat16" else 0, rtol=0
    )


def test_an_unsaved_vector_model_is_kept_beside_the_gallery_and_not_in_it(tmp_path, caplog):
    random = np.random.default_rng(0)
    views = {name: random.normal(size=(60, 8)) + 5 * (np.arange(60) % 2)[:, None] for name in "ab"}
    gallery = Gallery(fit(views, 2, decoders=False, progress=False))
    for rows in (slice(30), slice(30, 60), slice(30)):
        gallery.add({name: view[rows] for name, view in views.items()})
    assert gallery.ids == list(map(str, range(60)))
    gallery.save(tmp_path / "g")
    (folder,) = tmp_path.glob("g.model-*")
    assert "holds training data" in caplog.text
    tensors = load_file(folder / "model.safetensors")
    landmarks = [x[0].numpy().tobytes() for name, x in tensors.items() if "landmarks" in name]
    assert landmarks
    assert not any(row in (tmp_path / "g").read_bytes() for row in landmarks)
    assert len(Gallery.load(tmp_path / "g")) == 60


def test_a_view_of_weight_0_is_no_query(model, images, edges, monkeypatch):
    monkeypatch.setattr(type(model), "view_weights", {"image": 1.0, "edge": 0.0})
    gallery = Gallery(model)
    gallery.add(pairs := {"image": images[:3], "edge": edges[:3]})
    assert gallery.search(pairs, 1)[1] == [["0"], ["1"], ["2"]]
    for query in ({"edge": edges[:2]}, {"image": [images[0], None], "edge": edges[:2]}):
        with pytest.raises(ValueError, match="'edge' has the weight 0"):
            gallery.search(query)


def test_other_weights_are_refused_but_other_names_are_not(images, tmp_path):
    model = load("edge-mnist")
    model.save_pretrained(tmp_path / "run")
    (gallery := filled(model, images)).save(tmp_path / "g")
    model.cluster_names = list("abcdefghij")
    model.save_pretrained(tmp_path / "run", overwrite=True)
    assert Gallery.load(tmp_path / "g").model.cluster_names[0] == "a"
    model.projection.bias.data += 1
    model.save_pretrained(tmp_path / "run", overwrite=True)
    for call in (gallery.add, gallery.search, lambda _: Gallery.load(tmp_path / "g")):
        with pytest.raises(ValueError, match="other weights"):
            call(images[:1])
    shutil.rmtree(tmp_path / "run")
    with pytest.raises(FileNotFoundError, match="no longer there"):
        Gallery.load(tmp_path / "g")
    reader = Gallery.load(tmp_path / "g", load("edge-mnist"))
    filled(model, images).save(tmp_path / "g")
    with pytest.raises(ValueError, match="another model's gallery"):
        reader.search(images[:1])


def test_bad_files_are_named_and_other_files_are_kept(model, images, tmp_path):
    filled(model, images).save(path := tmp_path / "g")
    with closing(sqlite3.connect(shutil.copy(path, tmp_path / "newer"))) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(ValueError, match="Upgrade"):
        Gallery.load(tmp_path / "newer")
    for length in (-9, 9000):
        (tmp_path / "cut").write_bytes(path.read_bytes()[:length])
        with pytest.raises(ValueError, match="cut short"):
            Gallery.load(tmp_path / "cut")
    with closing(sqlite3.connect(other := tmp_path / "orders.db")) as database:
        database.execute("CREATE TABLE items (name)")
    before = other.read_bytes()
    for call in (filled(model, images).save, lambda path: Gallery.open(path, model)):
        with pytest.raises(FileExistsError):
            call(other)
    assert other.read_bytes() == before


@pytest.mark.parametrize("kind", ["named", "folder", "embedded"])
def test_version_1_opens_whole_and_is_upgraded_by_saving(images, tmp_path, kind):
    path = shutil.copytree(VERSION_1, tmp_path / "shop") / f"{kind}.gallery"
    expected = json.loads((VERSION_1 / "found.json").read_text())[kind]
    for start in (b"SQLite", b"{"):
        gallery = Gallery.load(path)
        assert start not in path.read_bytes()[:9]
        similarities, ids = gallery.search(images[5:8], 5)
        assert_close(similarities, torch.tensor(expected["similarities"]), atol=3e-5, rtol=0)
        assert ids == expected["ids"] or kind != "named"  # the untrained models' scores nearly tie
        assert gallery.ids == ["0.png", "1.png", "é\udcff", "mug", "lamp"]
        gallery.save(path)


def test_the_index_of_a_large_gallery_agrees_with_exact_search(
    model, images, labels, tmp_path, monkeypatch
):
    for name, value in {"EXACT_NUMBERS": 20_000, "GRAPH_ROWS": 250, "LOOSE_ROWS": 50}.items():
        monkeypatch.setattr(graphs, name, value)
    monkeypatch.setattr(nearest, "_FEW", 150)
    monkeypatch.setattr(nearest, "_CANDIDATES", 20)
    writer, reader = (Gallery.open(tmp_path / "g", model) for _ in range(2))

    def graph_sizes():
        writer.save()
        for where in (None, {"shade": "red"}, {"label": 3}):
            ours, exact = (reader.search(images[900:930], 10, where=where, exact=x) for x in (0, 1))
            assert np.mean([np.isin(*pair) for pair in zip(ours[1], exact[1], strict=True)]) > 0.97
            assert_close(ours[0][:, 0], exact[0][:, 0])
        with closing(sqlite3.connect(tmp_path / "g")) as database:
            return [
                size for (size,) in database.execute("SELECT size FROM graphs ORDER BY last_row")
            ]

    for count, expected in {100: [], 330: [250, 80], 370: [250, 80], 620: [250, 250, 120]}.items():
        writer.add(labelled(images, labels, count))
        assert graph_sizes() == expected
    writer.remove(range(100, 500))
    assert graph_sizes() == [100, 120]
    assert len(reader.search(images[:1], 999)[1][0]) == 220


def test_the_example_service(model, images, labels, tmp_path):
    gallery = Gallery.open(tmp_path / "g", model)
    gallery.sync(labelled(images, labels, 20))
    client = runpy.run_path(ROOT / "examples/search_service.py")["create_app"](tmp_path / "g")
    client = client.test_client()

    def post(content, query=""):
        return client.post(f"/search?{query}", data={"photo": (io.BytesIO(content), "a.png")})

    assert post(png(images[3]), "top=1").json == [{"id": "3", "similarity": 1.0}]
    assert {int(hit["id"]) % 3 for hit in post(png(images[3]), "shade=blue").json} == {1}
    assert post(b"no picture").status_code == 400
    assert client.get("/similar/25").status_code == 404
    gallery.sync(labelled(images, labels, 30))
    assert len(client.get("/similar/25").json) == 5
