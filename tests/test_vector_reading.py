"""Feature vectors and array files, as people have them."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from mvdzoo.data import read_dataset
from mvdzoo.views import VectorView

RNG = np.random.default_rng(0)
A, B = RNG.integers(-99, 99, (12, 5)) / 4, RNG.integers(9, size=(12, 20)) * 1.0
Y = np.arange(12) % 3
PICTURES = RNG.integers(256, size=(12, 20, 16), dtype=np.uint8)


def cell(*entries):
    cells = np.empty((1, len(entries)), object)
    for index, entry in enumerate(entries):
        cells[0, index] = entry
    return cells


def assert_views(dataset, *expected):
    assert len(dataset.views) == len(expected)
    for column, matrix in zip(dataset.views.values(), expected, strict=True):
        np.testing.assert_array_equal(column.dense(), matrix)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": cell(A, B), "y": Y},
        {"data": cell(A.T, B.T).T, "truth": Y[:, None] + 1.0},
        {"X": cell(A.T, B), "gt": cell(Y, Y)},
        {"X1": A, "X2": sparse.csc_array(B), "Y": Y, "mask": np.ones((12, 2)), "k": 3},
        {"fea": cell(A, B), "gnd": np.eye(3)[Y], "train_idx": Y, "names": cell("ab", "cd")},
        {"genes": A, "lipids": B.T, "labels": cell(*"abc" * 4), "centres": np.ones((3, 4))},
        {"study": {"X": cell(A, B), "Y": Y}},
    ],
)
def test_mat_files_as_researchers_keep_them(tmp_path, variables):
    io.savemat(tmp_path / "a.mat", variables)
    dataset = read_dataset(tmp_path / "a.mat")
    assert_views(dataset, A, B)
    assert np.array_equal(np.unique(dataset.labels, return_inverse=True)[1], Y)


def test_matlab_7_3(tmp_path):
    hdf5storage = pytest.importorskip("hdf5storage")
    hdf5storage.savemat(str(tmp_path / "a.mat"), {"X": cell(A, B.T), "Y": Y + 1.0}, format="7.3")
    dataset = read_dataset(tmp_path / "a.mat")
    assert_views(dataset, A, B)
    assert dataset.labels == [str(label + 1) for label in Y]


def test_without_labels_the_items_are_what_the_views_have_in_common(tmp_path):
    square = B[:, :12]
    io.savemat(tmp_path / "a.mat", {"X": cell(A.T, B.T, square.T)})
    assert_views(read_dataset(tmp_path / "a.mat"), A, B, square)
    io.savemat(tmp_path / "a.mat", {"X": cell(A, A)})
    assert "as 12 items" in read_dataset(tmp_path / "a.mat").notes[0]


@pytest.mark.parametrize("labels", [{}, {"Y": Y}])
@pytest.mark.parametrize("pictures", [PICTURES, PICTURES > 127], ids=["bytes", "logical"])
def test_matlab_keeps_pictures_height_by_width_by_items(tmp_path, model, pictures, labels):
    pictures = np.tile(pictures, (4, 1, 1))
    labels = {name: np.tile(values, 4) for name, values in labels.items()}
    for stored in (pictures, pictures.transpose(1, 2, 0)):
        io.savemat(tmp_path / "a.mat", {"X1": stored, **labels})
        found = model.encode_consistent(tmp_path / "a.mat")
        torch.testing.assert_close(found, model.encode_consistent(pictures))


def test_npz_files(tmp_path):
    np.savez(path := tmp_path / "a.npz", A, B)
    assert_views(read_dataset(path), A, B)
    np.savez(path, X=A, Y=B)
    assert_views(read_dataset(path), A, B)
    sparse.save_npz(path, sparse.csr_array(B))
    assert_views(read_dataset(path), B)
    np.savez(path, photo=PICTURES, text=A, ids=np.arange(12) + 5)
    mixed = read_dataset(path)
    assert (mixed.ids[0], [view.shape for view in mixed.views.values()]) == (
        "5",
        [(12, 1, 20, 16), (12, 5)],
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x_train": PICTURES[:6], "x_test": PICTURES[6:]}, "splits.*x_train"),
        ({"Xtrain": A, "Xtest": A, "ytrain": Y}, "splits"),
        ({"valImages": PICTURES, "trainImages": PICTURES}, "splits"),
        ({"X1": A, "X2": B[1:]}, "differ in length"),
        ({"X1": A, "X2": B, "y": Y[1:]}, "11 labels"),
        ({"y": Y}, "no matrices"),
        ({"genes": A + 1j}, "'genes' must hold real"),
    ],
)
def test_bad_array_files_are_explained(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        read_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize("kept", [0, 60, 200])
def test_a_broken_mat_file_is_explained(tmp_path, kept):
    io.savemat(path := tmp_path / "a.mat", {"X": cell(A, B)}, do_compression=True)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="Cannot read"):
        read_dataset(path)


@pytest.mark.parametrize("form", [np.array, torch.tensor, sparse.coo_matrix, pd.DataFrame])
def test_a_row_of_nan_is_missing_a_cell_passes_and_infinity_is_named(form):
    gaps = A.copy()
    gaps[4] = np.nan
    assert read_dataset({"a": form(gaps), "b": B}).missing() == {"a": ["4"]}
    gaps[7, 2] = np.nan
    assert_views(read_dataset({"a": form(gaps), "b": B}), np.delete(gaps, 4, 0), B)
    gaps[7, 2] = -np.inf
    with pytest.raises(ValueError, match="'a' has -inf in column 2, row 7"):
        read_dataset({"a": form(gaps), "b": B})


def test_lists_of_matrices_are_views_and_lists_of_grey_pictures_are_not():
    assert_views(read_dataset([A, B]), A, B)
    assert_views(read_dataset([A, A]), A, A)
    assert len(read_dataset(list(PICTURES))) == 12
    assert len(read_dataset(PICTURES[0])) == 1


@given(st.permutations(range(12)), st.integers(1, 12))
def test_data_frames_are_joined_by_their_index(order, kept):
    ids = [f"mouse{row}" for row in range(12)]
    second = pd.DataFrame(B, ids).iloc[order[:kept]]
    dataset = read_dataset({"a": pd.DataFrame(A, ids), "b": second})
    assert dataset.ids == ids
    assert_views(dataset, A, B[sorted(order[:kept])])


def test_a_shuffled_frame_is_joined_to_one_with_a_plain_index():
    assert_views(read_dataset([pd.DataFrame(A), pd.DataFrame(B).iloc[::-1]]), A, B)


def test_named_columns_are_matched_by_name():
    view, frame = VectorView("a", 5, tuple("vwxyz")), pd.DataFrame(A, columns=list("vwxyz"))
    column = view.column(read_dataset({"a": frame[list("zyxwv")]}).views["a"])
    np.testing.assert_array_equal(column.dense(), A)
    with pytest.raises(ValueError, match="such as 'w'"):
        view.column(read_dataset({"a": frame.drop(columns="w")}).views["a"])


@pytest.mark.parametrize(
    "text",
    [
        "id,p,q\na,1.5,2\nb,-3,4e1\n",
        "\ufeffSample ID;p;q\r\na;1,5;2\r\n\r\nb;-3;40\r\n",
        'Exported,,\n,,\n"","p","q"\n"a",1.5,2\n"b",-3,40\n',
        "p\tq\na\t1.5\t2\nb\t-3\t40\n",
        "mouse,400,410,\na,1.5,2,\nb,-3,40,\n".replace("mouse", "sample"),
        "a,1.5,2\nb,-3,40\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    dataset = read_dataset(tmp_path / "a.csv")
    assert dataset.ids == ["a", "b"]
    assert_views(dataset, [[1.5, 2], [-3, 40]])


def test_csv_files_are_joined_by_id(tmp_path):
    (tmp_path / "genes.csv").write_text("id,p\n7,1\n8,2\n9,NA\n")
    (tmp_path / "lipids.csv").write_text("id,q,r\n9,5,6\n7,3,4\n")
    (tmp_path / "labels.csv").write_text("id,label\n8,ill\n7,well\n")
    for source in (tmp_path, sorted(tmp_path.iterdir())):
        dataset = read_dataset(source)
        assert (dataset.ids, dataset.labels) == (["7", "8", "9"], ["well", "ill", None])
        assert dataset.missing() == {"genes": ["9"], "lipids": ["8"]}
        assert_views(dataset, [[1], [2]], [[3, 4], [5, 6]])


def test_numbered_items_are_joined_by_a_column_that_the_tables_share(tmp_path):
    (tmp_path / "genes.csv").write_text("mouse,p\n7,1\n8,2\n")
    (tmp_path / "lipids.csv").write_text("mouse,q\n8,4\n7,3\n")
    assert_views(read_dataset(tmp_path), [[1], [2]], [[3], [4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,p,q\na,1,<5\nb,2,7", "line 2: '<5' in column 'q'"),
        ("id;p\na;1,234\nb;2,500", "'1,234'.*plain number"),
        ("id,p\na,1\nb,2\nTotal,3", "line 4: the id is 'Total'"),
        ("id,p\nb,1\nb,2", "'b' more than once"),
        ("id,a,b\np,1,2\nq,3,4", "transposed"),
        ("id,p\na,1\nb,2,3", "line 3"),
    ],
)
def test_bad_csv_files_are_explained(tmp_path, text, cause):
    (tmp_path / "first.csv").write_text("id,x\na,1\nb,2")
    (tmp_path / "second.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_dataset(tmp_path)
