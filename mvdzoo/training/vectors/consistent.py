"""Stage 1: what the views share, and the clusters. docs/feature-vectors.md has the method."""

import logging
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.agreement import agreeing_views, clustered_views, shared_space
from mvdzoo.clustering.consensus import consensus_partitions
from mvdzoo.clustering.count import estimate_count
from mvdzoo.clustering.experts import Experts, cotrain
from mvdzoo.clustering.grouping import warn_of_empty_clusters
from mvdzoo.clustering.kernels import KernelBasis, squared_distances
from mvdzoo.clustering.mixture import UNEVEN, evenness
from mvdzoo.clustering.neighbours import filled
from mvdzoo.config import ClustersConfig, EncoderConfig, KernelConfig, ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.linear import OWN_DIM
from mvdzoo.encoders.base import PictureEncoder
from mvdzoo.encoders.kernel import KernelEncoder, Scaler, remoteness
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.stages.familiarity import alarm_limit
from mvdzoo.training.vectors.sample import SampledView
from mvdzoo.training.vectors.scaling import fit_scaler

logger = logging.getLogger("mvdzoo")
_LANDMARKS = 1000  # the time grows with their cube
_SHARED_DIM = 64  # or three for each cluster, if that is more
_MEDIUM, _FINE = 2, 5  # kernel components per cluster in the shared space; neither suits all data
_SOFTNESS = 0.7  # of a typical length: a dominant cluster lies at the origin, and has no direction
_LIFT = 4  # seen from so far, angles between points are nearly their distances
_FEWEST_ITEMS, _SMALLEST_SHARE = 5, 1 / 12  # of the mean size: strays came in twos and threes
_ASSUMED_CLUSTERS = 10  # sets the detail while the count is not known


@dataclass(frozen=True)
class _View:
    scaler: Scaler
    points: Tensor
    left_out: Tensor  # of the points, by the scaler
    landmarks: Tensor
    basis: KernelBasis


@dataclass(frozen=True)
class Findings:
    """What stage 2 builds on, for the sampled items."""

    features: Batch
    votes: Batch  # each view's logits, without the item's own vote


def fit_consistent(
    sample: dict[str, SampledView],
    config: ModelConfig,
    n_clusters: int | None,
    backbone: PictureEncoder | None,
) -> tuple[MultiViewDisentangler, Findings]:
    assumed = n_clusters or _ASSUMED_CLUSTERS
    views = {name: _view(name, view, max(_LANDMARKS, 2 * assumed)) for name, view in sample.items()}
    counted, agreeing = _counted(views, assumed)
    bases = [view.basis for view in counted.values()]
    # An item whose only views are noise can tell nothing about the clusters.
    informed = torch.stack([basis.present for basis in bases]).any(0)
    if n_clusters is None:
        joined, soft, _, _ = _spaces(counted, informed, assumed, agreeing)
        lifted = F.pad(torch.cat([joined, soft], 1), (0, 1), value=_LIFT)
        n_clusters = estimate_count(F.normalize(lifted), whitening=0)  # `soft` is whitened already
        logger.warning("Estimated %d clusters. Pass n_clusters to choose.", n_clusters)
    experts = _experts(bases, _spaces(counted, informed, n_clusters, agreeing), n_clusters)

    width = max(_SHARED_DIM, 3 * n_clusters)
    weights = dict(zip(counted, _weights(experts), strict=True))
    config = replace(
        config,
        encoder=EncoderConfig("kernel", dim=width + n_clusters),
        clusters=ClustersConfig(tuple(map(str, range(n_clusters))), code_weight=1.0),
        kernels=tuple(
            KernelConfig(
                view.scaler.scaling,
                len(view.landmarks),
                view.points.shape[1],
                weights.get(name, 0.0),
            )
            for name, view in views.items()
        ),
    )
    encoder = KernelEncoder(config, backbone)
    for name, view in views.items():
        _store_view(encoder, name, view)
    shared = shared_space(bases, n_clusters, _FINE, width, agreeing=agreeing)
    length = shared.codes.square().sum(2).mean().sqrt().clamp_min(1e-12)
    for name, basis, directions, ridge in zip(
        counted, bases, shared.coefficients, experts.ridges, strict=True
    ):
        kernel = encoder.kernel(name)
        to_shared, to_clusters, _ = kernel.readout.split(kernel.parts, 1)
        used, found = directions.shape
        to_shared[:, :found] = basis.weights[:, :used] @ directions / length
        coefficients, intercept = basis.regress(experts.targets, ridge)
        kernel.intercept.copy_(intercept)
        to_clusters.copy_(basis.weights @ coefficients)

    model = MultiViewDisentangler(config, encoder)
    sharpness = _sharpness(experts, bases, len(views))
    head = model.require_clusters().head
    for layer in (model.projection, head):
        layer.weight.zero_()
        layer.bias.zero_()
    model.projection.weight[:width, :width] = torch.eye(width)
    head.weight[:, width : width + n_clusters] = sharpness * torch.eye(n_clusters)

    present = torch.stack([view.present for view in sample.values()], 1)
    features = Batch(
        {name: encoder.kernel(name).features(v.points, v.left_out) for name, v in views.items()},
        present,
    )
    warn_of_empty_clusters(model.require_clusters().ids(features.mean()), n_clusters)
    votes = dict(zip(counted, (sharpness * experts.left_out).unbind(1), strict=True))
    no_vote = torch.zeros_like(experts.targets)
    return model, Findings(
        features, features.map(lambda name, _: features.select(name, votes.get(name, no_vote)))
    )


def _view(name: str, sampled: SampledView, n_landmarks: int) -> _View:
    scaler, points, left_out = fit_scaler(name, sampled.rows)
    landmarks = points[:n_landmarks]
    basis = KernelBasis.of(points, landmarks, sampled.present)
    return _View(scaler, points, left_out, landmarks, basis)


def _counted(views: dict[str, _View], n_clusters: int) -> tuple[dict[str, _View], bool]:
    """The views that are not noise, and whether they agree with each other."""
    names = list(views)
    agreeing = agreeing_views([view.basis for view in views.values()], n_clusters)
    kept = agreeing or clustered_views([view.points for view in views.values()], n_clusters)
    if len(views) > 1 and not agreeing:
        logger.warning(
            "The views agree no better than chance. Are their rows in the same order? "
            "Tables that have ids are joined by them."
        )
    return {names[index]: views[names[index]] for index in kept}, bool(agreeing)


def _spaces(
    views: dict[str, _View], items: Tensor, n_clusters: int, agreeing: bool
) -> list[Tensor]:
    """The views side by side; what they share, in medium and fine detail; and both together."""
    bases = [view.basis for view in views.values()]
    shared, fine = (
        shared_space(bases, n_clusters, detail, 3 * n_clusters, agreeing=agreeing).codes[items]
        for detail in (_MEDIUM, _FINE)
    )
    means = shared.sum(1) / torch.stack([basis.present[items] for basis in bases]).sum(0)[:, None]
    typical = float(means.square().sum(1).mean().sqrt())
    medium, soft = F.normalize(means), F.normalize(F.pad(means, (0, 1), value=_SOFTNESS * typical))
    parts = [filled(view.points, view.basis.present[items], medium) for view in views.values()]
    joined = torch.cat(parts, 1) * (2 / len(parts)) ** 0.5  # as far apart as unit vectors are
    return [joined, soft, F.normalize(fine.sum(1)), torch.cat([joined, medium], 1)]


def _experts(bases: list[KernelBasis], spaces: list[Tensor], n_clusters: int) -> Experts:
    """Of the consensus that allows any sizes, if the views uphold sizes that are far from even."""
    informed = torch.stack([basis.present for basis in bases]).any(0)
    found = consensus_partitions(spaces, min(n_clusters, len(spaces[0])))

    def corrected(clusters: Tensor) -> Experts:
        return cotrain(bases, informed.long().masked_scatter(informed, clusters), n_clusters)

    free = corrected(found.free)
    # A cluster of a few items may be a rare group, or strays that make even classes look uneven.
    clusters = free.clusters[informed]
    few = min(_FEWEST_ITEMS, _SMALLEST_SHARE * len(clusters) / n_clusters)
    doubtful = int((clusters.bincount() < few).sum())
    return free if evenness(clusters, n_clusters - doubtful / 2) < UNEVEN else corrected(found.even)


def _weights(experts: Experts) -> list[float]:
    """Each view's share of the evidence for the items' own clusters."""
    own = torch.einsum("nvc,nc->v", experts.left_out, (experts.targets > 0).float())
    own = own.clamp_min(1e-6)
    return [round(share, 4) for share in (own / own.sum()).tolist()]


def _sharpness(experts: Experts, bases: list[KernelBasis], n_views: int) -> Tensor:
    """The factor on the evidence that makes a single view's probabilities honest."""
    present = torch.stack([basis.present for basis in bases], 1)
    clusters = experts.clusters[:, None].expand_as(present)[present]
    factors = torch.logspace(0, 1, 21)
    losses = [F.cross_entropy(factor * experts.left_out[present], clusters) for factor in factors]
    # Views that do not count dilute the mean over views.
    return factors[torch.stack(losses).argmin()] * n_views / len(bases)


def _store_view(encoder: KernelEncoder, name: str, view: _View) -> None:
    kernel, basis = encoder.kernel(name), view.basis
    kernel.scaler.load_state_dict(view.scaler.state_dict())
    kernel.landmarks.copy_(view.landmarks)
    kernel.mean.copy_(basis.mean)
    own = (basis.weights * basis.variances.sqrt())[:, :OWN_DIM]
    kernel.readout[:, -OWN_DIM:][:, : own.shape[1]] = own
    distances = remoteness(squared_distances(view.points, view.landmarks), view.left_out)
    limit, softness = alarm_limit(distances)
    kernel.limit.copy_(limit)
    kernel.softness.copy_(softness)
