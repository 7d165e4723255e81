"""Write the model cards, their pictures, and the tables of figures, from `results/*.json`.

python benchmarks/write_docs.py          # text only
python benchmarks/write_docs.py DATA     # the cards' pictures too
"""

import json
import re
import statistics
from pathlib import Path
from typing import Annotated

import jinja2
import typer
from common import RESULTS, ROOT

from mvdzoo import MultiViewDisentangler, report
from mvdzoo.checkpoints.cards import CARDS_FOLDER, zoo_card
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER, registry
from mvdzoo.checkpoints.storage import Checkpoint
from mvdzoo.config import PHOTO_DIMS
from mvdzoo.data.public import load_public
from mvdzoo.files import write_atomically

TEMPLATES = ROOT / "benchmarks" / "templates"
PAGES = {  # each page's template, and its topics in templates/results/
    "docs/results.md": ("results.md", "photos speed pairs pose text hints vectors gallery"),
    "benchmarks/README.md": ("benchmarks.md", "drawing handwriting report reading survey"),
}


def spread(runs):
    values = [run["acc"] for run in runs]
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def texts():
    """Every generated file's path and content."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"spread": spread, "pct": "{:.2f}".format, "count": "{:,}".format}
    environment.filters["median"] = statistics.median
    environment.globals |= {
        "zoo": registry(),
        "general": PHOTO_DIMS,  # models that no data set trained
        "results": {path.stem: json.loads(path.read_bytes()) for path in RESULTS.glob("*.json")},
        "published": json.loads((ROOT / "benchmarks/published.json").read_bytes()),
    }
    files = {
        ROOT / page: environment.get_template(template).render(topics=topics.split()).strip() + "\n"
        for page, (template, topics) in PAGES.items()
    }
    for name in registry():
        card = environment.get_template(f"{name}.md")
        facts = {"name": name, "config": Checkpoint.open(WEIGHTS_FOLDER / name).config}
        files[zoo_card(name)] = card.render(facts)
    readme = (ROOT / "README.md").read_text("utf-8")
    for first_column, template in (("Model", "zoo.md"), ("Job", "headline.md")):
        before, after = re.split(rf"\| {first_column} \|.*\n(?:\|.*\n)*", readme, maxsplit=1)
        readme = before + environment.get_template(template).render() + after
    files[ROOT / "README.md"] = readme
    return files


def draw_pictures(name, data):
    model, test = MultiViewDisentangler.from_pretrained(name), load_public(name, "test", data)
    folder = CARDS_FOLDER / name
    report.samples(model).save(folder / "samples.webp", quality=90)
    report.style_swaps(model, test).save(folder / "swaps.webp", quality=90)
    report.traversals(model, cluster=3).save(folder / "traversals.webp", quality=90)
    report.plot_map(model, test).savefig(folder / "map.webp")


def main(data: Annotated[Path | None, typer.Argument()] = None):
    for path, text in texts().items():
        write_atomically(path, text)
    for name in registry().keys() - PHOTO_DIMS if data else ():
        draw_pictures(name, data)


if __name__ == "__main__":
    typer.run(main)
