"""What a model sees in a data set: one offline page, and its plots."""

from mvdzoo.report.names import apply_names
from mvdzoo.report.page import write_report
from mvdzoo.report.plots import (
    plot_losses,
    plot_map,
    plot_markers,
    reconstructions,
    samples,
    style_swaps,
    traversals,
)

__all__ = [
    "apply_names",
    "plot_losses",
    "plot_map",
    "plot_markers",
    "reconstructions",
    "samples",
    "style_swaps",
    "traversals",
    "write_report",
]
