"""Stage 2: what each view alone has, and how a missing view follows from the others."""

from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.clustering.components import principal_axes
from mvdzoo.clustering.neighbours import filled
from mvdzoo.config import VaeConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.linear import LinearDecoder, LinearDecoders, pooled_probs
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.vectors.consistent import Findings
from mvdzoo.training.vectors.sample import SampledView, picture_side
from mvdzoo.training.vectors.scaling import column_statistics, leading_axes
from mvdzoo.views.vector import is_sparse

_SPECIFIC_DIM = 16
_RIDGES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 10)  # a view's variances sum to about 1
_CLEAR_GAIN = 0.999
_FOLDS, _ENOUGH_HELD_OUT = 5, 300


def fit_specific(
    model: MultiViewDisentangler, sample: dict[str, SampledView], findings: Findings
) -> None:
    decoders = model.add_decoders(VaeConfig(picture_side(model.config), _SPECIFIC_DIM))
    assert isinstance(decoders, LinearDecoders)
    features, shared = findings.features, findings.features.mean()
    clusters = model.require_clusters().ids(shared)

    def describe(view: str, own: Tensor) -> Tensor:
        decoder = decoders.vae(view)
        described = decoder.description(_fit_components(decoder, sample[view].targets), own)
        _fit_clusters(decoder, described, features.select(view, clusters))
        return described

    described, codes = features.map(describe), model.consistent(features)
    # Filled-in views blur the relations between views, so complete items serve where enough are.
    complete = described.present.all(1)
    items = complete if complete.float().mean() >= 0.25 else torch.ones_like(complete)
    whole = {v: filled(x, described.has(v), codes)[items] for v, x in described.values.items()}
    within = {view: x - decoders.vae(view).means[clusters[items]] for view, x in whole.items()}
    specific = [x[:, : (d := decoders.vae(v)).linear] @ d.whitening for v, x in within.items()]
    decoders.codes.covariance.copy_(_covariance(torch.cat(specific, 1)))

    votes = torch.stack([findings.votes.spread(view, 0)[items] for view in whole], 1)
    _fit_completion(decoders, Batch.whole(whole), votes)


def _fit_components(decoder: LinearDecoder, targets: Any) -> Tensor:
    """Returns the components of `targets`, whose variances sum to 1."""
    if is_sparse(targets):
        decoder.centre.copy_(torch.from_numpy(targets.mean(0)))
        axes, components = leading_axes(targets, decoder.linear)
        components -= components.mean(0)
    else:
        centre, spread = column_statistics(torch.from_numpy(targets))
        decoder.centre.copy_(centre)
        decoder.spread.copy_(spread.where(spread > 0, 1))
        scaled = (torch.from_numpy(targets) - centre) / decoder.spread
        axes, components = leading_axes(scaled.numpy(), decoder.linear)
    length = components.var(0).sum().sqrt().clamp_min(1e-30)
    decoder.axes.copy_(axes)
    decoder.spread.mul_(length)
    if targets.min() >= 0:
        decoder.bounds[0] = 0
    if len(decoder.shape) == 3:
        decoder.bounds[1] = 1
    return components / length


def _fit_clusters(decoder: LinearDecoder, described: Tensor, clusters: Tensor) -> None:
    members = F.one_hot(clusters, len(decoder.means)).float()
    decoder.means.copy_(members.T @ described / members.sum(0).clamp_min(1)[:, None])
    variances, axes = principal_axes((described - decoder.means[clusters])[:, : decoder.linear])
    kept = int((variances[: decoder.dim] > 1e-6).sum())
    decoder.whitening[:, :kept] = axes[:, :kept] / variances[:kept].sqrt()
    decoder.loadings[:kept] = (axes[:, :kept] * variances[:kept].sqrt()).T


def _fit_completion(decoders: LinearDecoders, described: Batch, votes: Tensor) -> None:
    """The covariance of all views around their clusters' means, and each view's ridges."""
    joint, vaes = decoders.descriptions, [decoders.vae(view) for view in described.values]
    rows = torch.cat(list(described.values.values()), 1)
    means = torch.cat([vae.means for vae in vaes], 1)
    places = zip(vaes, joint.places.values(), strict=True)
    parts = [place.split([vae.linear, vae.own]) for vae, place in places]
    departures = rows - pooled_probs(votes.mean(1), len(vaes)) @ means
    joint.covariance.copy_(_covariance(departures))
    if len(vaes) == 1:
        return
    for index in range(len(vaes)):
        others = (votes.sum(1) - votes[:, index]) / (len(vaes) - 1)
        unaided = rows - pooled_probs(others, len(vaes) - 1) @ means
        both = torch.stack([departures, unaided])
        # The others' kernel components together, then each one's linear components.
        blocks = [torch.cat([kernel for v, (_, kernel) in enumerate(parts) if v != index])]
        blocks += [linear for v, (linear, _) in enumerate(parts) if v != index]
        regressors = [_in_span(both[..., block]) for block in blocks]
        ridges = _best_ridges(regressors, both[..., parts[index][0]])
        for block, ridge in zip(blocks, ridges, strict=True):
            joint.ridges[index, block] = ridge


def _in_span(both: Tensor) -> Tensor:
    """The same regressors in no more dimensions than there are items."""
    return both if both.shape[2] <= both.shape[1] else both @ torch.linalg.qr(both[0].T)[0]


def _best_ridges(blocks: list[Tensor], wanted: Tensor) -> tuple[float, ...]:
    """One per block, by cross-validation. Each tensor stacks rows to fit on and to test on."""
    known, widths = torch.cat(blocks, 2), torch.tensor([block.shape[2] for block in blocks])
    folds, trials = torch.arange(known.shape[1]) % _FOLDS, []
    for fold in folds.unique()[: 1 + _FOLDS * _ENOUGH_HELD_OUT // (len(folds) + 1)]:
        held, fitted = folds == fold, known[0, folds != fold]
        across = fitted.T @ wanted[0, ~held] / len(fitted)
        trials.append((_covariance(fitted), across, known[1, held], wanted[1, held]))

    @cache
    def error(ridges: tuple[float, ...]) -> float:
        ridge, total = torch.tensor(ridges).repeat_interleave(widths).diag(), 0.0
        for covariance, across, tested, truth in trials:
            factor, failed = torch.linalg.cholesky_ex(covariance + ridge)
            if failed:
                return torch.inf
            total += float((tested @ torch.cholesky_solve(across, factor) - truth).square().sum())
        return total

    best = min(((ridge,) * len(blocks) for ridge in _RIDGES), key=error)
    for index, factor in product(range(len(blocks)), (10, 0.1)):
        while _RIDGES[0] <= (ridge := best[index] * factor) <= _RIDGES[-1]:
            tried = (*best[:index], ridge, *best[index + 1 :])
            if error(tried) > _CLEAR_GAIN * error(best) or error(tried) == torch.inf:
                break
            best = tried
    return best


def _covariance(rows: Tensor) -> Tensor:
    return rows.T @ rows / max(1, len(rows))
