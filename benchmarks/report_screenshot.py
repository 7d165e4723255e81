"""Make docs/images/report.webp: python benchmarks/report_screenshot.py GROCERY_FOLDER"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from common import ROOT
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from mvdzoo import MultiViewDisentangler
from mvdzoo.data import read_dataset
from mvdzoo.report import write_report

# What a grocer might type for the group of each of these products.
NAMES = {
    "Granny-Smith": "Fruit",
    "Arla-Standard-Milk": "Milk",
    "Garlic": "Onions",
    "Red-Bell-Pepper": "Peppers and tomatoes",
}


def make_shop(grocery, shop):
    """Three photos of each product, and one of them misfiled."""
    shop.mkdir()
    for front in (grocery / "catalogue").glob("*.jpg"):
        shelf, side = (sorted((grocery / s / front.stem).iterdir())[3] for s in ("train", "test"))
        for view, photo in (("front", front), ("shelf", shelf), ("side", side)):
            shutil.copy(photo, shop / f"{front.stem}_{view}.jpg")
    (shop / "Pineapple_side.jpg").replace(shop / "Pink-Lady_side.jpg")
    return read_dataset(shop, pattern="{item}_{view}")


def screenshot(page):
    return ImageOps.expand(Image.open(io.BytesIO(page.screenshot())), 2, "#c4c8cc")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        data = make_shop(Path(sys.argv[1]), Path(folder, "groceries"))
        model, path = MultiViewDisentangler.from_pretrained("photos-small"), Path(folder, "r.html")
        write_report(model, data, path, n_clusters=12)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        desktop, phone = (
            browser.new_page(viewport={"width": width, "height": 890}, device_scale_factor=1.25)
            for width in (1200, 360)
        )
        desktop.goto(path.as_uri())
        groups = desktop.evaluate("JSON.parse(report.textContent).items.group")
        for product, name in NAMES.items():
            group = groups[data.ids.index(product)]
            desktop.get_by_label(f"Name of group {group}", exact=True).fill(name)
        desktop.evaluate("scrollTo(0, 0)")
        phone.goto(f"{path.as_uri()}#tab=check")
        left, right = screenshot(desktop), screenshot(phone)
    both = Image.new("RGB", (left.width + 24 + right.width, left.height), "white")
    both.paste(left)
    both.paste(right, (left.width + 24, 0))
    (ROOT / "docs/images").mkdir(exist_ok=True)
    both.save(ROOT / "docs/images/report.webp", quality=82)
