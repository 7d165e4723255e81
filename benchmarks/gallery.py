"""Large galleries against faiss's flat index, and indexing a folder again.

pip install faiss-cpu
python benchmarks/gallery.py scale DATA WORK --count 1000000    # keeps what it builds in WORK
python benchmarks/gallery.py indexing WORK
"""

import json
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
import typer
from common import machine, python, record, seconds
from PIL import Image
from torch.nn import functional as F

from mvdzoo import Gallery, MultiViewDisentangler, Text
from mvdzoo.gallery.contents import Change
from mvdzoo.gallery.items import Item, StoredView, pack

app = typer.Typer()
load = MultiViewDisentangler.from_pretrained
QUERIES, BLOCK, TOP = 100, 5000, 10
PHOTOS = ("grocery/catalogue/*", "grocery/test/*/*", "office/*/*/*", "shop/*.jpg", "shoes/*/*/*")


def real_codes(data, work):
    """Of photos in a random order, and of the names of their classes."""
    if not (path := work / "real.pt").exists():
        model = load("photos")
        paths = [path for pattern in PHOTOS for path in sorted(data.glob(pattern))]
        folders = (path.parent.name for path in paths if path.parts[-4] in ("grocery", "office"))
        names = [re.sub("[-_]", " ", name).lower() for name in sorted(set(folders))][:QUERIES]
        order = torch.randperm(len(paths), generator=torch.Generator().manual_seed(0))
        codes = model.encode_consistent(paths)[order], model.encode_consistent(Text(names))
        torch.save(list(map(F.normalize, codes)), path)
    photos, words = torch.load(path)
    return photos[QUERIES:], {"photo": photos[:QUERIES], "text": words}


def mixed(real, count, seed=0):
    """Blocks of codes: a real one, up to half of another, and noise of 0.3 standard deviations."""
    generator, spread = torch.Generator().manual_seed(seed), 0.3 * real.std(0)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        first, second = real[torch.randint(len(real), (2, size), generator=generator)]
        codes = first.lerp_(second, torch.rand(size, 1, generator=generator) / 2)
        yield F.normalize(codes.addcmul_(torch.randn(codes.shape, generator=generator), spread))


def put(gallery, codes, start):
    """As `add` does once it has encoded them. Each item gets one of ten labels."""
    items = (
        Item(str(n), (StoredView("image", "picture", code=code),), columns={"label": str(n % 10)})
        for n, code in enumerate(pack(codes), start)
    )
    with gallery._contents.held():
        gallery._contents.apply([Change(item, item.id) for item in items])
    gallery.save()


def build(path, real, queries, count):
    """With each query's true best items, by the float32 codes."""
    path.unlink(missing_ok=True)
    gallery, scores, began = Gallery.open(path, load("photos")), [], time.process_time()
    for block, codes in enumerate(mixed(real, count)):
        put(gallery, codes, block * BLOCK)
        scores.append(torch.cat(list(queries.values())) @ codes.T)
    each = torch.cat(scores, 1).split([len(codes) for codes in queries.values()])
    truth = {kind: x.topk(TOP).indices for kind, x in zip(queries, each, strict=True)}
    truth["filtered"] = each[0][:, ::10].topk(TOP).indices * 10
    torch.save((truth, time.process_time() - began), path.with_suffix(".pt"))


def counter(file, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())[1])


def median_ms(search, queries):
    return round(1000 * statistics.median(seconds(lambda q=q: search(q[None])) for q in queries), 2)


@app.command(hidden=True)
def serve(data: Path, work: Path, count: int):
    """In a process of its own, for its memory."""
    path, (real, queries) = work / f"{count}.gallery", real_codes(data, work)
    began = time.perf_counter()
    gallery = Gallery.load(path)
    opened = time.perf_counter()
    gallery.search(min(data.glob(PHOTOS[0])))
    figures = {"open_s": opened - began, "first_search_s": time.perf_counter() - opened}
    truth, figures["build_cpu_s"] = torch.load(path.with_suffix(".pt"))
    for kind, best in truth.items():
        where, codes = (
            {"label": 0} if kind == "filtered" else None,
            queries.get(kind, queries["photo"]),
        )

        def search(codes, where=where):
            return gallery._hits(lambda held, top: held.nearest(codes, top), TOP, where, False)

        found = [[int(hit.id) for hit in hits] for hits in search(codes)]
        recall = np.mean([np.isin(*pair) for pair in zip(best, found, strict=True)])
        figures |= {f"{kind}_recall": recall, f"{kind}_ms": median_ms(search, codes)}
    figures |= {
        "resident_gb": counter("status", "VmHWM") / 1e6,
        "file_gb": path.stat().st_size / 1e9,
    }
    before = counter("io", "wchar")
    figures["add_s"] = seconds(lambda: put(gallery, next(mixed(real, 100, seed=1)), count))
    figures["add_mb"] = (counter("io", "wchar") - before) / 1e6
    gallery.remove(range(count, count + 100))
    gallery.save()
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


def flat_ms(real, queries, count):
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    index = faiss.IndexFlatIP(real.shape[1])
    index.codes.resize(4 * index.d * count)  # reserved at once, as growing would double it
    index.codes.resize(0)
    for codes in mixed(real, count):
        index.add(codes.numpy())
    return median_ms(lambda query: index.search(query.numpy(), TOP), queries[:20])


@app.command()
def scale(data: Path, work: Path, count: int = 100_000, flat: bool = True, keep: bool = True):
    """DATA holds the unpacked photo sets."""
    work.mkdir(parents=True, exist_ok=True)
    real, queries = real_codes(data, work)
    if not (work / f"{count}.pt").exists():
        build(work / f"{count}.gallery", real, queries, count)
    figures = json.loads(python(__file__, "serve", data, work, count))
    figures |= {"real": len(real), "texts": len(queries["text"])} | machine()
    figures |= {"flat_ms": flat_ms(real, queries["photo"], count)} if flat else {}
    record("gallery", {str(count): figures}) if keep else print(figures)


def longest_uncommitted(folder, path, watched):
    """The longest time between two commits of `mvdzoo index`, which is then killed."""
    path.unlink(missing_ok=True)
    command = [sys.executable, "-m", "mvdzoo", "index", "photos-small", folder, "-o", path]
    times, last = [], None
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and (not times or time.monotonic() < times[0] + watched):
            time.sleep(0.05)
            if path.exists() and path.stat().st_size:
                with closing(sqlite3.connect(path)) as database:
                    (count,) = database.execute("SELECT count(*) FROM items").fetchone()
                times, last = times + [time.monotonic()] * (count != last), count
        process.kill()
    return max(np.diff([*times, time.monotonic()]))


@app.command()
def indexing(work: Path, count: int = 10_000, watched: float = 20, keep: bool = True):
    """Syncing unchanged files, which costs the same with any model; and what a kill can lose."""
    folder, path = work / f"files-{count}", work / f"files-{count}.gallery"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(count, 8, 8, 3))):
            Image.fromarray(pixels.astype(np.uint8)).resize((160, 120)).save(
                folder / f"IMG_{row}.jpg"
            )
        Gallery.open(path, load("coil-100")).sync(folder)
    model, counts = load("coil-100"), []
    again = seconds(lambda: counts.append(Gallery.load(path, model).sync(folder)))
    figures = {"count": count, "again_s": round(again, 2), "unchanged": counts[0].unchanged}
    if watched:
        figures["uncommitted_s"] = round(longest_uncommitted(folder, work / "killed", watched), 1)
    record("gallery", {"indexing": figures | machine()}) if keep else print(figures)


if __name__ == "__main__":
    app()
