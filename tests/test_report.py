import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from mvdzoo.data import read_dataset
from mvdzoo.report import plot_map, write_report

HOSTILE = '"><img src=x onerror="window.broken=1"></script>{{7*7}}.png'


@pytest.fixture(scope="module")
def report(model, digits, tmp_path_factory):
    data = digits.subset(range(200))
    data.views["edge"][[0, 1]] = data.views["edge"][[1, 0]]
    data = replace(data, ids=[HOSTILE, *data.ids[1:]])
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(model, data, path, losses={"contrastive": [3.0, 2.0, 1.5]})
    return path


@pytest.mark.browser
def test_the_page_works_offline_in_a_browser(report):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(report.as_uri())

        assert page.locator(".cluster").count() == 10
        assert page.locator(".score").count() == 3
        assert set(page.locator(".suspect b").all_inner_texts()[:2]) == {HOSTILE, "1"}
        page.locator("circle").last.hover()
        assert page.locator("#tip").inner_text().startswith("199")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        frame = page.locator(".frame").first
        before = frame.screenshot()
        page.locator("input[type=range]").first.fill("0")
        assert frame.screenshot() != before
        assert page.evaluate("window.broken") is None
        assert not errors
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def test_file_names_stay_text(report):
    assert "<img src=x" not in report.read_text("utf-8")


def test_the_page_stays_small_for_100000_items(model, images, tmp_path):
    write_report(model, images.repeat(100, 1, 1, 1), tmp_path / "large.html")
    assert (tmp_path / "large.html").stat().st_size < 15e6


def test_a_single_item_and_a_view_that_nobody_has(model, edges, tmp_path):
    write_report(model, read_dataset({"image": [None], "edge": edges[:1]}), tmp_path / "one.html")
    assert "None found" in (tmp_path / "one.html").read_text("utf-8")


def test_plots_are_available_from_python(model, images):
    assert len(plot_map(model, images[:30]).axes[0].collections[0].get_offsets()) == 30
