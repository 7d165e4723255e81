import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import pil, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat
from torch.utils.data import TensorDataset

from mvdzoo.data import read_dataset

IDS = [f"{number:03}" for number in range(1, 8)]
VIEWS = ("front", "back", "side")


def make(root, names):
    for name in names:
        save(Image.new("L", (8, 8)), root / name, format="png")
    return root


@pytest.mark.parametrize(
    "layout",
    [
        "{v}/{i}.jpg",
        "{i}/{v}.JPG",
        "{i}_{v}.png",
        "{v}-{i}.png",
        "{i} {v}.png",
        "{v}/{i}_{v}.jpg",
        "{i}/{i}_{v}.jpg",
        "{c}/{i}/{v}.jpg",
        "{c}/{v}/{i}.jpg",
        "{v}/{c}/{i}.jpg",
        "{c}/{i}_{v}.jpg",
    ],
)
def test_layouts_join_by_id(tmp_path, layout):
    def name(item, view):
        return layout.format(i=item, v=view, c="shoes" if item < "004" else "hats")

    gaps = {("002", "front"), ("005", "side")}
    make(tmp_path, [name(i, v) for i in IDS for v in VIEWS if (i, v) not in gaps])
    for junk in (".DS_Store", "Thumbs.db", "._001_front.jpg"):
        (tmp_path / junk).write_text("junk")
    data = read_dataset(tmp_path)
    assert (data.ids, data.view_names, data.notes) == (IDS, VIEWS, ())
    assert data.missing() == {"front": ["002"], "side": ["005"]}
    assert all(row.path == tmp_path / name(row.item, row.view) for row in data.rows())
    assert data.labels == (["shoes"] * 3 + ["hats"] * 4 if "{c}" in layout else None)


@pytest.mark.parametrize(
    ("names", "naming", "items", "views"),
    [
        (
            [f"{i}_{s}_{p}.png" for i in range(3) for s in "LR" for p in ("CC", "MLO")],
            "named",
            3,
            4,
        ),
        ([f"{v}/{i}.png" for v in ("ct", "mri") for i in range(6)], "named", 6, 2),
        ([f"red_shoe_{i}_{v}.png" for i in range(4) for v in ("front", "top_left")], "named", 4, 2),
        ([f"{v}/{i}.png" for v in VIEWS for i in ("boot", "café", "hat")], "named", 3, 3),
        ([f"obj{i}__{p}.png" for i in range(3) for p in range(12)], "poses", 3, 12),
        ([f"cow{i}/cow{i}-{p}-090.jpg" for i in range(3) for p in range(5 + i)], "poses", 3, 7),
        ([f"bed/train/bed_{i:04}_{p:03}.png" for i in range(9) for p in range(4)], "poses", 9, 4),
        ([f"sku{i}/IMG_{3 * i + p}.jpg" for i in range(9) for p in range(3)], "poses", 9, 3),
        ([f"IMG_{i}.jpg" for i in range(9)], "single", 9, 1),
        ([f"{i % 3}_{i}.png" for i in range(30)], "single", 30, 1),
        ([f"{i % 10}/{i}.png" for i in range(30)], "single", 30, 1),
        ([f"{c}/{c[0]}{i}.png" for c in ("cats", "dogs") for i in range(5)], "single", 10, 1),
        ([f"{s}/{i}.png" for s in ("train", "test") for i in range(5)], "single", 10, 1),
        (["a b.png", "my_front door.png", "x.y.png"], "single", 3, 1),
    ],
)
def test_other_layouts(tmp_path, names, naming, items, views):
    data = read_dataset(make(tmp_path, names))
    assert (data.naming, len(data), len(data.view_names)) == (naming, items, views)
    assert len(list(data.rows())) == len(names)
    assert naming != "single" or set(data.ids) == set(names)


@pytest.mark.parametrize(
    ("names", "pattern", "items"),
    [
        ([f"{a}/{b}.png" for a in range(4) for b in range(4)], "{item}/{pose}", 4),
        ([f"{c}_{i}.png" for c in ("cat", "dog") for i in range(6)], "{label}_*.png", 12),
        ([f"{v}/{v[0]}{i}.png" for v in VIEWS for i in range(3)], "**", 9),
    ],
)
def test_an_ambiguous_layout_asks_for_a_pattern(tmp_path, names, pattern, items):
    with pytest.raises(ValueError, match=r"ambiguous.*saw.*pattern"):
        read_dataset(make(tmp_path, names))
    assert len(read_dataset(tmp_path, pattern=pattern)) == items


def test_accents_join_however_they_are_spelt(tmp_path):
    names = [f"front/{unicodedata.normalize('NFD', 'café')}.png", "side/café.png"]
    assert read_dataset(make(tmp_path, names)).ids == ["café"]


def test_doubles_stop_and_strays_are_reported(tmp_path):
    make(tmp_path, ["logo.png", *(f"{v}/{i}.png" for v in VIEWS for i in IDS)])
    assert "logo.png" in read_dataset(tmp_path).summary()
    with pytest.raises(ValueError, match=r"twice.*001\.jpg"):
        read_dataset(make(tmp_path, ["side/001.jpg"]))


def test_a_corrupt_picture_stops_the_run_or_is_skipped_in_step(model, images, tmp_path):
    for index in range(5):
        save(pil(images[index]), tmp_path / f"{index}.png")
    (tmp_path / "2.png").write_text("broken")
    with pytest.raises(ValueError, match=r"2\.png"):
        model.cluster(tmp_path)
    data = read_dataset(tmp_path, skip_unreadable=True)
    assert data.ids == ["0.png", "1.png", "3.png", "4.png"]
    assert torch.equal(model.cluster(data), model.cluster(images[[0, 1, 3, 4]]))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return make(tmp_path_factory.mktemp("photos"), ["p/é 1.png", "p/b.png", "p/c.png"])


@given(
    wide=st.booleans(),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    start=st.sampled_from(["", "\ufeff", "Spring range, 2026\n\n"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    slash=st.sampled_from("/\\"),
)
def test_manifests_from_spreadsheets(photos, wide, delimiter, newline, start, case, slash):
    text = "id,front,side,label|007,p/é 1.png,p/b.png,x|,,,|8,,p/c.png,y"
    if not wide:
        text = "id,view,path,label|007,front,p/é 1.png,x|8,side,p/c.png,y|007,side,p/b.png,x"
    header, *rows = text.replace(",", delimiter).replace("/", slash).split("|")
    (photos / "m.csv").write_bytes((start + newline.join([case(header), *rows])).encode())
    assert [(*r[:2], r.path.name, r.label) for r in read_dataset(photos / "m.csv").rows()] == [
        ("007", "front", "é 1.png", "x"),
        ("007", "side", "b.png", "x"),
        ("8", "side", "c.png", "y"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,path\n1,p/é 1.png".encode("cp1252"), "UTF-8"),
        (b"1,front,p/b.png", "no header"),
        (b"id,path\n1,p/gone.png", "line 2.*gone"),
        (b"a,b\n0.1,0.2", "feature vectors"),
        (b"id,front,side\n1,p/b.png,p/c.png\n2,,", "line 3.*no picture"),
    ],
)
def test_bad_manifests_are_explained(photos, content, message):
    (photos / "bad.csv").write_bytes(content)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_dataset(photos / "bad.csv")


def test_an_own_id_header_and_accents_from_macos(photos):
    text = unicodedata.normalize("NFD", "Artikel,front,side\nA7,p/é 1.png,p/b.png")
    (photos / "mac.csv").write_text(text, "utf-8")
    assert next(read_dataset(photos / "mac.csv").rows())[:3] == (
        "A7",
        "front",
        photos / "p/é 1.png",
    )


def cell(*arrays):
    cells = np.empty((1, len(arrays)), object)
    for index, array in enumerate(arrays):
        cells[0, index] = array
    return cells


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("a.npz", lambda a, b, y: {"view_0": a, "view_1": b, "labels": y, "n_views": 2}),
        ("a.npz", lambda a, b, y: {"edge": b, "image": a, "y": y}),
        ("a.mat", lambda a, b, y: {"X1": a[..., None] / 255, "X2": b[..., None] / 255, "Y": y}),
        ("a.mat", lambda a, b, y: {"X": cell(a * 1.0, b * 1.0), "Y": y * 1.0}),
        ("a.mat", lambda a, b, y: {"X1": a.transpose(1, 2, 0), "X2": b.transpose(1, 2, 0), "Y": y}),
    ],
)
def test_array_files(model, digits, images, edges, labels, tmp_path, name, arrays):
    content = arrays(images[:9, 0].numpy(), edges[:9, 0].numpy(), labels[:9].numpy())
    path = tmp_path / name
    savemat(path, content) if Path(name).suffix == ".mat" else np.savez(path, **content)
    data = read_dataset(path)
    assert data.labels == digits.labels[:9]
    torch.testing.assert_close(model.encode_specific(data), model.encode_specific(images[:9]))


def test_feature_vectors_are_explained(tmp_path):
    np.savez(tmp_path / "a.npz", X1=np.zeros((20, 59)), X2=np.zeros((20, 40)))
    with pytest.raises(ValueError, match=r"feature vectors.*\(20, 59\)"):
        read_dataset(tmp_path / "a.npz")


def test_torch_datasets(model, digits, images, edges, labels):
    expected = model.cluster(images[:20])
    for tensors in ((images, labels), (images, edges, labels), (images, edges)):
        data = read_dataset(TensorDataset(*(tensor[:20] for tensor in tensors)))
        assert torch.equal(model.cluster(data), expected)
        assert list(data.labels or []) == (digits.labels[:20] if tensors[-1] is labels else [])
