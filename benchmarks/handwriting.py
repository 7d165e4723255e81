"""`edge-mnist` on simulated photos of handwriting."""

import numpy as np
import typer
from common import record
from handwriting_scenes import scene

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_sample
from mvdzoo.groups.assignment import assign

SCENES = {
    "Plain paper": "",
    "Ruled paper": "ruled tilted",
    "Ruled paper, pencil": "ruled pencil",
    "Ruled paper that curls, pen": "ruled curled pen",
    "Squared paper, pen": "squared pen tilted",
    "A shadow": "shadow",
    "A sheet on a dark table": "table tilted",
    "Ruled paper on a table, pen, a shadow": "ruled table pen shadow tilted",
}


def main(count: int = 100):
    model, digits = MultiViewDisentangler.from_pretrained("edge-mnist"), load_sample()
    pictures = digits.views["image"][:count, 0].numpy()
    labels = np.array(digits.labels[:count], int)
    rng, scores = np.random.default_rng(0), {}
    for name, parts in SCENES.items():
        photos = [scene(picture, rng, parts.split()) for picture in pictures]
        found = assign(model.encode(photos), model.cluster_names)
        right, sure = found.clusters.numpy() == labels, found.confidence.numpy() >= 0.5
        scores[name] = [round(100 * share.mean(), 1) for share in (right, sure, sure & ~right)]
    record("handwriting", {"count": count, "scenes": scores})


if __name__ == "__main__":
    typer.run(main)
