"""The report's size and speed: python benchmarks/report_page.py GROCERY_FOLDER"""

import random
import shutil
import sys
import tempfile
from pathlib import Path

from common import machine, record, seconds
from playwright.sync_api import sync_playwright

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_sample
from mvdzoo.report import write_report


def products(grocery, count):
    """Items of three phone photos of one product. Photos recur, and each use has its thumbnail."""
    photos = {}
    for path in sorted(grocery.glob("t*/*/*.jpg")):
        photos.setdefault(path.parent.name, []).append(path)
    chooser, kinds = random.Random(0), list(photos.values())
    items = [chooser.sample(kinds[index % len(kinds)], 3) for index in range(count)]
    return dict(zip(("front", "side", "back"), map(list, zip(*items, strict=True)), strict=True))


def measure(browser, model, data):
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "report.html"), browser.new_page()
        loaded = MultiViewDisentangler.from_pretrained(model)
        writing = seconds(lambda: write_report(loaded, data, path))

        def open_page():
            page.goto(path.as_uri())
            page.locator(".group img").first.evaluate("image => image.decode()")

        def search():
            page.get_by_role("searchbox").fill("17")
            page.locator(".item img, .item .absent").first.wait_for()

        return {
            "megabytes": round(path.stat().st_size / 1e6, 1),
            "write_seconds": round(writing, 1),
            "open_seconds": round(seconds(open_page), 2),
            "search_seconds": round(seconds(search), 2),
        }


if __name__ == "__main__":
    digits = load_sample("edge-mnist").subset(list(range(1000)) * 100).views
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        figures = {
            "photos": measure(browser, "coil-100", products(Path(sys.argv[1]), 2000)),
            "digits": measure(browser, "edge-mnist", digits),
        }
        record("report", {**figures, "machine": machine(), "chromium": browser.version})
