"""From a data set with feature-vector views to a model."""

import logging
import operator

import torch

from mvdzoo.config import ModelConfig
from mvdzoo.data import MultiViewDataset
from mvdzoo.encoders.kernel import frozen_backbone
from mvdzoo.groups.guidance import Guidance
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.guided import guide_vectors
from mvdzoo.training.plan import Request, plan
from mvdzoo.training.run import Run
from mvdzoo.training.vectors.consistent import fit_consistent
from mvdzoo.training.vectors.sample import sample_views
from mvdzoo.training.vectors.specific import fit_specific
from mvdzoo.views.column import TypedColumn

logger = logging.getLogger("mvdzoo")
MAX_CLUSTERS, MAX_VIEWS = 1000, 32  # the shared space takes time cubic in their product


@torch.no_grad()
def fit_vectors(
    dataset: MultiViewDataset,
    n_clusters: int | None,
    run: Run,
    backbone: str | None,
    decoders: bool,
    guidance: Guidance | None = None,
) -> MultiViewDisentangler:
    if (n_clusters or 0) > MAX_CLUSTERS or len(dataset.views) > MAX_VIEWS:
        raise ValueError(
            f"A model with feature vectors takes at most {MAX_VIEWS} views and "
            f"{MAX_CLUSTERS:,} clusters."
        )
    with run.own_random_numbers():
        run.reseed("vectors")
        config = _plan(dataset, backbone)
        network = frozen_backbone(config)
        if network is not None:
            network.prepare_training()
            network.to(run.device)
        sample = sample_views(dataset, config, network, run.device, run.progress)
        count = None if n_clusters is None else operator.index(n_clusters)
        model, findings = fit_consistent(sample, config, count, network)
        if guidance:
            findings = guide_vectors(model, dataset, guidance, findings, run)
        if decoders:
            fit_specific(model, sample, findings)
    weights = model.view_weights
    if run.progress:
        logger.info("View weights: %s", ", ".join(f"{v} {w:.0%}" for v, w in weights.items()))
    for view in (view for view, weight in weights.items() if not weight):
        logger.warning(
            "The view %r tells nothing about the clusters, so it does not count. If it should, "
            "check that its rows are in the same order as the others'.",
            view,
        )
    return model.to(run.device).eval()


def _plan(dataset: MultiViewDataset, backbone: str | None) -> ModelConfig:
    """The views, and the backbone if any are photos. The fit decides the rest."""
    views = {name: x.view(name) for name, x in dataset.views.items() if isinstance(x, TypedColumn)}
    if len(views) == len(dataset.views):
        return ModelConfig(tuple(views[name] for name in dataset.views))
    columns = {name: column for name, column in dataset.views.items() if name not in views}
    pictures = MultiViewDataset(dataset.ids, columns)
    config, _ = plan(pictures, Request(backbone=backbone, decoders=False))
    views |= {view.name: view for view in config.views}
    frozen = config.encoder if config.encoder.frozen else None
    return ModelConfig(tuple(views[name] for name in dataset.views), picture_encoder=frozen)
