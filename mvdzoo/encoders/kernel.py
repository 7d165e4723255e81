"""The encoder of a model with feature-vector views: a kernel regression for each view."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.clustering.experts import evidence
from mvdzoo.clustering.kernels import squared_distances
from mvdzoo.config import KernelConfig, ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.decoders.linear import OWN_DIM, FullPrecision, LinearDecoders
from mvdzoo.encoders.base import Encoder, PictureEncoder
from mvdzoo.encoders.parts import Part, Parts
from mvdzoo.encoders.registry import build_encoder
from mvdzoo.views.pixels import to_floats

_MAIN_TOPICS = 8  # more would learn the training texts by heart
_FILLING_STEPS = 8  # a fixed number, so that no row's guess depends on its batch
_FILLING_NOISE = 0.2  # in mean variances: weaker components would only echo the last guess


class Scaler(FullPrecision):
    """From a view's own units to principal components, in which two items are about 1 apart."""

    def __init__(self, scaling: str, columns: int, components: int) -> None:
        super().__init__()
        self.scaling = scaling
        self.centre = nn.Buffer(torch.zeros(columns))
        self.scale = nn.Buffer(torch.ones(columns))
        self.axes = nn.Buffer(torch.zeros(columns, components))
        self.offset = nn.Buffer(torch.zeros(components))
        self.unit = nn.Buffer(torch.ones(()))

    def scaled(self, values: Tensor) -> Tensor:
        if self.scaling != "standard":
            values = values.abs().sqrt() * values.sign()
        if self.scaling == "tf-idf":
            return F.normalize(values * self.scale)
        return (values - self.centre) * self.scale

    def filled(self, values: Tensor, variances: Tensor) -> Tensor:
        """NaN cells become what components of these `variances` predict from the row's others."""
        partial = values.isnan().any(1)
        if not partial.any():
            return values
        if self.scaling == "tf-idf":
            return values.nan_to_num()
        gaps, rows = values[partial].isnan(), self.scaled(values[partial]).nan_to_num()
        shrunk = self.axes * variances / (variances + _FILLING_NOISE * variances.mean() + 1e-30)
        for _ in range(_FILLING_STEPS):
            rows = torch.where(gaps, rows @ shrunk @ self.axes.T, rows)
        guesses = self.centre + (rows / self.scale).where(self.scale > 0, 0)
        guesses = guesses.clamp_min(0).square() if self.scaling == "root" else guesses
        return values.index_put((partial,), guesses.where(gaps, values[partial]))

    def placed(self, projected: Tensor) -> Tensor:
        points = projected - self.offset
        return (F.normalize(points) if self.scaling == "tf-idf" else points) / self.unit

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The points, and how far each value lies outside the components, squared."""
        scaled = self.scaled(values)
        projected = scaled @ self.axes
        if self.scaling == "tf-idf":
            return self.placed(projected), off_topic(projected)
        left_out = (scaled.square().sum(1) - projected.square().sum(1)).clamp_min(0)
        return self.placed(projected), left_out / self.unit**2


def off_topic(projected: Tensor) -> Tensor:
    """Most of any text lies outside the components, so ask how little lies in the main ones."""
    return (projected[:, :_MAIN_TOPICS].square().sum(1) + 1e-4).log().square()


class ViewKernel(FullPrecision):
    """One view's features: linear in its Gaussian similarity to some training items."""

    def __init__(self, config: KernelConfig, columns: int, shared: int, n_clusters: int) -> None:
        super().__init__()
        self.parts = [shared, n_clusters, OWN_DIM]
        self.scaler = Scaler(config.scaling, columns, config.components)
        self.landmarks = nn.Buffer(torch.zeros(config.landmarks, config.components))
        self.mean = nn.Buffer(torch.zeros(config.landmarks))
        self.readout = nn.Buffer(torch.zeros(config.landmarks, sum(self.parts)))
        self.intercept = nn.Buffer(torch.zeros(n_clusters))
        self.limit, self.softness = nn.Buffer(torch.zeros(())), nn.Buffer(torch.ones(()))

    def forward(self, values: Tensor) -> Tensor:
        return self.features(*self.scaler(values))

    def features(self, points: Tensor, left_out: Tensor) -> Tensor:
        distances = squared_distances(points, self.landmarks)
        centred = (-distances).exp() - self.mean
        shared, predictions, own = (centred @ self.readout).split(self.parts, 1)
        familiarity = (self.limit - remoteness(distances, left_out)) / self.softness
        parts = shared, evidence(predictions + self.intercept), own, familiarity[:, None]
        return torch.cat(parts, 1)


def remoteness(squared: Tensor, left_out: Tensor) -> Tensor:
    """How far items are from the landmarks: the second nearest, as the first may be the item."""
    return (squared.topk(2, largest=False).values[:, 1] + left_out + 1e-4).sqrt()


class KernelEncoder(Encoder):
    """A view's features are its shared coordinates, its evidence for each cluster, its own
    components, and the logit of its familiarity.

    Pictures enter as a frozen backbone's features or, if they are small, as pixels.
    """

    def __init__(self, config: ModelConfig, backbone: PictureEncoder | None = None) -> None:
        super().__init__()
        assert config.clusters is not None
        n_clusters = len(config.clusters.names)
        self.view_names = config.view_names
        self.kernels = nn.ModuleList()  # before the backbone, as in a fingerprint
        self.backbone = backbone or frozen_backbone(config)
        self.shared_dim = config.encoder.dim - n_clusters
        self.kernels.extend(
            ViewKernel(kernel, self._columns(view.shape), self.shared_dim, n_clusters)
            for view, kernel in zip(config.views, config.kernels, strict=True)
        )
        self.parts = Parts(
            Part("shared", self.shared_dim),
            Part("evidence", n_clusters),
            Part("own", OWN_DIM, {"clusters": 0}),
            Part("familiarity", 1, {"clusters": 0}),
        )
        self.footprint = max(kernel.landmarks for kernel in config.kernels)

    def kernel(self, view: str) -> ViewKernel:
        return cast(ViewKernel, self.kernels[self.view_names.index(view)])

    def encode(self, batch: Batch) -> Batch:
        whole = batch.map(self.filled)
        return whole.map(lambda view, values: self.kernel(view)(as_rows(values, self.backbone)))

    def filled(self, view: str, values: Tensor) -> Tensor:
        """Prepared values, with a guess in each missing cell."""
        kernel = self.kernel(view)
        return kernel.scaler.filled(values, kernel.landmarks.var(0)) if values.ndim == 2 else values

    def trace(self, view: str, values: Tensor) -> Tensor:
        if values.ndim == 4 and self.backbone is not None:
            values = self.backbone.semantic(self.backbone.trace(view, values))
        return cast(Tensor, self.kernel(view)(values.flatten(1).float()))

    def familiarity(self, features: Batch) -> Tensor:
        return features.mean()[:, -1].sigmoid()

    def build_decoders(self, config: ModelConfig) -> LinearDecoders:
        return LinearDecoders(config, self.filled)

    def _columns(self, shape: tuple[int, ...]) -> int:
        if len(shape) == 3 and self.backbone is not None:
            return self.backbone.parts.dim_in("clusters")
        return torch.Size(shape).numel()


def frozen_backbone(config: ModelConfig) -> PictureEncoder | None:
    if config.picture_encoder is None:
        return None
    of_pictures = ModelConfig(config.views, encoder=config.picture_encoder)
    return cast(PictureEncoder, build_encoder(of_pictures))


def as_rows(values: Tensor, backbone: PictureEncoder | None) -> Tensor:
    """Any view's prepared values as feature vectors."""
    if values.ndim == 2:
        return values
    if backbone is None:
        return to_floats(values).flatten(1)
    return backbone.semantic(backbone.features(values))
