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
from mvdzoo.decoders.linear import SHARED_STYLES, LinearDecoder, LinearDecoders, pooled_probs
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.vectors.consistent import Findings
from mvdzoo.training.vectors.sample import SampledView, picture_side
from mvdzoo.training.vectors.scaling import column_statistics, leading_axes
from mvdzoo.views.vector import is_sparse

_SPECIFIC_DIM = 16  # about as many factors as people read
_RIDGES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 10)  # a view's variances sum to about 1
_LIGHTER = 4  # the ridge that completes a whole view best leaves its main factors predictable
_CLEAR_GAIN = 0.999  # a smaller gain is noise, and not worth another step of the search
_FOLDS, _ENOUGH_HELD_OUT = 5, 300  # one fold serves where it holds so many items


def fit_specific(
    model: MultiViewDisentangler, sample: dict[str, SampledView], findings: Findings
) -> None:
    decoders = model.add_decoders(VaeConfig(picture_side(model.config), _SPECIFIC_DIM))
    assert isinstance(decoders, LinearDecoders)
    features, shared = findings.features, findings.features.mean()
    clusters = model.require_clusters().ids(shared)

    kept: dict[str, float] = {}

    def describe(view: str, own: Tensor) -> Tensor:
        decoder, targets = decoders.vae(view), sample[view].targets
        if not is_sparse(targets):
            shaped = torch.from_numpy(targets).view(-1, *decoder.shape)
            targets = decoders.fill(view, shaped).flatten(1)
        components, kept[view] = _fit_components(decoder, targets)
        described = decoder.description(components, own)
        members = F.one_hot(features.select(view, clusters), len(decoder.means)).float()
        decoder.means.copy_(members.T @ described / members.sum(0).clamp_min(1)[:, None])
        return described

    described, codes = features.map(describe), model.consistent(features)
    # Filled-in views blur the relations between views, so complete items serve where enough are.
    complete = described.present.all(1)
    items = complete if complete.float().mean() >= 0.25 else torch.ones_like(complete)
    whole = {v: filled(x, described.has(v), codes)[items] for v, x in described.values.items()}
    votes = torch.stack([findings.votes.spread(view, 0)[items] for view in whole], 1)
    _fit_completion(decoders, Batch.whole(whole), votes)
    within = torch.cat([x - decoders.vae(v).means[clusters[items]] for v, x in whole.items()], 1)
    _fit_factors(decoders, within, kept, len(clusters[items].unique()))


def _fit_components(decoder: LinearDecoder, targets: Any) -> tuple[Tensor, float]:
    """Returns the components of `targets`, whose variances sum to 1, and their share of all."""
    if is_sparse(targets):
        decoder.centre.copy_(torch.from_numpy(targets.mean(0)))
        axes, components = leading_axes(targets, decoder.linear)
        components -= components.mean(0)
        total = targets.power(2).sum() / targets.shape[0] - decoder.centre.square().sum()
    else:
        centre, spread = column_statistics(targets)
        decoder.centre.copy_(centre)
        decoder.spread.copy_(spread.where(spread > 0, 1))
        scaled = (targets - centre) / decoder.spread
        axes, components = leading_axes(scaled, decoder.linear)
        total = scaled.var(0, correction=0).sum()
    length = components.square().mean(0).sum().sqrt().clamp_min(1e-30)
    decoder.axes.copy_(axes)
    decoder.spread.mul_(length)
    if targets.min() >= 0:
        decoder.bounds[0] = 0
    if len(decoder.shape) == 3:
        decoder.bounds[1] = 1
    return components / length, min(1, float(length**2 / total))


def _fit_factors(
    decoders: LinearDecoders, within: Tensor, kept: dict[str, float], n_clusters: int
) -> None:
    """The specific factors: the main axes of what neither cluster nor other views explain."""
    joint, relations = decoders.descriptions, decoders.relations
    covariance, rest, codes = _covariance(within.double()), torch.zeros_like(within), []
    for index, (view, place) in enumerate(joint.places.items()):
        decoder = decoders.vae(view)
        own, others = place[: decoder.linear], ~torch.isin(torch.arange(len(covariance)), place)
        least = _least_ridge(within[:, others], n_clusters)
        ridges = (joint.ridges[index, others] / _LIGHTER).clamp_min(least).double()
        inverse = torch.linalg.inv(covariance[others][:, others] + ridges.diag())
        weights = (inverse @ covariance[others][:, own]).float()
        residuals = within[:, own] - within[:, others] @ weights
        variances, axes = principal_axes(residuals)
        found = int((variances[: decoder.dim] > 1e-6).sum())
        decoder.whitening[:, :found] = axes[:, :found] / variances[:found].sqrt()
        decoder.loadings[:found] = (axes[:, :found] * variances[:found].sqrt()).T
        relations.explained[others, decoders.codes.spans[view]] = weights @ decoder.whitening
        codes.append(residuals @ decoder.whitening)
        rest[:, own] = within[:, own] - codes[-1] @ decoder.loadings

        # Generalised cross-validation: the fit has absorbed some of what new items would leave.
        freedom = (n_clusters + (1 - inverse.diagonal() * ridges).sum()) / len(within)
        unshared = kept[view] * min(1, float(variances.sum() / (1 - freedom).clamp_min(1e-3) ** 2))
        specific = unshared * float(variances[:found].sum() / variances.sum())
        shared = kept[view] - unshared
        relations.shares[index] = torch.tensor([shared, specific, max(0, 1 - shared - specific)])
    _fit_remainder(decoders, torch.cat(codes, 1), rest)


def _least_ridge(regressors: Tensor, n_clusters: int) -> float:
    """With fewer items than columns, a weaker ridge would fit them exactly and leave no factors."""
    rank = 3 * (len(regressors) - n_clusters) // 4
    if regressors.shape[1] <= rank:
        return 0
    return float(torch.linalg.svdvals(regressors)[rank] ** 2) / len(regressors)


def _fit_remainder(decoders: LinearDecoders, codes: Tensor, rest: Tensor) -> None:
    """So that generated items also vary in what their views share."""
    covariance = decoders.codes.covariance.copy_(_covariance(codes))
    ridge = torch.eye(len(covariance)) * len(covariance) / len(codes)
    weights = torch.linalg.solve(covariance + ridge, codes.T @ rest / len(codes))
    variances, axes = principal_axes(rest - codes @ weights, SHARED_STYLES)
    remainder = torch.cat([weights, (axes * variances.sqrt()).T])
    decoders.relations.remainder[: len(remainder)] = remainder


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
