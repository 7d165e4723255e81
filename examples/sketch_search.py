"""Find photos from a sketch, after learning from pairs of the two.

    python examples/sketch_search.py PAIRS CATALOGUE SKETCH...

PAIRS holds photo/7.jpg, sketch/7.png and so on. CATALOGUE is a folder of photos, which may be new.
Any two kinds of picture work alike, such as thermal and colour, or a map and an aerial photo.
"""

from pathlib import Path

import typer

from mvdzoo import Gallery
from mvdzoo.training import fit


def main(pairs: Path, catalogue: Path, sketches: list[Path], backbone: str = "photos"):
    gallery = Gallery(fit(pairs, backbone=backbone, decoders=False))
    gallery.add(catalogue)
    _, found = gallery.search(sketches, top=3)
    for sketch, ids in zip(sketches, found, strict=True):
        print(f"{sketch.name}: {', '.join(ids)}")


if __name__ == "__main__":
    typer.run(main)
