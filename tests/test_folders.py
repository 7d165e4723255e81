import re
import unicodedata
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvdzoo.data import read_dataset

IDS = [f"{number:03}" for number in range(1, 8)]
VIEWS = ("front", "back", "side")
PRODUCTS = ["red-mug", "tank_top", "desk fan", "low-back-dress", "tin_box_2", "oak.stool"]


def make(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def spell(template, count=6):
    """For each item, its files. A template has one name for each of them."""
    fields = ({"i": i + 1, "p": PRODUCTS[i % 6], "c": "xy"[i % 2]} for i in range(count))
    return [[f"{name.format(**f)}.jpg" for name in template.split("|")] for f in fields]


def joined(data, root):
    items = {}
    for row in data.rows():
        items.setdefault(row.item, []).append(row.path.relative_to(root).as_posix())
    return sorted(map(sorted, items.values()))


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
        "train/{c}/{v}/{i}.jpg",
        "{c}/val/{i}/{v}.jpg",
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
    ("template", "views"),
    [
        ("{i}_L_CC|{i}_R_CC|{i}_L_MLO", "L_CC L_MLO R_CC"),
        ("P_{i}_LEFT_CC|P_{i}_RIGHT_MLO", "LEFT_CC RIGHT_MLO"),
        ("p{i}/LCC|p{i}/RMLO", "LCC RMLO"),
        ("B0{i}XK.MAIN|B0{i}XK.PT01|B0{i}XK.PT02|B0{i}XK.SWCH", "MAIN PT01 PT02 SWCH"),
        ("{p}_main|{p}_back|{p}_alt1", "main alt1 back"),
        ("{p}|{p}-back|{p}_side", "image back side"),
        ("{p}|{p}_zoom", "image zoom"),
        ("{p}/{p}|{p}/{p}_back", "image back"),
        ("{p} Front View|{p} Rear View", "Front Rear"),
        ("front_{p}|side_{p}", "front side"),
        (
            "A{i}_front|A{i}_top_left|A{i}_detail_1|A{i}_detail_2",
            "front detail_1 detail_2 top_left",
        ),
        ("{i}front|{i}back", "front back"),
        ("{c}/front{i}|{c}/back{i}", "front back"),
        ("{i}_front|{i}_sole", "front sole"),
        ("beetle{i}_dorsal_x20|beetle{i}_ventral_x20", "dorsal ventral"),
        ("scene_left_{i}|scene_right_{i}", "left right"),
        ("{i}_L|{i}_R", "L R"),
        ("ct/{i}|mri/{i}", "ct mri"),
        ("images/{i}|masks/{i}_mask", "images masks"),
        ("images/front/{p}|images/back/{p}|images/sole/{p}", "front back sole"),
        ("front/images/{i}|back/images/{i}", "front back"),
        ("train_images/{i}|train_masks/{i}", "images masks"),
        ("cam1/frame_{i}|cam2/frame_{i}", "cam1 cam2"),
        ("{p}/view_1|{p}/view_2|{p}/view_10", "view_1 view_2 view_10"),
        ("obj{i}__0|obj{i}__5|obj{i}__10", "view0 view1 view2"),
        ("cow{i}/cow{i}-000-000|cow{i}/cow{i}-022-090", "view0 view1"),
        ("SKU{i}|SKU{i}_1|SKU{i}_2", "view0 view1 view2"),
    ],
)
def test_evident_views_are_joined(tmp_path, template, views):
    items = spell(template)
    data = read_dataset(make(tmp_path, chain(*items)))
    assert joined(data, tmp_path) == sorted(map(sorted, items))
    assert (" ".join(data.view_names), data.notes) == (views, ())


@given(
    shape=st.sampled_from(["{p}_{v}", "{p}/{v}", "{v}/{p}", "{v}-{p}"]),
    extras=st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["side", "outfit", "on_model"]))),
)
def test_rare_views_are_kept(tmp_path_factory, shape, extras):
    root, names = tmp_path_factory.mktemp("shop"), ["mug", "fan 2", "a-b", "c_d", "e", "f"]
    pairs = {(p, v) for p in range(6) for v in ("main", "back")} | set(extras)
    data = read_dataset(make(root, [shape.format(p=names[p], v=v) + ".png" for p, v in pairs]))
    assert {row[:2] for row in data.rows()} == {(names[p], v) for p, v in pairs}


def test_an_item_may_have_only_its_bare_name(tmp_path):
    names = [f"A{i}.jpg" for i in range(10)] + ["A1_back.jpg", "A2_back.jpg"]
    data = read_dataset(make(tmp_path, names))
    assert (len(data), len(data.missing()["back"])) == (10, 8)


@pytest.mark.parametrize(
    ("template", "hint"),
    [
        ("IMG_{i}", None),
        ("IMG_{i}|IMG_{i} (1)|IMG_1{i}", None),
        ("IMG_2024050{i}_10{i}512|IMG_2024050{i}_11{i}930", None),
        ("image_{i}|photo_{i}{i}", None),
        ("DSC_{i}|DSC_{i}-2|DSC_1{i}|DSC_2{i}|DSC_3{i}", None),
        ("{p}", None),
        ("{p}_back", None),
        ("train/{i}|test/{i}", None),
        ("IMG-2024050{i}-WA0001|IMG-2024050{i}-WA0002", "{item}-{pose}"),
        ("cat.{i}|dog.{i}", "{item}.{pose}"),
        ("cats/c{i}{i}|dogs/d{i}{i}", "{item}/{pose}"),
        ("0/{i}0|1/{i}1", "{item}/{pose}"),
    ],
)
def test_other_names_are_single_pictures(tmp_path, template, hint):
    names = list(chain(*spell(template)))
    data = read_dataset(make(tmp_path, names))
    assert (data.naming, set(data.ids)) == ("single", set(names))
    assert [hint in note for note in data.notes] == ([True] if hint else [])


@pytest.mark.parametrize(
    "template",
    [
        "cats/{i}|dogs/{i}",
        "top/{i}|bottom/{i}|dress/{i}",
        "mask/{i}|nomask/{i}",
        "class{i}/class{i}_001|class{i}/class{i}_002",
        "sku{i}/IMG_{i}1|sku{i}/IMG_{i}2",
        "{c}/train/chair_{i}_001|{c}/train/chair_{i}_002",
        "{i}_0|{i}_90",
        "{i}_happy|{i}_sad",
        "shirt{i}_S|shirt{i}_L",
        "{i}/summer|{i}/winter",
    ],
)
def test_an_ambiguous_layout_shows_what_each_pattern_gives(tmp_path, template):
    with pytest.raises(ValueError, match=r"ambiguous.*saw") as stop:
        read_dataset(make(tmp_path, chain(*spell(template))))
    offers = re.findall(r"pattern '(.*?)' \D+(\d+)", str(stop.value))
    counts = [len(read_dataset(tmp_path, pattern=pattern)) for pattern, _ in offers]
    assert counts == [int(count) for _, count in offers]
    assert {6, 6 * len(template.split("|"))} <= set(counts)


@pytest.mark.parametrize(
    ("template", "why"),
    [("front/f{i}|back/b{i}", "no id in common"), ("{i}_front|{i}_back|IMG_9{i}", "only some")],
)
def test_views_that_do_not_join_stop_the_reading(tmp_path, template, why):
    with pytest.raises(ValueError, match=f"{why}.*pattern"):
        read_dataset(make(tmp_path, chain(*spell(template))))


@pytest.mark.parametrize("pattern", [None, "**"])
def test_split_folders_are_not_labels(tmp_path, pattern):
    names = ["train/cats/tom.png", "Test_Set/dogs/rex.png", "val2017/dogs/odie.png"]
    assert read_dataset(make(tmp_path, names), pattern=pattern).labels == ["dogs", "cats", "dogs"]


@pytest.mark.parametrize(
    ("template", "pattern"),
    [
        ("{p}_1|{p}_2", "{item}_{pose}"),
        ("{i}_L_CC|{i}_R_CC|{i}_L_MLO", "{item}_{view}"),
        ("shoot-1/a-of-{p}|shoot-2/b-of-{p}", "shoot-*/{view}-of-{item}.jpg"),
    ],
)
def test_a_pattern_cuts_names_that_hold_its_separator(tmp_path, template, pattern):
    items = spell(template)
    data = read_dataset(make(tmp_path, chain(*items)), pattern=pattern)
    assert joined(data, tmp_path) == sorted(map(sorted, items))


def test_classes_may_number_their_items_alike(tmp_path):
    make(tmp_path, ["hats/1/a.png", "hats/1/b.png", "bags/1/a.png"])
    assert read_dataset(tmp_path, pattern="{label}/{item}/{pose}").ids == ["bags/1", "hats/1"]


def test_accents_join_however_they_are_spelt(tmp_path):
    names = [f"front/{unicodedata.normalize('NFD', 'café')}.png", "side/café.png"]
    assert read_dataset(make(tmp_path, names)).ids == ["café"]


def test_doubles_stop_and_strays_are_reported(tmp_path):
    make(tmp_path, ["IMG_0042/001.png", "logo.png", *(f"{v}/{i}.png" for v in VIEWS for i in IDS)])
    assert "IMG_0042/001.png, logo.png" in read_dataset(tmp_path).summary()
    with pytest.raises(ValueError, match=r"twice.*001\.jpg"):
        read_dataset(make(tmp_path, ["side/001.jpg"]))


def test_the_headline_has_items_views_and_an_example(tmp_path):
    data = read_dataset(make(tmp_path, [f"hats/{v}/{i}.png" for v in VIEWS[:2] for i in IDS]))
    assert data.headline() == (
        "7 items with the views front, back; "
        "the first is '001' (front/001.png, back/001.png), labelled 'hats'"
    )


def test_linked_folders_are_followed_but_never_in_a_circle(tmp_path):
    make(tmp_path, ["set/IMG_1.png", "other/IMG_2.png"])
    (tmp_path / "set/more").symlink_to(tmp_path / "other")
    (tmp_path / "other/again").symlink_to(tmp_path / "set")
    assert read_dataset(tmp_path / "set").ids == ["IMG_1.png", "more/IMG_2.png"]
