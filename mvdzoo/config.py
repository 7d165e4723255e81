"""What a checkpoint's `config.json` says: views, clusters and network sizes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mvdzoo.fields import require_int

PHOTO_DIMS = {"photos": 1899, "photos-small": 747}  # of the features of these zoo encoders
ENCODERS = {  # what builds each kind from a model's config, in `mvdzoo.encoders`
    "compact": "compact:CompactEncoder",
    "resnet18": "resnet:PaperResNet",
    "resnet34": "resnet:PaperResNet",
    "timm": "backbones:timm_encoder",
    "kernel": "kernel:KernelEncoder",
    **dict.fromkeys(PHOTO_DIMS, "pretrained:PhotoEncoder"),
}
SCALINGS = ("standard", "root", "tf-idf")
VAE_KINDS = ("plain", "styled")
# Limits, so that a stranger's config.json cannot ask for more memory than a machine has.
SMALLEST_DRAWN_SIZE, MAX_PICTURE_SIZE = 8, 1024
MAX_VIEWS = 1024
MAX_CLUSTERS = 10_000
MAX_WIDTH = 4096
MAX_VAE_WEIGHTS = 200_000_000
_CLEARLY_CLOSER = 0.95  # a smaller lead over a baseline is within the noise of few pictures


def _require_layers(name: str, widths: tuple[int, ...], fewest: int, widest: int) -> None:
    require_int(f"the number of {name}", len(widths), fewest, 6)
    for width in widths:
        require_int(f"each of {name}", width, 1, widest)


@dataclass(frozen=True)
class View(ABC):
    """A kind of input. Each kind is a subclass in `mvdzoo.views`."""

    kinds: ClassVar[dict[str, type]] = {}

    name: str
    kind: str = field(init=False)

    def __init_subclass__(cls) -> None:
        View.kinds[vars(cls)["kind"].default] = cls

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a view's name must be text, not {self.name!r}")

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one prepared value."""

    @abstractmethod
    def column(self, given: Any) -> Any:
        """What the user gave for this view, as one raw entry per item."""

    def present(self, entries: Any) -> NDArray[np.bool_]:
        """Which raw entries exist."""
        if hasattr(entries, "shape"):
            return np.ones(entries.shape[0], bool)
        return np.array([entry is not None for entry in entries], bool)

    @abstractmethod
    def prepare(self, entries: Any, device: torch.device) -> Tensor:
        """The entries that exist, as the networks take them in training and inference alike."""

    @property
    def source(self) -> str | None:
        """The view that this one can be derived from."""
        return None

    def derive(self, source: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class EncoderConfig:
    kind: str = "compact"
    widths: tuple[int, ...] = (16, 48, 48, 96)
    dim: int = 128  # of the consistent code
    backbone: str | None = None  # a timm name, for kind "timm"
    frozen: bool = False  # the backbone's weights come from the Hub, not from the checkpoint
    revision: str | None = None
    sha256: str | None = None
    damped: int = 0  # directions that the projection of a photo encoder can shrink
    weighed: bool = False  # and whether it has weights of its own for the parts

    def __post_init__(self) -> None:
        if self.kind not in ENCODERS:
            raise ValueError(f"encoder kind {self.kind!r} is not one of {tuple(ENCODERS)}")
        if (self.kind == "timm") != isinstance(self.backbone, str):
            raise ValueError("encoder kind 'timm' goes with a backbone name, and no other does")
        _require_layers("encoder widths", self.widths, 4, 512)
        require_int("encoder dim", self.dim, 2, 2 * MAX_WIDTH)
        require_int("damped", self.damped, 0, self.dim)
        if self.of_photos and not (self.frozen and self.dim >= PHOTO_DIMS[self.kind]):
            raise ValueError(f"encoder {self.kind!r} is frozen, with dim ≥ {PHOTO_DIMS[self.kind]}")

    @property
    def of_photos(self) -> bool:
        return self.kind in PHOTO_DIMS

    @property
    def pretrained(self) -> bool:
        return self.kind == "timm" or self.of_photos


@dataclass(frozen=True)
class KernelConfig:
    """How one view of a model with feature vectors is encoded, as chosen from its data."""

    scaling: str
    landmarks: int
    components: int
    weight: float  # the view's share of the evidence for the clusters

    def __post_init__(self) -> None:
        if self.scaling not in SCALINGS:
            raise ValueError(f"scaling {self.scaling!r} is not one of {SCALINGS}")
        require_int("landmarks", self.landmarks, 2, MAX_WIDTH)
        require_int("components", self.components, 1, 256)


@dataclass(frozen=True)
class FamiliarityConfig:
    prototypes: int
    styles: int

    def __post_init__(self) -> None:
        require_int("prototypes", self.prototypes, 1, MAX_WIDTH)
        require_int("styles", self.styles, 0, MAX_WIDTH)


@dataclass(frozen=True)
class ClustersConfig:
    names: tuple[str, ...]
    code_weight: float | None = None  # of the cluster in the consistent code. None: a linear code
    familiarity: FamiliarityConfig | None = None

    def __post_init__(self) -> None:
        require_int("the number of clusters", len(self.names), 1, MAX_CLUSTERS)
        if not all(isinstance(name, str) for name in self.names):
            raise ValueError("cluster names must be text")

    def renamed(self, names: Iterable[str]) -> "ClustersConfig":
        given = (names,) if isinstance(names, str) else tuple(names)
        if len(given) != len(self.names):
            raise ValueError(f"The model has {len(self.names)} clusters, not {len(given)}.")
        if len(set(given)) < len(given) or "" in given:
            raise ValueError(f"Give each cluster a name of its own, not {given!r:.80}.")
        return replace(self, names=given)


@dataclass(frozen=True)
class VaeConfig:
    size: int = 28  # side of the generated pictures
    dim: int = 12
    widths: tuple[int, ...] = ()  # of convolutions: finest first if plain, coarsest if styled
    hidden: tuple[int, ...] = (384, 256)  # dense layers behind them
    kind: str = "plain"
    prior: int = 0  # Gaussians per cluster that samples come from. 0: from the flow
    pose: int = 0  # numbers of the encoder's pose code in the specific code. Training sets it
    light_tails: bool = False  # far specific codes are drawn in

    def __post_init__(self) -> None:
        require_int("VAE size", self.size, SMALLEST_DRAWN_SIZE, MAX_PICTURE_SIZE)
        require_int("VAE dim", self.dim, 2, 256)
        if self.kind not in VAE_KINDS:
            raise ValueError(f"VAE kind {self.kind!r} is not one of {VAE_KINDS}")
        require_int("VAE prior", self.prior, 0, 1024)
        require_int("VAE pose", self.pose, 0, MAX_WIDTH)
        _require_layers("VAE widths", self.widths, int(self.kind == "styled"), 512)
        _require_layers("VAE hidden sizes", self.hidden, 1, MAX_WIDTH)
        if self.size % self.size_step:
            raise ValueError(f"VAE size {self.size} must divide by {self.size_step}")

    @property
    def size_step(self) -> int:
        return 1 << len(self.widths) if self.kind == "plain" else 1

    @property
    def halvings(self) -> int:
        """A styled VAE halves the side until it is closest to 4 pixels."""
        return len(self.widths) if self.kind == "plain" else max(2, round(math.log2(self.size / 4)))

    def inner_shape(self, channels: int) -> tuple[int, int, int]:
        """Height, width and channels between the convolutions and the dense layers."""
        if self.kind == "styled":
            side = math.ceil(self.size / 2**self.halvings)
            return side, side, 64
        side = self.size >> self.halvings
        return side, side, (channels, *self.widths)[-1]


@dataclass(frozen=True)
class Check:
    """How far a model's pictures of held-out items are from the real ones, beside baselines."""

    job: str  # "reconstruct" or "complete"
    view: str
    items: int
    distance: float
    baselines: dict[str, float] = field(hash=False)

    def __post_init__(self) -> None:
        if self.job not in ("reconstruct", "complete") or not self.baselines:
            raise ValueError("a check needs the job 'reconstruct' or 'complete', and a baseline")

    @property
    def passed(self) -> bool:
        return self.distance < _CLEARLY_CLOSER * min(self.baselines.values())

    @property
    def summary(self) -> str:
        pictures = "Completed" if self.job == "complete" else "Reconstructed"
        verdict = (
            "beat their baselines" if self.passed else "are not clearly better than a baseline"
        )
        others = " and ".join(f"{value:.2f} for {name}" for name, value in self.baselines.items())
        return (
            f"{pictures} pictures of view {self.view!r} {verdict}: their distance from "
            f"{self.items} held-out pictures is {self.distance:.2f}, against {others}."
        )


@dataclass(frozen=True)
class ModelConfig:
    views: tuple[View, ...]
    poses: bool = False  # the views are interchangeable: any names, any number, one VAE
    encoder: EncoderConfig = EncoderConfig()
    clusters: ClustersConfig | None = None
    vae: VaeConfig | None = None  # None: no decoders
    kernels: tuple[KernelConfig, ...] = ()  # one per view, if any view is a feature vector
    picture_encoder: EncoderConfig | None = None  # frozen, for photos beside feature vectors
    checks: tuple[Check, ...] = ()  # of the decoders
    captions: bool = False  # a fit has learnt how this domain's text describes its pictures

    def __post_init__(self) -> None:
        require_int("the number of views", len(self.views), 1, MAX_VIEWS)
        if len(set(self.view_names)) < len(self.views):
            raise ValueError(f"view names must differ: {self.view_names}")
        for view in self.views:
            if view.source not in (None, *self.view_names):
                raise ValueError(f"view {view.name!r} derives from unknown view {view.source!r}")
        if self.picture_encoder and not self.picture_encoder.frozen:
            raise ValueError("a picture_encoder must be frozen")
        if self.kernels and (len(self.kernels) != len(self.views) or not self.clusters):
            raise ValueError("kernels need clusters, and there must be one for each view")
        if self.vae:
            if not self.clusters:
                raise ValueError("decoders need clusters")
            widest = max(self.vae.hidden)
            inputs = math.prod(self.vae.inner_shape(self.channels))
            inputs += len(self.vae.hidden) * (widest + len(self.clusters.names))
            rows = self.vae.prior + self.vae.dim + self.vae.pose
            prior = len(self.clusters.names) * rows * self.vae.dim
            if len(self.vae_views) * (2 * widest * inputs + prior) > MAX_VAE_WEIGHTS:
                raise ValueError(f"the VAEs would pass the limit of {MAX_VAE_WEIGHTS:,} weights")

    @cached_property
    def view_names(self) -> tuple[str, ...]:
        return tuple(view.name for view in self.views)

    @property
    def vector_views(self) -> tuple[View, ...]:
        """With any of these, their encoder and decoders serve all views."""
        return tuple(view for view in self.views if len(view.shape) == 1)

    @property
    def text_views(self) -> tuple[str, ...]:
        return tuple(view.name for view in self.views if view.kind == "text")

    @cached_property
    def picture_shape(self) -> tuple[int, ...]:
        """Channels, height and width that the picture views' shared encoder takes."""
        return max((view.shape for view in self.views if len(view.shape) == 3), default=(0, 0, 0))

    @property
    def channels(self) -> int:
        return self.picture_shape[0]

    @property
    def size(self) -> int:
        return self.picture_shape[1]

    @property
    def vae_views(self) -> tuple[View, ...]:
        return self.views[:1] if self.poses else self.views

    def vae_index(self, name: str) -> int:
        """Which VAE serves a view."""
        if self.poses:
            return 0
        if self.encoder.of_photos and not self.vae and name not in self.view_names:
            return 0  # its code goes by what a picture resembles, and not by its view's name
        if name not in self.view_names:
            raise ValueError(f"Unknown view {name!r}. This model's views are {self.view_names}.")
        return self.view_names.index(name)

    def view(self, name: str) -> View:
        return self.views[self.vae_index(name)]

    def failed(self, job: str, view: str) -> Check | None:
        """The check that this view's pictures failed at this job, if there is one."""
        own = (c for c in self.checks if c.job == job and (self.poses or c.view == view))
        return next((check for check in own if not check.passed), None)

    def own_name(self, name: str) -> str:
        """The model's spelling of a view's name: people vary the case of "front"."""
        if name in self.view_names:
            return name
        return next((n for n in self.view_names if n.casefold() == str(name).casefold()), name)

    def derived(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The views that can be derived from these."""
        sources = ((view, view.source or "") for view in self.views)
        return {view.name: view.derive(values[name]) for view, name in sources if name in values}
