"""Search, grouping and fitting with text, against plain open_clip scripts.

pip install open_clip_torch transformers
python benchmarks/text.py accuracy DATA WORK    # WORK keeps the unpacked sets and the features
python benchmarks/text.py captions DATA WORK
python benchmarks/text.py speed DATA WORK
"""

import csv
import random
import zipfile
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import photo_tasks as tasks
import torch
import typer
from common import machine, race, record
from huggingface_hub import hf_hub_download
from PIL import Image
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler, Text
from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.training import fit

app = typer.Typer()
SCRIPTS = {"siglip": "timm/ViT-B-16-SigLIP", "clip": "timm/vit_base_patch32_clip_224.openai"}
PRODUCE = ("Banana", "Carrots", "Cucumber", "Garlic", "Leek", "Lemon", "Pineapple", "Watermelon")
LANGUAGES = {  # model-written translations
    "English": "banana, carrots, cucumber, garlic, leek, lemon, pineapple, watermelon",
    "French": "banane, carottes, concombre, ail, poireau, citron, ananas, pastèque",
    "German": "Banane, Karotten, Gurke, Knoblauch, Lauch, Zitrone, Ananas, Wassermelone",
    "Spanish": "plátano, zanahorias, pepino, ajo, puerro, limón, piña, sandía",
    "Swedish": "banan, morötter, gurka, vitlök, purjolök, citron, ananas, vattenmelon",
    "Russian": "банан, морковь, огурец, чеснок, лук-порей, лимон, ананас, арбуз",
    "Chinese": "香蕉, 胡萝卜, 黄瓜, 大蒜, 韭葱, 柠檬, 菠萝, 西瓜",
}


class Script:
    """The whole text and each photo through open_clip, then their cosine."""

    def __init__(self, name, work):
        import open_clip

        source = f"hf-hub:{SCRIPTS[name]}"
        model, _, transform = open_clip.create_model_and_transforms(source)
        self.model, self.tokenize = model.eval(), open_clip.tokenize
        if name == "siglip":  # from a folder, since its repo has no config.json for transformers
            files = [hf_hub_download(SCRIPTS[name], f"tokenizer{x}.json") for x in ("", "_config")]
            folder = str(Path(files[0]).parent)
            self.tokenize = open_clip.tokenizer.HFTokenizer(folder, 64, "canonicalize")
        self.resize, self.normalise = transform.transforms[:-1], transform.transforms[-1]
        self._photos = tasks.remembered(self._encode, work / "features" / f"open-{name}")

    @torch.no_grad()
    def _encode(self, pictures):
        with torch.autocast("cpu", enabled=has_fast_bfloat16(pictures.device)):
            return F.normalize(self.model.encode_image(self.normalise(pictures)).float())

    def photos(self, paths):
        def read(picture):
            for step in self.resize:
                picture = step(picture)
            return picture

        pictures = torch.stack([read(Image.open(path)) for path in paths])
        return torch.cat(list(map(self._photos, pictures.split(16))))

    @torch.no_grad()
    def texts(self, texts):
        return F.normalize(self.model.encode_text(self.tokenize(texts)))

    def search(self, texts, views, top):
        items = F.normalize(sum(map(self.photos, views.values())))
        return (self.texts(texts) @ items.T).topk(top).indices


class Model:
    def __init__(self, model):
        self.model = model

    def gallery(self, views):
        gallery = Gallery(self.model)
        gallery.add(views, range(len(next(iter(views.values())))))
        return gallery

    def search(self, texts, views, top):
        return rows_of(self.gallery(views).search(Text(texts), top))


class Cosine(Model):
    """Without a gallery's reranking."""

    def search(self, texts, views, top):
        items = F.normalize(self.model.encode_consistent(views))
        return (self.model.encode_consistent(Text(texts)) @ items.T).topk(top).indices


def rows_of(result):
    return torch.tensor([list(map(int, ids)) for ids in result[1]])


def percent(hits):
    return round(100 * float(torch.as_tensor(hits).float().mean()), 1)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def shop_views(shop, work):
    return {view: [work / row[view] for row in shop] for view in ("main", "back")}


def searches(contender, shop, sets, work):
    found = contender.search([row["description"] for row in shop], shop_views(shop, work), 1)
    products, labels = list(sets.catalogue.values()), np.array(list(sets.test.values()))
    titles = [name.replace("-", " ") for name in products]
    nine = contender.search(titles, {"image": list(sets.test)}, 9)
    return {
        "description": percent(found[:, 0] == torch.arange(len(shop))),
        "title": percent(labels[nine.numpy()] == np.array(products)[:, None]),
    }


def groupings(model, shop, work):
    views, labels = shop_views(shop, work), [row["label"] for row in shop]
    title, description = ([row[name] for row in shop] for name in ("title", "description"))
    texts = {
        "photos": {},
        "title": {"title": Text(title)},
        "text": {"title": Text(title), "description": Text(description)},
        "half_titled": {"title": Text(x if row % 2 else None for row, x in enumerate(title))},
        "shuffled": {"title": Text(random.Random(0).sample(title, len(title)))},
    }
    return {
        name: tasks.accuracy(labels, [model.cluster(views | text, n_clusters=13)])
        for name, text in texts.items()
    }


def misfiled(model, shop, work):
    """Twenty items pass their title on to each other."""
    titles, moved = [row["title"] for row in shop], random.Random(0).sample(range(len(shop)), 20)
    source = dict(zip(moved, moved[1:] + moved[:1], strict=True))
    given = Text(titles[source.get(row, row)] for row in range(len(shop)))
    flagged = model.mismatch(shop_views(shop, work) | {"title": given})["title"] > 0
    found = int(flagged[moved].sum())
    return {"moved": len(moved), "found": found, "false": int(flagged.sum()) - found}


def words(contender, sets):
    """Whether the best score tells present things from absent ones; and other languages."""
    office = sets.store | sets.desk
    galleries = [contender.gallery({"image": list(photos)}) for photos in (sets.test, office)]
    names = [
        Text(x.replace("-", " ").replace("_", " ") for x in sorted(set(photos.values())))
        for photos in (sets.test, office)
    ]
    matched = {
        key: percent(
            torch.cat([g.search(x, 1)[0] for g, x in zip(galleries, asked, strict=True)]) > 0.5
        )
        for key, asked in (("present", names), ("absent", names[::-1]))
    }
    labels = np.array(list(sets.test.values()))
    nine = {
        language: rows_of(galleries[0].search(Text(listed.split(", ")), 9)).numpy()
        for language, listed in LANGUAGES.items()
    }
    right = {key: percent(labels[x] == np.array(PRODUCE)[:, None]) for key, x in nine.items()}
    return {"matched": matched, "languages": right}


@app.command()
def accuracy(data: Path, work: Path, scripts: bool = True):
    tasks.remember_features(work)
    sets, shop = tasks.Sets(data, work), table(data / "shop.csv")
    model = MultiViewDisentangler.from_pretrained("photos")
    contenders = {"gallery": Model(model), "cosine": Cosine(model)}
    contenders |= {name: Script(name, work) for name in SCRIPTS if scripts}
    figures = {"search": {name: searches(x, shop, sets, work) for name, x in contenders.items()}}
    figures |= {"grouping": groupings(model, shop, work), "misfiled": misfiled(model, shop, work)}
    record("text", figures | words(contenders["gallery"], sets))


def mean_recall(model, photos, captions):
    """Of Recall@1, 5 and 10, both ways. Many captions are equal, so ties are broken at random."""
    codes = F.normalize(model.encode_consistent(photos))
    cosines = model.encode_consistent(Text(captions)) @ codes.T
    owners, recalls = torch.arange(len(photos)).repeat_interleave(5), []
    for seed in range(10):
        noise = 1e-6 * torch.rand(cosines.shape, generator=torch.manual_seed(seed))
        to_photo = (cosines + noise).topk(10).indices == owners[:, None]
        to_text = owners[(cosines + noise).T.topk(10).indices] == owners[::5, None]
        recalls += [percent(x[:, :top].any(1)) for x in (to_photo, to_text) for top in (1, 5, 10)]
    return round(float(np.mean(recalls)), 1)


@app.command()
def captions(data: Path, work: Path):
    tasks.remember_features(work)
    if not (work / "aerial").exists():
        zipfile.ZipFile(data / "aerial.zip").extractall(work)
    items = table(work / "aerial" / "items.csv")

    @cache
    def part(split):
        rows = [row for row in items if row["split"] == split]
        texts = [[row[f"caption{n}"] for n in range(1, 6)] for row in rows]
        return [work / "aerial" / row["image"] for row in rows], texts

    (photos, texts), (asked, answers) = part("train"), part("test")
    models = {
        "untrained": MultiViewDisentangler.from_pretrained("photos"),
        "fitted": fit({"photo": photos, "caption": Text(texts)}, decoders=False),
    }
    flat = [text for five in answers for text in five]
    record("text", {"captions": {name: mean_recall(x, asked, flat) for name, x in models.items()}})


@app.command()
def speed(data: Path, work: Path, rounds: int = 20):
    """Milliseconds for a new query of a few words among Grocery's 729 test photos."""
    tasks.remember_features(work)
    photos = list(tasks.Sets(data, work).test)
    gallery = Model(MultiViewDisentangler.from_pretrained("photos")).gallery({"image": photos})
    script, numbers = Script("siglip", work), count()
    known = script.photos(photos)
    contenders = {
        "mvdzoo": lambda: gallery.search(Text(f"{next(numbers)} green apples")),
        "script": lambda: (script.texts([f"{next(numbers)} green apples"]) @ known.T).topk(5),
    }
    times = {name: round(1000 * time) for name, time in race(contenders, rounds).items()}
    bfloat16 = has_fast_bfloat16(torch.device("cpu"))
    record("text", {"query_ms": times, "bfloat16": bfloat16, "machine": machine()})


if __name__ == "__main__":
    app()
