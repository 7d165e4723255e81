"""The decoders of a model with feature-vector views: Gaussians around each cluster's mean."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import Self

from mvdzoo.config import ModelConfig, View
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.base import Decoders, ViewDecoder
from mvdzoo.views.pixels import resize, to_floats

if TYPE_CHECKING:
    from mvdzoo.inference import Inference

OWN_DIM = 128  # kernel components that describe a view by itself, for `complete`
SHARED_STYLES = 32  # random directions of a generated item, beside its specific codes
_MOST_COMPONENTS = 256  # later ones are noise that no other view predicts
_MOST_AXIS_NUMBERS = 4_000_000  # per view, so that very wide views keep the checkpoint small
_JOINT_WIDTH = 2400  # of all views' descriptions together: their covariance takes 23 MB
_KEPT_PATTERNS = 256  # of present views, each with its solved regression


class FullPrecision(nn.Module):
    """Layers that follow a model to its device, but stay float32: users' units overflow half."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(lambda x: x.to(fn(x).device), recurse)  # type: ignore[no-untyped-call]
        return self


def pooled_probs(logits: Tensor, n_views: Tensor | int) -> Tensor:
    """Views that agree are surer than their mean, though less than independent ones would be."""
    return (logits * n_views**0.5).softmax(1)


class LinearDecoder(FullPrecision, ViewDecoder):
    """One view's principal components, and its specific code: the leading ones of what is left
    once the cluster's mean and the other views' prediction are taken out, at unit variance."""

    def __init__(self, config: ModelConfig, view: View) -> None:
        super().__init__()
        assert config.vae is not None
        assert config.clusters is not None
        side, self.dim = config.vae.size, config.vae.dim
        self.shape = view.shape if len(view.shape) == 1 else (view.shape[0], side, side)
        self.columns = math.prod(self.shape)
        room = max(self.dim, _JOINT_WIDTH // (3 * len(config.views)))
        affordable = max(self.dim, _MOST_AXIS_NUMBERS // self.columns)
        self.linear = min(self.columns, _MOST_COMPONENTS, 2 * room, affordable)
        self.own = min(OWN_DIM, room)
        self.centre = nn.Buffer(torch.zeros(self.columns))
        self.spread = nn.Buffer(torch.ones(self.columns))
        self.axes = nn.Buffer(torch.zeros(self.columns, self.linear))
        self.bounds = nn.Buffer(torch.tensor([-math.inf, math.inf]))
        self.means = nn.Buffer(torch.zeros(len(config.clusters.names), self.linear + self.own))
        self.whitening = nn.Buffer(torch.zeros(self.linear, self.dim))
        self.loadings = nn.Buffer(torch.zeros(self.dim, self.linear))

    def target(self, values: Tensor) -> Tensor:
        """Prepared values in the form in which they are generated."""
        if values.ndim == 2:
            return values
        return resize(values if values.is_floating_point() else to_floats(values), self.shape[1])

    def components(self, values: Tensor) -> Tensor:
        return (self.target(values).flatten(1) - self.centre) / self.spread @ self.axes

    def values(self, components: Tensor) -> Tensor:
        flat = torch.addcmul(self.centre, components @ self.axes.T, self.spread)
        return flat.clamp_(self.bounds[0], self.bounds[1]).view(len(flat), *self.shape)

    def description(self, components: Tensor, features: Tensor) -> Tensor:
        """What other views are completed from: linear components, then the encoder's own."""
        return torch.cat([components, features[:, -OWN_DIM - 1 :][:, : self.own]], 1)

    def codes(self, values: Tensor, clusters: Tensor) -> Tensor:
        """From this view alone, so that what the others explain is still in them."""
        return (self.components(values) - self.means[clusters, : self.linear]) @ self.whitening


class JointGaussian(FullPrecision):
    """Zero-mean values of all views together. Any of the views predict any other."""

    def __init__(self, views: Sequence[str], widths: Sequence[int]) -> None:
        super().__init__()
        self.views = list(views)
        self.places = dict(zip(views, torch.arange(sum(widths)).split(list(widths)), strict=True))
        ends = zip(views, accumulate(widths), widths, strict=True)
        self.spans = {view: slice(end - width, end) for view, end, width in ends}
        self.covariance = nn.Buffer(torch.eye(sum(widths)))
        self.ridges = nn.Buffer(torch.full((len(views), sum(widths)), 0.05))  # per predicted view

    def predictor(self) -> Callable[[Batch, str], Tensor]:
        """Gives a view for the items that lack it, and zeros for the others."""
        # On the CPU, because some devices have no float64.
        covariance, ridges = self.covariance.cpu().double(), self.ridges.cpu()

        @lru_cache(_KEPT_PATTERNS)
        def weights(given: tuple[str, ...], view: str) -> Tensor:
            known = torch.cat([self.places[name] for name in given])
            rows, ridge = covariance[known], ridges[self.views.index(view), known].diag()
            solved = torch.linalg.solve(rows[:, known] + ridge, rows[:, self.places[view]])
            return cast(Tensor, solved.to(torch.float32).to(self.covariance.device))

        def predict(known: Batch, view: str) -> Tensor:
            predicted = self.covariance.new_zeros(len(known), len(self.places[view]))
            spread = {name: known.spread(name, 0) for name in known.values}
            patterns, pattern_of = known.present.cpu().unique(dim=0, return_inverse=True)
            for index, pattern in enumerate(patterns.tolist()):
                given = tuple(name for name, has in zip(spread, pattern, strict=True) if has)
                if view not in given:
                    items = (pattern_of == index).to(predicted.device)
                    rows = torch.cat([spread[name][items] for name in given], 1)
                    predicted[items] = rows @ weights(given, view)
            return predicted

        return predict

    def completed(self, known: Batch) -> Tensor:
        """All views side by side, predicted where an item lacks them."""
        lengths = [known.values[v].shape[0] if v in known.values else -1 for v in self.views]
        if all(length == known.present.shape[0] for length in lengths):  # this path can be traced
            return torch.cat([known.values[view] for view in self.views], 1)
        predict = self.predictor()
        own = (known.spread(view, 0) if view in known.values else 0 for view in self.views)
        return torch.cat([x + predict(known, v) for v, x in zip(self.views, own, strict=True)], 1)

    def sample(self, count: int, generator: torch.Generator | None) -> Batch:
        covariance = self.covariance.cpu()
        factor = torch.linalg.cholesky(covariance + 1e-3 * torch.eye(len(covariance)))
        drawn = torch.randn(count, len(factor), generator=generator) @ factor.T
        device = self.covariance.device
        return Batch.whole({view: drawn[:, at].to(device) for view, at in self.places.items()})


class Relations(FullPrecision):
    """Between all views' specific codes and all views' departures from their cluster's means."""

    def __init__(self, n_views: int, codes: int, departures: int) -> None:
        super().__init__()
        self.explained = nn.Buffer(torch.zeros(departures, codes))  # a code, by the other views
        # What a view's own code does not draw: from all the codes, and from random styles.
        self.remainder = nn.Buffer(torch.zeros(codes + SHARED_STYLES, departures))
        self.shares = nn.Buffer(torch.full((n_views, 3), torch.nan))  # shared, specific, left over


class LinearDecoders(Decoders):
    def __init__(self, config: ModelConfig, fill: Callable[[str, Tensor], Tensor]) -> None:
        """`fill` guesses a view's missing cells."""
        super().__init__(config)
        names, self.fill = config.view_names, fill
        decoders = [LinearDecoder(config, view) for view in config.views]
        widths = [decoder.linear + decoder.own for decoder in decoders]
        self.vaes = nn.ModuleList(decoders)
        self.codes = JointGaussian(names, [self.dim] * len(names))
        self.descriptions = JointGaussian(names, widths)
        self.relations = Relations(len(names), self.dim * len(names), sum(widths))

    def vae(self, view: str) -> LinearDecoder:
        return cast(LinearDecoder, super().vae(view))

    def variance_shares(self) -> dict[str, dict[str, float]]:
        if self.relations.shares.isnan().any():
            raise ValueError("This model was saved without its shares of variance. Fit it again.")
        kinds, shares = ("shared", "specific", "left over"), self.relations.shares.tolist()
        return {
            view: {kind: round(share, 4) for kind, share in zip(kinds, row, strict=True)}
            for view, row in zip(self.codes.views, shares, strict=True)
        }

    def latents(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        return self.trace(batch.map(self.fill), clusters, features)

    def trace(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        """A view that an item lacks explains as much as the views that it has predict of it."""
        members = F.one_hot(clusters, len(self.vae(self.codes.views[0]).means)).float()
        departures = self._departures(batch, features, members)
        explained = self.descriptions.completed(departures) @ self.relations.explained

        def codes(view: str, departure: Tensor) -> Tensor:
            decoder, by_others = self.vae(view), explained[:, self.codes.spans[view]]
            own = departure[:, : decoder.linear] @ decoder.whitening
            return own - batch.select(view, by_others)

        return departures.map(codes)

    def generate(
        self, clusters: Tensor, codes: Batch | None, seed: int | None
    ) -> dict[str, Tensor]:
        styles = torch.zeros(len(clusters), SHARED_STYLES)
        if codes is None:
            generator = None if seed is None else torch.Generator().manual_seed(seed)
            codes = self.codes.sample(len(clusters), generator)
            styles.normal_(generator=generator)
        for view in codes.values:
            self.vae(view)  # refuses an unknown name
        every = self.codes.completed(codes)
        remainder = torch.cat([every, styles.to(every)], 1) @ self.relations.remainder
        generated = {}
        for view, span in self.codes.spans.items():
            decoder = self.vae(view)
            expected = decoder.means[clusters] + remainder[:, self.descriptions.spans[view]]
            own = every[:, span] @ decoder.loadings
            generated[view] = decoder.values(expected[:, : decoder.linear] + own)
        return generated

    def complete(self, items: "Inference", views: Sequence[str]) -> Iterator[dict[str, Tensor]]:
        """A missing view is the mean of its item's likely clusters, plus a regression on how the
        given views depart from theirs."""
        predict, head = self.descriptions.predictor(), items.network.require_clusters().head
        for given, features in items:
            batch = given.map(self.fill)
            probs = pooled_probs(head(features.mean()), batch.present.sum(1, keepdim=True))
            departures, completed = self._departures(batch, features, probs), {}
            for view in views:
                decoder = self.vae(view)
                expected = probs @ decoder.means + predict(departures, view)
                completed[view] = decoder.values(expected[:, : decoder.linear])
                if view in batch.values:
                    completed[view][batch.has(view)] = decoder.target(batch.values[view])
            yield completed

    def _departures(self, batch: Batch, features: Batch, probs: Tensor) -> Batch:
        def departure(view: str, values: Tensor) -> Tensor:
            decoder = self.vae(view)
            described = decoder.description(decoder.components(values), features.values[view])
            return described - batch.select(view, probs) @ decoder.means

        return batch.map(departure)
