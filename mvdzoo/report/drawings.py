"""What the report shows of a model's decoders."""

from typing import Any, cast

import torch
from torch import Tensor

from mvdzoo.data import MultiViewDataset
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.pictures import PictureDecoders
from mvdzoo.inference import Inference
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.report import plots
from mvdzoo.report.findings import UNFAMILIAR_BELOW, Findings
from mvdzoo.report.map import spread_evenly
from mvdzoo.report.thumbnails import webp

_SLIDER_GROUPS, _SLIDERS = 10, 6


def describe_drawing(
    model: MultiViewDisentangler, dataset: MultiViewDataset, findings: Findings
) -> dict[str, Any] | None:
    # A model of feature vectors draws any pictures linearly, and has not checked the result.
    if model.decoders is None or model.config.vector_views or not findings.are_fixed:
        return None
    # The checks hold only for items like the training items. Others would come out as smears.
    familiar = (findings.familiarity.nan_to_num(1) >= UNFAMILIAR_BELOW).nonzero()[:, 0]
    if not len(familiar):
        return None
    rows = familiar[spread_evenly(len(familiar), plots.COLUMNS)].tolist()
    items, clusters = dataset.subset(rows), findings.groups.clusters
    config = model.config
    described: dict[str, Any] = {
        "checks": [
            {"job": c.job, "view": c.view, "passed": c.passed, "summary": c.summary}
            for c in config.checks
        ]
    }
    views = [v for v in plots.picture_views(model, items) if not config.failed("reconstruct", v)]
    if not views:
        return described
    codes, sizes = _specific_codes(model, items, clusters[rows]), clusters.bincount()
    largest = sizes.argsort(descending=True, stable=True)[:_SLIDER_GROUPS]
    return described | {
        "reconstructions": webp(plots.redrawn(model, items, clusters[rows], codes, views)),
        "swaps": webp(plots.swapped(model, items, codes[views[0]], views[0], plots.SWAP_ROWS)),
        "traversals": [
            (group, webp(plots.traversals(model, group, _SLIDERS, views[0])))
            for group in sorted(largest[sizes[largest] > 0].tolist())
        ],
        "sliders": min(_SLIDERS, len(model.decoders.axes())),
        "steps": len(plots.TRAVERSAL_STEPS),
    }


@torch.no_grad()
def _specific_codes(
    model: MultiViewDisentangler, items: MultiViewDataset, clusters: Tensor
) -> dict[str, Tensor]:
    """The encoder, which may be a large backbone, runs again only for its pose code."""
    if model.encoder.specific_dim:
        return model.encode_specific(items)
    inference, ids = Inference(model, items), clusters.to(model.device)
    decoders = cast(PictureDecoders, inference.network.decoders)
    latents = decoders.posterior_means(Batch.join(list(inference.batches())), ids)
    return {view: decoders.specific(view, latents.spread(view), ids) for view in latents.values}
