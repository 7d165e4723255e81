"""Cluster digits, redraw them in each other's style, and restore one from its edge."""

from mvdzoo import MultiViewDisentangler
from mvdzoo.data.public import load_sample
from mvdzoo.grids import grid

model = MultiViewDisentangler.from_pretrained("edge-mnist")
views = load_sample("edge-mnist").subset(range(10)).views
print("clusters:", model.cluster(views).tolist())

styles = model.encode_specific(views)
threes = model.generate([3] * 10, specific=styles)["image"]
restored = model.complete({"edge": views["edge"]})["image"]

grid([views["image"] / 255, threes, views["edge"] / 255, restored]).save("styles.png")
print("styles.png: the digits, a 3 in the style of each, their edges, and the digits restored")
