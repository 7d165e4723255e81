"""The decoders of pictures: a VAE per view, and what completes missing views."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from mvdzoo.chunks import in_chunks
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.base import Decoders
from mvdzoo.decoders.completer import Completer
from mvdzoo.decoders.pose_map import PoseMap
from mvdzoo.decoders.prior import Prior
from mvdzoo.decoders.styled_vae import StyledVae
from mvdzoo.decoders.translator import Translator
from mvdzoo.decoders.vae import DrawingVae, PictureVae

if TYPE_CHECKING:
    from mvdzoo.inference import Inference
    from mvdzoo.network import DisentanglerNetwork

_SAMPLING_SCALE = 0.85  # the flow's tails hold the training data's oddest pictures
_BESIDE_POSE = 0.04  # the rest of the latent then has under a tenth of a code's squared length


class PictureDecoders(Decoders):
    """Fixed views of photos are completed by a translator; all else by predicting a latent."""

    def __init__(self, config: ModelConfig, pose_span: slice) -> None:
        """`pose_span` is where the encoder's features hold its pose code, if it has one."""
        super().__init__(config)
        self.pose_span = pose_span
        assert config.vae is not None
        assert config.clusters is not None
        is_styled, n_clusters = config.vae.kind == "styled", len(config.clusters.names)
        build = StyledVae if is_styled else PictureVae
        self.vaes = nn.ModuleList(build(config, view) for view in config.vae_views)
        self.latent_dim = dim = config.vae.dim
        priors = (Prior(n_clusters, config.vae.prior, dim) for _ in self.vaes)
        self.priors = nn.ModuleList(priors if config.vae.prior else ())
        self.pose_map: PoseMap | None = None
        if config.vae.pose:
            self.pose_map = PoseMap(len(self.vaes), n_clusters, config.vae.pose, dim)
        self.translator: Translator | None = None
        self.completer: Completer | None = None
        if is_styled and len(self.vaes) > 1:
            self.translator = Translator(len(self.vaes), config.channels, config.vae)
        else:
            hint_dim = None if is_styled else config.encoder.dim
            self.completer = Completer(len(self.vaes), dim, hint_dim, n_clusters)

    def prior(self, view: str) -> Prior | None:
        return cast(Prior, self.priors[self.config.vae_index(view)]) if self.priors else None

    def vae(self, view: str) -> DrawingVae:
        return cast(DrawingVae, super().vae(view))

    def posterior_means(self, batch: Batch, clusters: Tensor) -> Batch:
        def encode(view: str, values: Tensor) -> Tensor:
            vae = self.vae(view)
            return in_chunks(vae.latents, vae.footprint, values, batch.select(view, clusters))

        return batch.map(encode)

    def latents(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        return self._with_poses(self.posterior_means(batch, clusters), features)

    def specific(self, view: str, rows: Tensor, clusters: Tensor) -> Tensor:
        return in_chunks(partial(self._codes, view), self._code_footprint(view), rows, clusters)

    def trace(self, batch: Batch, clusters: Tensor, features: Batch) -> Batch:
        latents = batch.map(lambda view, values: self.vae(view).latents(values, clusters))
        rows = self._with_poses(latents, features)
        return rows.map(lambda view, x: self._codes(view, x, clusters))

    def axes(self) -> Tensor:
        return torch.eye(self.latent_dim, self.dim) * (_BESIDE_POSE if self.pose_map else 1)

    def draw(self, view: str, latents: Tensor, clusters: Tensor) -> Tensor:
        vae, prior = self.vae(view), self.prior(view)
        if prior:
            latents = in_chunks(prior.within_reach, prior.footprint, latents, clusters)
        return in_chunks(vae.generate, vae.footprint, latents, clusters)

    def generate(
        self, clusters: Tensor, codes: Batch | None, seed: int | None
    ) -> dict[str, Tensor]:
        latents = self._sample(clusters, seed) if codes is None else self._invert(codes, clusters)
        if self.translator is None:
            return self._decode(clusters, latents, self.config.view_names)
        drawn = latents.map(lambda view, x: self.draw(view, x, latents.select(view, clusters)))
        return self._with_known(drawn, self._translate(drawn, self.config.view_names))

    def complete(self, items: "Inference", views: Sequence[str]) -> Iterator[dict[str, Tensor]]:
        return (self.fill_in(items.network, batch, views) for batch in items.batches())

    def fill_in(
        self,
        network: "DisentanglerNetwork",
        batch: Batch,
        views: Sequence[str],
        features: Batch | None = None,
    ) -> dict[str, Tensor]:
        """`views` of every item, from its prepared values. Known `features` spare the encoder."""
        if self.translator is not None:
            return self._with_known(batch, self._translate(batch, views))
        features = network.encoder.encode(batch) if features is None else features
        clusters = network.require_clusters().ids(features.mean())
        latents, consistent = self.posterior_means(batch, clusters), network.projection(features)
        return self._with_known(batch, self._decode(clusters, latents, views, consistent))

    def _with_known(self, known: Batch, generated: dict[str, Tensor]) -> dict[str, Tensor]:
        """What an item has, or what follows from it exactly, replaces what was generated."""
        derived = self.config.derived(known.values)
        for view, values in generated.items():
            for exact, source in ((derived, self.config.view(view).source), (known.values, view)):
                if source and view in exact and len(exact[view]):
                    values[known.has(source)] = self.vae(view).target(exact[view])
        return generated

    def _translate(self, known: Batch, views: Sequence[str]) -> dict[str, Tensor]:
        """Each of `views` out of the first view that an item has. Left empty where it is known."""
        translator, index = cast(Translator, self.translator), self.config.vae_index

        def draw(source: str, view: str, values: Tensor) -> Tensor:
            ids = values.new_ones(len(values), dtype=torch.long)
            given = self.vae(source).target(values)
            drawn: Tensor = translator(given, ids * index(source), ids * index(view))
            return drawn[:, : self.vae(view).shape[0]].clamp(0, 1)

        drawn, device = {}, known.present.device
        for view in views:
            drawn[view] = torch.empty(len(known), *self.vae(view).shape, device=device)
            lacking = ~known.has(view) if view in known.values else known.present.any(1)
            for source in sorted(known.values, key=index):
                if (rows := lacking & known.has(source)).any():
                    given = known.values[source][known.select(source, rows)]
                    one_way = partial(draw, source, view)
                    drawn[view][rows] = in_chunks(one_way, translator.footprint, given)
                    lacking &= ~rows
        return drawn

    def _decode(
        self, clusters: Tensor, latents: Batch, views: Sequence[str], *consistent: Tensor
    ) -> dict[str, Tensor]:
        """`views` of every item. A latent that it lacks is predicted from its others."""
        filled = {view: latents.spread(view, 0) for view in latents.values}
        if not (filled.keys() >= set(views) and latents.present.all()):
            completer, index = cast(Completer, self.completer), self.config.vae_index
            vaes = clusters.new_tensor([index(view) for view in filled])
            known = torch.stack(list(filled.values()), 1), latents.present, clusters, *consistent
            predicted = in_chunks(partial(completer, vaes), completer.footprint * len(vaes), *known)
            for view in views:
                guess = predicted[:, index(view)]
                if view in latents.values:
                    guess = filled[view].where(latents.has(view)[:, None], guess)
                filled[view] = guess
        return {view: self.draw(view, filled[view], clusters) for view in views}

    def _with_poses(self, latents: Batch, features: Batch) -> Batch:
        if self.pose_map is None:
            return latents
        poses = features.map(lambda _, rows: rows[:, self.pose_span]).values
        return latents.map(lambda view, rows: torch.cat([rows, poses[view]], 1))

    def _code_footprint(self, view: str) -> int:
        return self.vae(view).flow.footprint + self.dim * self.latent_dim

    def _codes(self, view: str, rows: Tensor, clusters: Tensor) -> Tensor:
        flow = self.vae(view).flow
        if self.pose_map is None:
            return flow.codes(rows, clusters)
        poses = self.pose_map.centred(rows[:, self.latent_dim :], clusters)
        posed = self.pose_map.latents(self.config.vae_index(view), poses, clusters)
        rest = flow.codes(rows[:, : self.latent_dim] - posed, clusters)
        return torch.cat([rest * _BESIDE_POSE, poses], 1)

    def _invert(self, codes: Batch, clusters: Tensor) -> Batch:
        def invert(view: str, rows: Tensor, own: Tensor) -> Tensor:
            flow = self.vae(view).flow
            if self.pose_map is None:
                return flow.inverse(rows, own)
            rest, poses = rows.tensor_split([self.latent_dim], 1)
            posed = self.pose_map.latents(self.config.vae_index(view), poses, own)
            return flow.inverse(rest / _BESIDE_POSE, own) + posed

        return codes.map(
            lambda view, rows: in_chunks(
                partial(invert, view),
                self._code_footprint(view),
                rows,
                codes.select(view, clusters),
            )
        )

    def _sample(self, clusters: Tensor, seed: int | None) -> Batch:
        """Random latents. Fixed views follow the first one, so that all show one item."""
        views = self.config.view_names if self.config.poses else self.config.view_names[:1]
        prior = self.prior(views[0])
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        # Sampled on the CPU, so that a seed gives the same pictures on every device.
        shape = len(views), len(clusters), self.latent_dim + bool(prior)
        noise = torch.randn(shape, generator=generator)
        noise = noise if prior else _SAMPLING_SCALE * noise @ self.axes()
        samples = Batch.whole(dict(zip(views, noise.to(clusters.device), strict=True)))
        if prior:
            return samples.map(lambda _, x: in_chunks(prior.sample, prior.footprint, x, clusters))
        return self._invert(samples, clusters)
