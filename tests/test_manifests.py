import unicodedata

import pytest
from helpers import pil, save
from hypothesis import given
from hypothesis import strategies as st

from mvdzoo.data import read_dataset


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    (root / "p").mkdir()
    for name in ("p/é 1", "p/b", "p/c", *"abcd"):
        (root / f"{name}.png").touch()
    return root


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
        (b"Handle,Image Src\nmug,https://shop.example/a.jpg?v=1", "line 2.*web address"),
        (b"id,image_link\nmug,https://shop.example/8f3a", "web address"),
        (b"id,front,side\n1,a.png,gone.png", "line 2.*gone"),
        (b"id,front,side\n1,a.png,b.png\n1,c.png,d.png", "twice"),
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


def read(photos, text):
    (photos / "table.csv").write_text(text.replace(" / ", "\n"), "utf-8")
    return read_dataset(photos / "table.csv")


def items(data):
    found = {}
    for row in data.rows():
        found[row.item] = found.get(row.item, "") + row.path.stem
    return found


@pytest.mark.parametrize(
    "text",
    [
        "sku,file_name,guide_image,caption / mug,a.png,b.png,a mug / fan,c.png,d.png,a fan",
        ",article,front,side / 0,mug,a.png,b.png / 5,fan,c.png,d.png",
        "Unnamed: 0,brand,Nr.,front,side / 0,x,mug,a.png,b.png / 1,x,fan,c.png,d.png",
        "front,side,caption,article / a.png,b.png,a mug,mug / c.png,d.png,a fan,fan",
        ",front,side / mug,a.png,b.png / fan,c.png,d.png",
        "id,view,path / mug,top,NA / mug,u,a.png / mug,v,b.png / fan,u,c.png / fan,v,d.png",
        "id,sku,view,path / 1,mug,u,a.png / 2,mug,v,b.png / 3,fan,u,c.png / 4,fan,v,d.png",
        "id,product_id,path / 1,mug,a.png / 2,mug,b.png / 3,fan,c.png / 4,fan,d.png",
        "id,view,image,mask / mug,top,a.png,b.png / fan,top,c.png,d.png",
        # Shopify, WooCommerce and Magento
        "Handle,Title,Image Src,Variant Image / mug,Mug,a.png,b.png / mug,,b.png, / mug,,, / "
        "fan,Fan,c.png, / fan,,d.png,",
        'SKU,Name,Images / mug,Mug,"a.png, b.png" / fan,Fan,"c.png, d.png"',
        "SKU;Images / mug;a.png, b.png, b.png / fan;c.png|d.png",
        "sku,base_image,small_image,additional_images / "
        'mug,/a.png,/a.png,"/a.png,/b.png" / fan,/c.png,/c.png,/d.png',
    ],
)
def test_tables_as_they_are_exported(photos, text):
    data = read(photos, text)
    assert (items(data), data.notes) == ({"mug": "ab", "fan": "cd"}, ())


def test_what_is_left_out_of_an_export_is_told(photos):
    text = "SKU,Title,Photo,Source / mug,Mug,a.png,https://shop.example/a.png / fan,Fan,,"
    data = read(photos, text)
    assert items(data) == {"mug": "a"}
    assert ["web addresses" in data.notes[0], "no picture: fan" in data.notes[1]] == [True, True]


def test_a_view_keeps_its_name_when_the_others_are_empty(photos):
    data = read(photos, "id,front,side / 1,,a.png / 2,,b.png")
    assert (data.naming, data.view_names) == ("named", ("side",))


def test_ids_that_differ_only_in_case_are_told(photos):
    assert "mug, MUG" in read(photos, "id,path / mug,a.png / MUG,b.png").notes[0]


def test_a_class_name_does_not_join_pictures(photos):
    assert read(photos, "id,object,path / 1,cat,a.png / 2,cat,b.png").ids == ["1", "2"]


@pytest.mark.parametrize("index", [None, "article"])
def test_a_data_frame_reads_like_its_csv(model, images, tmp_path, index):
    pandas = pytest.importorskip("pandas")
    files = [save(pil(images[number]), tmp_path / f"{number}.png") for number in range(3)]
    columns = {"article": ["007", "8", "9"], "image": files, "edge": [None, files[1], None]}
    frame = pandas.DataFrame(columns | {"label": [3, 4, 3]}, index=[7, 2, 4])
    frame = frame.set_index(index) if index else frame
    frame.to_csv(tmp_path / "items.csv")
    data = read_dataset(frame)
    assert (data.ids, data.labels) == (columns["article"], ["3", "4", "3"])
    assert list(data.rows()) == list(read_dataset(tmp_path / "items.csv").rows())
    assert model.cluster(frame).tolist() == model.cluster(data).tolist()


def test_a_list_of_captions_in_a_cell():
    frame = pytest.importorskip("pandas").DataFrame({"id": [7], "captions": [["A mug", "A cup"]]})
    assert list(read_dataset(frame, text="captions").views["captions"]) == ["A mug\nA cup"]


def test_other_columns_are_kept_by_item_and_named(photos):
    data = read(
        photos, "Handle,Price,Brand,Image / mug,012.50,,a.png / mug,,Acme,b.png / fan,3,,c.png"
    )
    assert data.columns == {"Price": ["012.50", "3"], "Brand": ["Acme", None]}
    assert (data.id_source, data.subset([1]).columns["Price"]) == ("user", ["3"])
    assert data.headline().endswith("columns not used as views: Price, Brand")


@pytest.mark.parametrize(
    ("text", "ids", "titles", "views"),
    [
        (
            "sku,Title,front / a,A mug,a.png / b,007, / c,,c.png / d,,",
            "a b c",
            ["A mug", "007", None],
            2,
        ),
        ("sku,Title,price / a,A mug,3 / b,A fan,4", "a b", ["A mug", "A fan"], 1),
        ("title / A mug / Its saucer", "0 1", ["A mug", "Its saucer"], 1),
        (
            "image,title / a.png,A mug / a.png,A cup / b.png,A fan",
            "a.png b.png",
            ["A mug\nA cup", "A fan"],
            2,
        ),
        ("Handle,Title,Image Src / a,Mug,a.png / a,,b.png / b,Fan,", "a b", ["Mug", "Fan"], 3),
        ("Handle,Title,Image Src / a,Mug,https://shop.example/a.png", "a", ["Mug"], 1),
    ],
)
def test_text_columns(photos, text, ids, titles, views):
    (photos / "table.csv").write_text(text.replace(" / ", "\n"))
    data = read_dataset(photos / "table.csv", text="title")
    assert (data.ids, list(data.views["title"]), len(data.views)) == (ids.split(), titles, views)
    assert all(row.path is None for row in data.rows() if row.view == "title")
    with pytest.raises(ValueError, match="no column 'titel'"):
        read_dataset(photos / "table.csv", text="titel")
