import json
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from torch.nn import functional as F
from torch.testing import assert_close

from mvdzoo import Gallery, MultiViewDisentangler, chunks

load = MultiViewDisentangler.from_pretrained


def filled(model, images):
    gallery = Gallery(model)
    gallery.add(images[:4], ["a", "é\n,", "\udcff", ""])
    return gallery


@given(steps=st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 9), max_size=5)), max_size=6))
def test_it_searches_what_was_added_and_not_removed(model, images, steps):
    gallery, held = Gallery(model), {}
    for step, (adds, ids) in enumerate(steps):
        if adds:
            rows = {str(name): 10 * step + name for name in ids}
            gallery.add(images[list(rows.values())], rows)
            held |= rows
        else:
            gallery.remove([name for name in ids if held.pop(str(name), None) is not None])
    assert (sorted(gallery.ids), len(gallery)) == (sorted(held), len(held))
    codes = F.normalize(model.encode_consistent(images[[100, 101, *held.values()]]))
    expected = (codes[:2] @ codes[2:].T).topk(min(3, len(held)))
    similarities, ids = gallery.search(images[100:102], top=3)
    assert_close(similarities, expected.values, atol=1e-4, rtol=0)
    assert ids == [[list(held)[index] for index in row] for row in expected.indices]


def test_an_item_is_found_by_any_of_its_views_and_listed_once(model, images, edges, monkeypatch):
    monkeypatch.setitem(chunks._NUMBERS_AT_ONCE, "cpu", 200)
    gallery = Gallery(model)
    gallery.add({"image": images[:20], "edge": [None, *edges[21:40]]})
    similarities, ids = gallery.search({"edge": edges[21:40]}, top=20)
    assert [row[0] for row in ids] == gallery.ids[1:]
    assert_close(similarities[:, 0], torch.ones(19))
    assert all(sorted(row) == sorted(gallery.ids) for row in ids)
    assert (similarities.diff() <= 0).all()


def test_items_without_ids_never_replace_others(model, images, digits):
    gallery = Gallery(model)
    gallery.add(digits.subset([3, 7]))
    gallery.add(images[:3])
    assert gallery.ids == ["3", "7", "2", "4", "5"]


def test_a_refused_change_changes_nothing(model, images):
    gallery = filled(model, images)
    with pytest.raises(ValueError, match="Repeated: a"):
        gallery.add(images[:2], ["a", "a"])
    with pytest.raises(ValueError, match="1 ids for 2"):
        gallery.add(images[:2], "ab")
    with pytest.raises(ValueError, match="Cannot read"):
        gallery.add(["no-such.png"], "a")
    with pytest.raises(KeyError, match="no item b"):
        gallery.remove(["a", "b"])
    assert gallery.search(images[:4], top=1)[1] == [[name] for name in filled(model, images).ids]


@pytest.mark.parametrize("kind", ["zoo", "folder", "unsaved"])
def test_a_saved_gallery_finds_its_model_also_when_moved(images, tmp_path, kind):
    model = load("edge-mnist") if kind == "zoo" else MultiViewDisentangler(load("coil-20").config)
    if kind == "folder":
        model.save_pretrained(tmp_path / "old/run")
    gallery = filled(model, images)
    gallery.save(tmp_path / "old/shop.gallery")
    shutil.move(tmp_path / "old", tmp_path / "new")
    again = Gallery.load(tmp_path / "new/shop.gallery")
    assert again.ids == gallery.ids
    assert_close(again.search(images[:9])[0], gallery.search(images[:9])[0])
    again.save(tmp_path / "new/shop.gallery")


def test_other_weights_are_refused_but_other_names_are_not(images, tmp_path):
    model = load("edge-mnist")
    model.save_pretrained(tmp_path / "run")
    filled(model, images).save(tmp_path / "g")
    model.cluster_names = list("abcdefghij")
    model.save_pretrained(tmp_path / "run", overwrite=True)
    assert Gallery.load(tmp_path / "g").model.cluster_names[0] == "a"
    model.projection.bias.data += 1
    model.save_pretrained(tmp_path / "run", overwrite=True)
    with pytest.raises(ValueError, match="other weights"):
        Gallery.load(tmp_path / "g")
    shutil.rmtree(tmp_path / "run")
    with pytest.raises(FileNotFoundError, match="no longer there"):
        Gallery.load(tmp_path / "g")
    assert len(Gallery.load(tmp_path / "g", load("edge-mnist"))) == 4


def test_bad_files_are_named_and_other_files_are_kept(model, images, tmp_path):
    gallery, path = filled(model, images), tmp_path / "g"
    gallery.save(path)
    save_file(load_file(path), tmp_path / "newer", {"mvdzoo_gallery": json.dumps({"version": 2})})
    with pytest.raises(ValueError, match="Upgrade"):
        Gallery.load(tmp_path / "newer")
    path.write_bytes(cut := path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        Gallery.load(path)
    with pytest.raises(FileExistsError):
        gallery.save(path)
    assert path.read_bytes() == cut
