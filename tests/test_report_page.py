"""The report in Chromium, at the size of a desktop and of a phone."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from axe_playwright_python.sync_playwright import Axe
from helpers import pil, report_in, save
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from mvdzoo import MultiViewDisentangler
from mvdzoo.cli import app
from mvdzoo.config import Check
from mvdzoo.data import read_dataset
from mvdzoo.report import apply_names, write_report
from mvdzoo.training import fit

pytestmark = pytest.mark.browser
expect.set_options(timeout=20_000)
HOSTILE = '"><img src=x onerror="window.broken=1"></script><!--{{7*7}}'
FORMULA = '=HYPERLINK("x","a,b")'
LONG = "Café-" + "very_long_name_" * 8
COUNT, INCOMPLETE = 260, range(100, 160)
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {
        "viewport": {"width": 360, "height": 740},
        "has_touch": True,
        "is_mobile": True,
        "color_scheme": "dark",
    },
}
on_both = pytest.mark.parametrize("page", SCREENS, indirect=True)
on_phone = pytest.mark.parametrize("page", ["phone"], indirect=True)


@pytest.fixture(scope="module")
def report(model, digits, tmp_path_factory):
    """Items 0 and 1 have each other's edges, item 5 is noise, and some lack their edge."""
    folder = tmp_path_factory.mktemp("shop")
    views = {name: column[:COUNT].clone() for name, column in digits.views.items()}
    views["edge"][[0, 1]] = views["edge"][[1, 0]]
    views["image"][5] = torch.randint(256, (28, 28), generator=torch.Generator().manual_seed(0))
    files = {
        view: [save(pil(x), folder / "photos" / view / f"f#{i}.png") for i, x in enumerate(column)]
        for view, column in views.items()
    }
    for index in (5, *INCOMPLETE):
        files["edge"][index] = None
    ids = [HOSTILE, FORMULA, LONG, *(f"item-{index}" for index in range(3, COUNT))]
    data = replace(read_dataset(files, labels=digits.labels[:COUNT]), ids=ids, notes=(HOSTILE,))
    write_report(model, data, folder / "report.html", losses={HOSTILE: [3.0, 2.0, 1.5]})
    return folder / "report.html"


@pytest.fixture(scope="module")
def items(report):
    return report_in(report)[0]["items"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def page(browser, report, request):
    """No test may cause an error, a request to a network or a run of the user's text."""
    context = browser.new_context(**SCREENS[getattr(request, "param", "desktop")])
    page, faults = context.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("file:") or faults.append(r.url))
    page.goto(report.as_uri())
    yield page
    assert page.evaluate("window.broken") is None
    context.close()
    assert not faults


def open_tab(page, title):
    page.get_by_role("navigation", name="Sections").get_by_text(title).click()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def saved(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path()


def table(page, within=None):
    with open(saved(page, button(within or page, "Download CSV")), encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def shown_ids(within):
    return within.locator(".item .id").all_inner_texts()


def place_on_map(page, items, item):
    """Before any zoom."""
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    return [
        box[axis] + 34 + items[axis][item] * (box[side] - 68)
        for axis, side in (("x", "width"), ("y", "height"))
    ]


def count_in_view(page):
    button(page, "Select all in view").click()
    count = int(page.locator("#selection p").inner_text().split()[0])
    button(page, "Clear").click()
    return count


def touch(page, *moments):
    """Each moment lists the fingers' places."""
    screen = page.context.new_cdp_session(page)
    kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
    for kind, fingers in zip(kinds, [*moments, []], strict=True):
        points = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(fingers)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


@on_both
def test_every_tab_fits_the_screen_and_passes_axe(page, report):
    places = ["groups", "check", "map", "drawing", "about", "items&q=caf", "items&item=0"]
    for place in [*places, "items&layout=table&show=misfiled"]:
        page.goto(f"{report.as_uri()}#tab={place}")
        if place == "about":
            page.get_by_text("Technical details").click()
        assert page.evaluate("document.body.scrollWidth") <= page.viewport_size["width"], place
        violations = Axe().run(page).response["violations"]
        assert [(v["id"], v["nodes"][0]["html"]) for v in violations] == [], place


@on_both
def test_a_group_shows_all_its_items_and_back_returns_to_its_card(page, items):
    link = page.get_by_role("link", name=re.compile("in Group 8$"))
    link.click()
    wanted = {id for id, group in zip(items["id"], items["group"], strict=True) if group == 8}
    expect(page.locator(".item")).to_have_count(len(wanted))
    assert set(shown_ids(page)) == wanted
    assert {row["id"] for row in table(page)} == wanted
    page.go_back()
    expect(link).to_be_in_viewport()


@on_both
def test_search_finds_ids_files_and_groups(page, items):
    search = page.get_by_role("searchbox")
    search.press_sequentially("CAFE")
    assert shown_ids(page) == [LONG]
    assert page.locator(".item .id").evaluate("e => e.offsetWidth <= e.parentNode.clientWidth")
    for query, first in (("edge\\f#77.png", "item-77"), ("item-25", "item-25")):
        search.fill(query)
        assert shown_ids(page)[0] == first
    search.fill("group 3")
    assert len(shown_ids(page)) == items["group"].count(3)
    search.fill("no such thing")
    page.get_by_role("link", name="Show all items").click()
    first_page = shown_ids(page)
    button(page, "Next").click()
    assert sorted(first_page + shown_ids(page)) == sorted(items["id"])


@on_both
def test_an_item_opens_with_its_views_files_and_neighbours(page, report, items):
    page.get_by_role("searchbox").fill("item-77")
    page.locator(".item").click()
    dialog = page.get_by_role("dialog", name="item-77")
    expect(dialog).to_contain_text(f"Group {items['group'][77]}")
    expect(dialog).to_contain_text(re.compile(r"Confidence\d+%"))
    expect(dialog.locator("figure img")).to_have_count(2)
    assert dialog.locator("figure img").first.bounding_box()["width"] > 150
    link = dialog.get_by_role("link", name="edge/f#77.png")
    assert link.evaluate("a => a.href") == (report.parent / "photos/edge/f#77.png").as_uri()
    nearest = [items["id"][item] for item in items["nearest"][77]]
    assert shown_ids(dialog) == nearest
    dialog.locator(".item").first.click()
    expect(page.get_by_role("dialog", name=nearest[0], exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("button", name="item-77")).to_be_focused()


@on_both
def test_the_checks_lead_to_the_file_and_lists_are_whole(page, items):
    open_tab(page, "Check")
    card = page.locator(".misfiled li").filter(has_text="edge/f#0.png")
    expect(card.locator(".side .id")).to_have_text([HOSTILE, FORMULA])
    expect(card.locator(".side img")).to_have_count(2)  # not the other misfiled edge
    rows = table(page, page.locator("#misfiled"))
    assert {(row["id"], row["suspect_view"], row["belongs_to"]) for row in rows} == {
        (HOSTILE, "edge", f"'{FORMULA}"),
        (f"'{FORMULA}", "edge", HOSTILE),
    }
    assert "item-5" in shown_ids(page.locator("#unfamiliar"))
    assert all(float(row["confidence"]) < 0.6 for row in table(page, page.locator("#doubtful")))
    incomplete = page.locator("#incomplete")
    listed = shown_ids(incomplete)
    button(incomplete, "Next").click()
    assert listed + shown_ids(incomplete) == [f"item-{index}" for index in (5, *INCOMPLETE)]
    open_tab(page, "About")
    page.get_by_role("link", name="61 lack it").click()
    expect(page.locator(".item")).to_have_count(61)


@on_both
def test_names_are_kept_shown_and_saved_for_the_model(page, items):
    for group, name in ((7, HOSTILE), (2, HOSTILE)):
        page.get_by_label(f"Name of group {group}").fill(name)
    expect(button(page, "Save names")).to_be_disabled()
    page.get_by_label("Name of group 2").fill("=twos")
    page.reload()
    model = MultiViewDisentangler.from_pretrained("edge-mnist")
    apply_names(model, saved(page, button(page, "Save names")))
    assert model.cluster_names == ("0", "1", "=twos", "3", "4", "5", "6", HOSTILE, "8", "9")
    expect(page.locator(".bar code")).to_contain_text("mvdzoo name edge-mnist names.json")
    page.get_by_role("searchbox").fill("twos")
    assert [row["name"] for row in table(page)] == ["'=twos"] * items["group"].count(2)


def move(within, title):
    within.get_by_label("Move to").select_option(label=title)
    button(within, "Move").click()


def merge(page, title, into):
    button(page, f"Merge {title}…").click()
    page.get_by_label("Merge into").select_option(label=into)
    button(page, "Merge").click()


@on_both
def test_corrections_are_saved_as_hints_that_a_cluster_run_keeps(page, report, items, tmp_path):
    wanted = {id: f"Group {group}" for id, group in zip(items["id"], items["group"], strict=True)}
    page.get_by_label("Name of group 3").fill("=three")
    merge(page, "Group 8", "=three")
    corrected = {id: "=three" for id, name in wanted.items() if name == "Group 8"}
    open_tab(page, "Items")
    for id in (HOSTILE, FORMULA, "item-9"):
        page.get_by_label(f"Select {id}", exact=True).check()
        corrected[id] = "Group 6"
    move(page.locator(".bar"), "Group 6")
    page.get_by_role("button", name="item-12 Group").click()
    for title in ("A new group", "Group 0"):
        move(page.get_by_role("dialog"), title)
    button(page.get_by_role("dialog"), "Undo").click()
    corrected["item-12"] = "Group 10"
    page.reload()
    button(page, "Close").click()
    rows = {row["id"].lstrip("'"): row for row in table(page)}
    assert (rows["item-12"]["cluster"], rows["item-12"]["moved_from"]) == (
        "10",
        str(items["group"][12]),
    )
    assert all(rows[id]["cluster"] == "3" for id in corrected if corrected[id] == "=three")
    assert Axe().run(page).response["violations"] == []

    hints = shutil.copy(saved(page, button(page, "Save hints")), tmp_path / "hints.csv")
    expect(page.locator(".bar code")).to_have_text(
        "mvdzoo cluster edge-mnist DATA --hints hints.csv"
    )
    with open(manifest := tmp_path / "items.csv", "w", encoding="utf-8", newline="") as file:
        pictures = [report.parent / "photos" / rows[id]["file_image"] for id in rows]
        csv.writer(file).writerows([("id", "image"), *zip(rows, pictures, strict=True)])
    result = CliRunner().invoke(
        app, ["cluster", "edge-mnist", str(manifest), "--hints", str(hints)]
    )
    found = {
        r["id"].lstrip("'"): r["name"].lstrip("'")
        for r in csv.DictReader(result.stdout.splitlines())
    }
    assert {id: found[id] for id in corrected} == corrected
    wanted = {
        id: "=three" if name == "Group 3" else name for id, name in wanted.items()
    } | corrected
    assert np.mean([found[id] == name for id, name in wanted.items()]) > 0.95


def test_the_map_adds_groups_to_a_selection_merges_them_and_undoes_it(page, items):
    open_tab(page, "Map")
    for title in ("Group 4", "Group 9"):
        button(page, title).click()
    both = items["group"].count(4) + items["group"].count(9)
    expect(page.locator("#selection p")).to_have_text(f"{both} items selected")
    canvas, bar = (page.locator(part).bounding_box() for part in (".map", ".bar"))
    assert bar["y"] >= canvas["y"] + canvas["height"]
    button(page, "Merge 2 groups").click()
    expect(page.locator("header p")).to_contain_text("9 groups")
    button(page, "Undo").click()
    expect(page.locator("header p")).to_contain_text("10 groups")


def test_two_tabs_share_names_and_moves(page, report):
    other = page.context.new_page()
    other.goto(report.as_uri())
    page.get_by_label("Name of group 1").fill("ones")
    expect(other.get_by_label("Name of group 1")).to_have_value("ones")
    other.get_by_label("Name of group 2").fill("twos")
    merge(other, "Group 4", "twos")
    expect(page.locator("header p")).to_contain_text("9 groups")
    page.reload()
    assert [page.get_by_label(f"Name of group {g}").input_value() for g in (1, 2)] == [
        "ones",
        "twos",
    ]


def test_names_that_repeat_or_look_like_numbers_and_counts_within_a_group(page, items):
    page.get_by_label("Name of group 2").fill("5")
    names = json.loads(saved(page, button(page, "Save names")).read_text())["names"]
    assert (names[2], len(set(names))) == ("5", 10)
    for group in (0, 6):
        page.get_by_label(f"Name of group {group}").fill("round ones")
    page.get_by_role("link", name=re.compile("in Group 8$")).click()
    lacking = sum(items["group"][item] == 8 for item in (5, *INCOMPLETE))
    expect(page.get_by_role("option", name="Missing a view")).to_have_text(
        f"Missing a view ({lacking})"
    )
    page.get_by_role("searchbox").fill("round ones")
    expect(page.locator(".item")).to_have_count(items["group"].count(0) + items["group"].count(6))


def test_a_double_click_opens_only_what_it_points_at_and_a_view_enlarges(page):
    page.locator(".collage").first.dblclick()
    expect(page.get_by_role("dialog")).to_be_hidden()
    for card in (page.locator(".item").first, page.locator(".item").nth(10)):
        card.dblclick()
        expect(page.locator("#item-id")).to_have_text(card.locator(".id").inner_text())
        button(page, "Close").click()
    page.get_by_role("searchbox").fill("item-77")
    page.locator(".item").click()
    page.get_by_role("button", name="Enlarge image").click()
    picture = page.locator("figure img").first
    expect(picture).to_have_attribute("src", re.compile("f%2377.png"))
    assert picture.evaluate("image => image.decode().then(() => image.height)") > 500


def test_the_map_with_a_mouse(page, items):
    open_tab(page, "Map")
    x, y = place_on_map(page, items, 77)
    page.mouse.move(x, y)
    pointed = page.locator(".map .id").inner_text()
    page.mouse.click(x, y)
    expect(page.get_by_role("dialog", name=pointed, exact=True)).to_contain_text(
        f"Group {items['group'][77]}"
    )
    button(page, "Close").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.keyboard.down("Shift")
    page.mouse.move(x - 20, y - 20)
    page.mouse.down()
    page.mouse.move(x + 20, y + 20)
    page.mouse.up()
    page.keyboard.up("Shift")
    selected = [row["id"] for row in table(page)]
    assert "item-77" in selected
    assert len(selected) < COUNT / 4
    button(page, "Clear").click()
    page.mouse.move(*place_on_map(page, items, 77))
    page.mouse.wheel(0, -800)
    assert count_in_view(page) < COUNT / 2
    button(page, "Reset").click()
    assert count_in_view(page) == COUNT


@on_phone
def test_the_map_by_touch(page, items):
    open_tab(page, "Map")
    page.touchscreen.tap(*place_on_map(page, items, 77))
    expect(page.get_by_role("dialog")).to_contain_text(f"Group {items['group'][77]}")
    button(page, "Close").tap()
    button(page, "Select").tap()
    x, y = place_on_map(page, items, 77)
    touch(page, [(x - 15, y - 15)], [(x + 15, y + 15)])
    assert "item-77" in shown_ids(page.locator("#selected"))
    button(page, "Clear").click()
    button(page, "Select").click()
    x, y = place_on_map(page, items, 77)
    touch(page, [(x - 5, y), (x + 5, y)], [(x - 25, y), (x + 25, y)])
    assert count_in_view(page) < COUNT / 2


def test_the_map_by_keyboard(page):
    open_tab(page, "Map")
    page.locator("canvas").focus()
    visited = []
    for _ in range(3):
        page.keyboard.press("ArrowRight")
        visited.append(page.locator(".map .id").inner_text())
        page.keyboard.press("Space")
    assert shown_ids(page.locator("#selected")) == visited
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name=visited[-1], exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("canvas")).to_be_focused()
    page.keyboard.press("ArrowUp")
    expect(page.locator(".map .id")).not_to_have_text(visited[-1])
    for key in ("Escape", "+", "+"):
        page.keyboard.press(key)
    assert count_in_view(page) < COUNT / 2


def test_a_slider_and_its_picture_agree_after_leaving_and_coming_back(page):
    open_tab(page, "Drawing")
    slider, frame = page.get_by_role("slider").first, page.locator(".frame").first
    pictures = {slider.input_value(): frame.screenshot()}
    slider.fill("0")
    pictures["0"] = frame.screenshot()
    assert len(set(pictures.values())) == 2
    open_tab(page, "Items")
    page.go_back()
    assert (slider.input_value(), frame.screenshot()) == ("0", pictures["0"])
    page.goto("about:blank")
    page.go_back()
    assert frame.screenshot() == pictures[slider.input_value()]


def test_technical_words_are_folded_away(page):
    open_tab(page, "About")
    expect(page.locator("#agreement")).to_contain_text(re.compile(r"9\d%"))
    assert not re.search(r"NMI|t-SNE|consistent code", page.locator("main").inner_text())
    page.get_by_text("Technical details").click()
    expect(page.locator("main")).to_contain_text("NMI")
    expect(page.locator(".curve b")).to_have_text(HOSTILE)


def test_one_clean_item_has_no_map_and_nothing_to_check(page, model, images, tmp_path):
    write_report(model, images[:1], tmp_path / "one.html", n_clusters=1)
    page.goto(f"{(tmp_path / 'one.html').as_uri()}#tab=check&item=99&group=constructor")
    expect(page.locator(".tabs a")).to_have_text(["Groups", "Items", "Check", "About"])
    expect(page.locator("main h2")).to_have_text("Nothing looks wrong")


def test_drawings_that_failed_their_check_are_left_out(page, images, tmp_path):
    model, sizes = MultiViewDisentangler.from_pretrained("edge-mnist"), []
    for failing in (["edge"], ["image", "edge"]):
        checks = (
            Check("reconstruct", view, 30, 1.0 if view in failing else 0.5, {"the mean": 1.0})
            for view in model.view_names
        )
        model.config = replace(model.config, checks=tuple(checks))
        write_report(model, images[:3], path := tmp_path / f"{len(failing)}.html")
        page.goto(f"{path.as_uri()}#tab=drawing")
        named = "“edge” " if len(failing) == 1 else ""
        expect(page.locator(".notice")).to_contain_text(f"redraws {named}pictures no better")
        sizes.append([image.bounding_box() for image in page.locator("main img").all()])
    assert sizes[0][0]["height"] / sizes[0][0]["width"] == pytest.approx(2 / 3)  # one view's rows
    assert sizes[1] == []
    expect(page.get_by_role("slider")).to_have_count(0)


def test_feature_vectors_get_a_table_and_their_weights(page, tmp_path):
    random = np.random.default_rng(0)
    kinds = np.eye(3, 8)[np.arange(90) % 3]
    genes, lipids, noise = random.normal(0, 0.1, (3, 90, 8))
    views = {"genes": kinds + genes, "lipids": kinds + lipids, "noise": noise}
    views["lipids"][[0, 1]] = views["lipids"][[1, 0]]
    views["genes"][4] = np.nan
    fit(views, 3, out=tmp_path, progress=False, device="cpu")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".tabs a")).to_have_text(
        ["Groups", "Items", re.compile("Check"), "Markers", "Map", "About"]
    )
    open_tab(page, "Items")
    expect(page.locator("tbody tr")).to_have_count(90)
    rows = table(page)
    assert "suspect_view" not in rows[0]
    assert float(rows[0]["mismatch"]) > np.median([float(row["mismatch"]) for row in rows[5:]])
    assert rows[4]["mismatch"] == ""  # beside the noise it has only one view
    assert rows[4]["missing_views"] == "genes"
    button(page, "6").click()
    shown = page.locator("figure").first.locator(".values div")
    for column, value in (text.split()[1:] for text in shown.all_inner_texts()):
        assert float(value) == pytest.approx(views["genes"][6, int(column)], rel=1e-4)
    expect(shown).to_have_count(8)
    button(page, "Close").click()
    open_tab(page, "Groups")
    best = page.locator(".markers li:first-child span").all_inner_texts()
    assert sorted(best) == [f"High column {column}" for column in range(3)]
    open_tab(page, "Markers")
    expect(page.locator(".heat")).to_have_count(3)
    assert Axe().run(page).response["violations"] == []
    open_tab(page, "About")
    expect(page.locator("#views td:last-child")).to_have_text(
        [re.compile("%")] * 2 + [re.compile("noise")]
    )
    assert Axe().run(page).response["violations"] == []


def test_100000_items_are_all_in_the_table_and_the_csv(page, model, images, tmp_path, monkeypatch):
    monkeypatch.setattr("mvdzoo.report.thumbnails.MAX_THUMBNAILS", 300)
    write_report(model, {"image": images.repeat(100, 1, 1, 1)}, tmp_path / "large.html")
    page.goto(f"{(tmp_path / 'large.html').as_uri()}#tab=items&layout=table&order=name&page=499")
    expect(page.locator("tbody .id").last).to_have_text("99999")
    expect(page.get_by_role("link", name="300 items")).to_be_visible()
    rows = table(page)
    assert len({row["id"] for row in rows}) == 100_000
    assert sum(row["thumbnail"] == "yes" for row in rows) == 300
