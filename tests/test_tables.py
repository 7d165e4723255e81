"""A lab's tables: each is read right, or stops with the argument that settles it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import sparse
from typer.testing import CliRunner

from mvdzoo.cli import app
from mvdzoo.data import read_dataset
from mvdzoo.views import VectorView
from mvdzoo.views.text import Text

IDS = [f"M{row:02}" for row in range(20)]
RNG = np.random.default_rng(0)
RNA, PROTEIN = (
    pd.DataFrame(
        RNG.integers(-999, 999, (20, width)) / 8, IDS, [f"{name}{i}" for i in range(width)]
    )
    for name, width in (("r", 12), ("p", 9))
)
CLASSES = [str(row % 3) for row in range(20)]


def folder(root, **tables):
    for name, table in tables.items():
        table.to_csv(root / f"{name}.csv")
    return root


def assert_read(data, ids=IDS, **tables):
    assert (data.ids, sorted(data.views)) == (list(ids), sorted(tables))
    for name, table in tables.items():
        np.testing.assert_array_equal(data.views[name].dense(), table.to_numpy(np.float32))
        assert data.views[name].names == tuple(map(str, table.columns))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("rna.txt", lambda path: RNA.to_csv(path, sep="\t", index_label=False)),
        ("rna.txt", lambda path: RNA.to_csv(path, sep=" ", index_label=False)),
        ("rna.csv.gz", RNA.to_csv),
        ("rna.TSV.GZ", lambda path: RNA.to_csv(path, sep="\t", compression="gzip")),
        ("rna.xlsx", lambda path: RNA.to_excel(path, startrow=2)),
        ("rna.parquet", RNA.to_parquet),
    ],
)
def test_every_format_beside_a_csv_is_a_view(tmp_path, name, save):
    save(tmp_path / name)
    (tmp_path / "README.txt").write_text("Two assays; 20 mice.\nSee the paper.")
    data = read_dataset(folder(tmp_path, protein=PROTEIN))
    assert_read(data, rna=RNA, protein=PROTEIN)
    assert data.notes == ("Left out 1 other file(s): README.txt",)
    (tmp_path / name).write_bytes(b"\xffnot a table")
    with pytest.raises(ValueError, match="rna"):
        read_dataset(tmp_path)


def test_a_workbooks_sheets_are_views(tmp_path):
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        RNA.to_excel(book, sheet_name="rna")
        PROTEIN[::-1].to_excel(book, sheet_name="protein")
        pd.DataFrame().to_excel(book, sheet_name="Sheet3")
    assert_read(read_dataset(tmp_path / "study.xlsx"), rna=RNA, protein=PROTEIN)


@pytest.mark.filterwarnings("ignore")
def test_anndata_and_mudata(tmp_path):
    anndata, mudata = map(pytest.importorskip, ("anndata", "mudata"))

    def annotated(table, **obs):
        obs, var = pd.DataFrame(obs, table.index), pd.DataFrame(index=table.columns)
        return anndata.AnnData(sparse.csr_matrix(table.to_numpy()), obs, var)

    rna, protein = annotated(RNA, kind=CLASSES, depth=range(20)), annotated(PROTEIN[::-1])
    data = read_dataset(rna, label_column="kind")
    assert_read(data, features=RNA)
    assert (data.labels, list(data.columns)) == (CLASSES, ["depth", "kind"])
    both = mudata.MuData({"rna": rna, "protein": protein})
    both.write(tmp_path / "both.h5mu")
    for source in (both, {"rna": rna, "protein": protein}, tmp_path / "both.h5mu"):
        assert_read(read_dataset(source), rna=RNA, protein=PROTEIN)
    (tmp_path / "both.h5mu").unlink()
    rna.write_h5ad(tmp_path / "rna.h5ad")
    assert_read(read_dataset(folder(tmp_path, protein=PROTEIN)), rna=RNA, protein=PROTEIN)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    RNA.to_parquet(tmp_path / "rna.parquet")
    monkeypatch.setattr("mvdzoo.extras.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"\[parquet\]"):
        read_dataset(folder(tmp_path, protein=PROTEIN))


@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "\ufeff", "Run 7, plate 2\n\n", "# made by\n# a tool\n"]),
    corner=st.sampled_from([None, False, "Sample ID", "mouse"]),
    gap=st.sampled_from(["", "NA", "NaN", "-", "#N/A"]),
)
def test_csv_in_any_dialect(tmp_path_factory, separator, decimal, end, title, corner, gap):
    table, path = RNA.mask(np.eye(20, 12, dtype=bool)), tmp_path_factory.mktemp("lab") / "rna.csv"
    text = table.to_csv(sep=separator, decimal=decimal, index_label=corner, na_rep=gap)
    path.write_bytes((title + text).replace("\r\n", "\n").replace("\n", end).encode())
    assert_read(read_dataset(path), rna=table)


@pytest.mark.parametrize("separator", ";\t")
def test_marks_between_thousands(tmp_path, separator):
    path = tmp_path / "counts.csv"
    path.write_text("id;a;b\nx;1.032;935\ny;12;2.500\n".replace(";", separator))
    with pytest.raises(ValueError, match=r"'1\.032'.*decimal="):
        read_dataset(path)
    for decimal, expected in ((",", 1032), (".", 1.032)):
        assert read_dataset(path, decimal=decimal).views["counts"].matrix[0, 0] == expected
    path.write_text("id;a;b\nx;1.032;9,5\ny;12;2 500\n".replace(";", separator))
    assert read_dataset(path).views["counts"].matrix.tolist() == [[1032, 9.5], [12, 2500]]


@pytest.mark.parametrize("corner", ["patient", "leaf"])
@pytest.mark.parametrize(
    "names", [np.arange(400, 412), np.arange(12) + 0.5, RNG.permutation(12) * 97]
)
def test_a_header_of_numbers(tmp_path, corner, names):
    table = RNA.set_axis(names, axis=1).rename_axis(corner)
    assert_read(read_dataset(folder(tmp_path, spectra=table)), spectra=table)


def test_a_header_of_wavelengths_without_ids(tmp_path):
    table = RNA.set_axis(range(400, 412), axis=1)
    table.to_csv(tmp_path / "spectra.csv", index=False)
    assert_read(read_dataset(tmp_path), map(str, range(20)), spectra=table)


def test_a_header_in_doubt_is_told(tmp_path):
    (path := tmp_path / "a.csv").write_text("leaf,400,410\noak,1,2\nash,3,4\n")
    assert "header=True" in read_dataset(path).notes[0]
    assert read_dataset(path, header=True).ids == ["oak", "ash"]
    assert read_dataset(path, header=False).notes == ()


@pytest.mark.parametrize("cell", ["well_1.tif", "https://example.org/run1", "female"])
def test_a_column_of_text_is_left_out_and_kept_by_item(tmp_path, cell):
    data = read_dataset(folder(tmp_path, rna=RNA.assign(source=cell), protein=PROTEIN))
    assert_read(data, rna=RNA, protein=PROTEIN)
    assert (data.columns, "source" in data.notes[0]) == ({"source": [cell] * 20}, True)
    assert_read(read_dataset(tmp_path / "rna.csv"), rna=RNA)
    assert_read(read_dataset(tmp_path / "rna.csv", ignore="r0"), rna=RNA.drop(columns="r0"))


@pytest.mark.parametrize(
    "tables",
    [
        {"rna": RNA.T.rename_axis("Hugo_Symbol")},
        {"rna": RNA.T.rename(index={"r3": "GAPDH"})},
        {"rna": RNA.T.set_axis(range(700, 712)).rename_axis("entrez")},
        {"rna": RNA.T, "protein": PROTEIN.T},
        {"rna": RNA.T, "copies": RNA.T[:8]},
    ],
)
def test_features_in_rows(tmp_path, tables):
    with pytest.raises(ValueError, match="transpose="):
        read_dataset(folder(tmp_path, **tables))
    pd.DataFrame({"label": CLASSES}, IDS).to_csv(tmp_path / "labels.csv")
    data = read_dataset(tmp_path, transpose=True)
    assert_read(data, **{name: table.T for name, table in tables.items()})
    assert data.labels == CLASSES
    assert len(read_dataset(tmp_path / "rna.csv", transpose=False)) == 12


def test_one_table_of_two_is_transposed(tmp_path):
    with pytest.raises(ValueError, match=r"transpose=\['rna'\]"):
        read_dataset({"rna": RNA.T, "protein": PROTEIN})
    data = read_dataset(folder(tmp_path, rna=RNA.T, protein=PROTEIN), transpose="rna")
    assert_read(data, rna=RNA, protein=PROTEIN)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("{:03}", "{}"), ("{}", "{}.0"), ("{}", "X{}"), ("A-{}", "A.{}"), ("ab{}", "AB{}")],
)
def test_ids_that_a_program_respelled_are_joined(tmp_path, ours, theirs):
    ids, others = ([form.format(number) for number in range(90, 110)] for form in (ours, theirs))
    data = read_dataset(folder(tmp_path, a=RNA.set_axis(ids), b=PROTEIN.set_axis(others)[::-1]))
    assert_read(data, ids, a=RNA, b=PROTEIN)
    assert "spelled differently" in data.notes[0]


def test_spellings_that_a_table_tells_apart_stay_apart():
    first, second = RNA[:3].set_axis(["07", "7", "NA"]), PROTEIN[:2].set_axis(["NA", "7"])
    assert read_dataset({"a": first, "b": second}).missing() == {"b": ["07"]}


@pytest.mark.parametrize("suffixed", [20, 5])
def test_barcodes_with_and_without_a_suffix(suffixed):
    tables = {"rna": RNA.rename(index={i: f"{i}-01A" for i in IDS[:suffixed]}), "protein": PROTEIN}
    with pytest.raises(ValueError, match=r"'M00-01A'.*'M00'.*id_pattern='\^\.\{3\}'"):
        read_dataset(tables)
    assert_read(read_dataset(tables, id_pattern="^.{3}"), rna=RNA, protein=PROTEIN)


@pytest.mark.parametrize("counter", ["", "X", "Unnamed: 0", "id"])
@pytest.mark.parametrize("name", ["patient_id", "PatientID", "mouse"])
@pytest.mark.parametrize("ids", [IDS, [str(number) for number in range(1000, 1020)]])
def test_row_numbers_do_not_outrank_ids(tmp_path, counter, name, ids):
    for view, table in (("a", RNA.set_axis(ids)), ("b", PROTEIN.set_axis(ids)[::-1])):
        table = table.rename_axis(name).reset_index().set_axis(range(1, 21))
        table.to_csv(tmp_path / f"{view}.csv", index_label=counter)
    assert_read(read_dataset(tmp_path), ids, a=RNA, b=PROTEIN)


def test_row_numbers_alone_do_not_join_tables_of_two_lengths(tmp_path):
    rna, protein = RNA.set_axis(range(1, 21)), PROTEIN[2:].set_axis(range(1, 19))
    with pytest.raises(ValueError, match="differ in length"):
        read_dataset(folder(tmp_path, rna=rna, protein=protein))


def test_id_columns_under_several_names():
    rna, protein = RNA.assign(tag=range(50, 70)), PROTEIN.assign(ear=range(50, 70))[::-1]
    data = read_dataset({"a": rna, "b": protein}, id_column=["tag", "ear"])
    assert_read(data, map(str, range(50, 70)), a=RNA, b=PROTEIN)
    with pytest.raises(ValueError, match="no column 'tga'"):
        read_dataset(rna, id_column="tga")


@pytest.mark.parametrize(
    ("name", "column"), [("labels", "subtype"), ("y", "0"), ("pam50", "x"), ("info", "class")]
)
def test_a_table_of_labels_is_no_view(tmp_path, name, column):
    labels = pd.DataFrame({column: CLASSES}, IDS)[::-1]
    data = read_dataset(folder(tmp_path, rna=RNA, **{name: labels}))
    assert_read(data, rna=RNA)
    assert data.labels == CLASSES
    with pytest.raises(ValueError, match=f"ids of '{name}'.*M00.*Q19"):
        read_dataset(folder(tmp_path, **{name: labels.rename(lambda item: "Q" + item[1:])}))


def test_labels_without_ids_or_header(tmp_path):
    np.savetxt(tmp_path / "rna.txt", RNA)
    for labels in (CLASSES, ["ill", "well"] * 10):
        (tmp_path / "labels.txt").write_text("\n".join(labels))
        data = read_dataset(tmp_path)
        assert (data.labels, data.views["rna"].shape, data.id_source) == (labels, (20, 12), "rows")


def test_metadata_describes_the_items(tmp_path):
    about = pd.DataFrame({"age": range(40, 60), "stage": CLASSES}, IDS)
    data = read_dataset(folder(tmp_path, rna=RNA, metadata=about))
    assert (data.view_names, data.labels, data.columns["stage"]) == (("rna",), None, CLASSES)
    assert read_dataset(tmp_path, label_column="stage").labels == CLASSES


def test_repeated_column_names_still_match_by_name():
    table = RNA.rename(columns={"r5": "r0"})
    first = read_dataset({"rna": table}).views["rna"]
    later = read_dataset({"rna": table.iloc[:, [11, 10, 9, 8, 7, 6, 0, 1, 2, 3, 4, 5]]})
    matched = VectorView("rna", 12, first.names).column(later.views["rna"])
    np.testing.assert_array_equal(matched.dense(), RNA)
    assert "r0" in later.notes[0]


@pytest.mark.parametrize("plots", [["map.png"], [f"figures/{i}.png" for i in range(30)]])
def test_plots_do_not_make_a_folder_of_pictures(tmp_path, plots):
    (tmp_path / "figures").mkdir()
    for name in plots:
        Image.new("L", (9, 9)).save(tmp_path / name)
    data = read_dataset(folder(tmp_path, rna=RNA))
    assert_read(data, rna=RNA)
    assert len(read_dataset(tmp_path, pattern="**")) == len(plots)


def test_tables_that_describe_a_few_pictures_are_no_views(tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "M00.png")
    listed = pd.DataFrame({"file": "M00.png", "x": range(20), "y": 1.5}, IDS)
    folder(tmp_path, boxes=listed, labels=pd.DataFrame({"label": CLASSES}, IDS))
    assert read_dataset(tmp_path).ids == ["M00.png"]


def test_text_beside_measurements(tmp_path):
    notes = [f"mouse number {row}" for row in range(20)]
    folder(tmp_path, rna=RNA, vet=pd.DataFrame({"Note": notes}, IDS)[:0:-1])
    data = read_dataset(tmp_path, text="note")
    assert (data.ids, list(data.views["note"])) == (IDS, [None, *notes[1:]])
    for source, text in ((RNA.assign(note=notes), "note"), ({"a": RNA, "note": Text(notes)}, ())):
        data = read_dataset(source, text=text)
        assert (data.ids, len(data.views), list(data.views["note"])) == (IDS, 2, notes)


def test_the_command_line_has_the_arguments(tmp_path):
    folder(tmp_path, rna=RNA.T, protein=PROTEIN.add_suffix("-1", axis=0))
    line = ["fit", str(tmp_path), "-o", str(tmp_path / "run"), "-k", "2", "--no-decoders"]
    assert "transposed" in str(CliRunner().invoke(app, line).exception)
    result = CliRunner().invoke(app, [*line, "--transpose", "rna", "--id-pattern", r"M\d+"])
    assert result.exit_code == 0, result.exception


def test_a_broken_table_is_not_left_out_for_a_plot(tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "map.png")
    (tmp_path / "protein.csv").write_bytes("id,µg\na,1".encode("cp1252"))
    with pytest.raises(ValueError, match=r"protein\.csv is not UTF-8"):
        read_dataset(folder(tmp_path, rna=RNA))
    assert_read(read_dataset(tmp_path, ignore="protein"), rna=RNA)


def test_numeric_ids_under_another_name():
    rna = RNA.set_axis(range(50, 70)).rename_axis("patient").reset_index()
    protein = PROTEIN.set_axis(range(50, 70)).rename_axis("pid")[::-1].reset_index()
    data = read_dataset({"a": rna, "b": protein})
    assert_read(data, map(str, range(50, 70)), a=RNA, b=PROTEIN)
    assert list(rna.columns[:2]) == ["patient", "r0"]


def test_a_file_that_was_cut_short_is_told(tmp_path):
    (tmp_path / "a.csv").write_text("id,p,q,r\na,1,2,3\nb,4")
    assert read_dataset(tmp_path).notes == ("a lacks 2 of its 6 cells.",)


def test_the_users_frame_is_left_as_it_was():
    frame = RNA.assign(sex="f", name=IDS)
    read_dataset({"a": frame})
    assert frame.equals(RNA.assign(sex="f", name=IDS))
