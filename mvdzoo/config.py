"""What a checkpoint's `config.json` says: views, preprocessing and network sizes."""

import json
from dataclasses import asdict, dataclass
from typing import Any

FORMAT_VERSION = 1
ENCODER_KINDS = ("compact", "resnet18", "resnet34", "timm")
MAX_PICTURE_SIZE = 1024
MAX_VIEWS = 1024
MAX_CLUSTERS = 10_000
MAX_WIDTH = 4096
MAX_VAE_WEIGHTS = 200_000_000


def require_int(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


def _require_layers(name: str, widths: tuple[int, ...], fewest: int, widest: int) -> None:
    require_int(f"the number of {name}", len(widths), fewest, 6)
    for width in widths:
        require_int(f"each of {name}", width, 1, widest)


@dataclass(frozen=True)
class Frame:
    """How a view's training pictures are framed: one light subject on a black ground."""

    extent: int  # the subject's longer side, in pixels
    by_mass: bool = False  # centred on its centre of mass, not on its bounding box
    min_ink: float = 0.0  # strokes are thickened until the mean brightness reaches this


@dataclass(frozen=True)
class ViewConfig:
    name: str
    channels: int = 1
    edge_of: str | None = None  # the view that this one can be computed from
    frame: Frame | None = None
    white_level: int | None = None  # set if trained on 16-bit pictures: one scale for all

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a view's name must be text, not {self.name!r}")
        if self.channels not in (1, 3):
            raise ValueError(f"view {self.name!r} must have 1 or 3 channels")
        if self.white_level is not None:
            require_int("white_level", self.white_level, 1, 65535)


@dataclass(frozen=True)
class EncoderConfig:
    kind: str = "compact"
    widths: tuple[int, ...] = (16, 48, 48, 96)
    dim: int = 128  # of the consistent code
    backbone: str | None = None  # a timm name, for kind "timm"
    frozen: bool = False  # the backbone's weights come from the Hub, not from the checkpoint
    revision: str | None = None
    sha256: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ENCODER_KINDS:
            raise ValueError(f"encoder kind {self.kind!r} is not one of {ENCODER_KINDS}")
        if (self.kind == "timm") != isinstance(self.backbone, str):
            raise ValueError("encoder kind 'timm' goes with a backbone name, and no other does")
        _require_layers("encoder widths", self.widths, 4, 512)
        require_int("encoder dim", self.dim, 2, MAX_WIDTH)


@dataclass(frozen=True)
class VaeConfig:
    size: int = 28  # side of the pictures that are drawn
    dim: int = 12
    widths: tuple[int, ...] = ()  # stride-2 convolutions
    hidden: tuple[int, ...] = (384, 256)  # dense layers behind them

    def __post_init__(self) -> None:
        require_int("VAE size", self.size, 8, MAX_PICTURE_SIZE)
        require_int("VAE dim", self.dim, 2, 256)
        _require_layers("VAE widths", self.widths, 0, 512)
        _require_layers("VAE hidden sizes", self.hidden, 1, MAX_WIDTH)
        if self.size % 2 ** len(self.widths):
            raise ValueError(f"VAE size {self.size} must divide by {2 ** len(self.widths)}")

    def inner_shape(self, channels: int) -> tuple[int, int, int]:
        """Height, width and channels between the convolutions and the dense layers."""
        side = self.size >> len(self.widths)
        return side, side, (channels, *self.widths)[-1]


@dataclass(frozen=True)
class ModelConfig:
    views: tuple[ViewConfig, ...]
    cluster_names: tuple[str, ...]
    size: int = 28
    poses: bool = False  # the views are interchangeable, and share one VAE
    encoder: EncoderConfig = EncoderConfig()
    vae: VaeConfig = VaeConfig()

    def __post_init__(self) -> None:
        require_int("size", self.size, 16, MAX_PICTURE_SIZE)
        require_int("the number of views", len(self.views), 1, MAX_VIEWS)
        require_int("the number of clusters", len(self.cluster_names), 1, MAX_CLUSTERS)
        if not all(isinstance(name, str) for name in self.cluster_names):
            raise ValueError("cluster names must be text")
        if len(set(self.view_names)) < len(self.views):
            raise ValueError(f"view names must differ: {self.view_names}")
        for view in self.views:
            if view.edge_of not in (None, *self.view_names):
                raise ValueError(f"view {view.name!r} derives from unknown view {view.edge_of!r}")
            if view.frame:
                require_int("frame extent", view.frame.extent, 4, self.size)
                if view.channels != 1:
                    raise ValueError(f"view {view.name!r} has a frame, so it must be grey")
        height, width, depth = self.vae.inner_shape(self.channels)
        widest = max(self.vae.hidden)
        inputs = height * width * depth + len(self.vae.hidden) * (widest + len(self.cluster_names))
        if 2 * len(self.vae_views) * widest * inputs > MAX_VAE_WEIGHTS:
            raise ValueError(f"the VAEs would pass the limit of {MAX_VAE_WEIGHTS:,} weights")

    @property
    def view_names(self) -> tuple[str, ...]:
        return tuple(view.name for view in self.views)

    @property
    def channels(self) -> int:
        """Channels that the shared encoder takes."""
        return max(view.channels for view in self.views)

    @property
    def vae_views(self) -> tuple[ViewConfig, ...]:
        return self.views[:1] if self.poses else self.views

    def vae_index(self, name: str) -> int:
        """Which VAE serves a view. A model of poses takes `view0`, `view1`, … in any number."""
        if self.poses and str(name).startswith("view") and name[4:].isdigit():
            return 0
        if name not in self.view_names:
            raise ValueError(f"Unknown view {name!r}. This model's views are {self.view_names}.")
        return 0 if self.poses else self.view_names.index(name)

    def view(self, name: str) -> ViewConfig:
        return self.views[self.vae_index(name)]

    def to_json(self, weights_sha256: str) -> str:
        header = {"format_version": FORMAT_VERSION, "weights_sha256": weights_sha256}
        return json.dumps(header | asdict(self), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> tuple["ModelConfig", str]:
        """The config, and the SHA-256 that it records for its weights."""
        try:
            fields = json.loads(text, object_hook=_lists_to_tuples)
            version = fields.pop("format_version")
            if version != FORMAT_VERSION:
                raise ValueError(
                    f"it has format version {version}, and this release reads version "
                    f"{FORMAT_VERSION}. Upgrade mvdzoo"
                )
            sha256 = fields.pop("weights_sha256")
            fields["views"] = tuple(
                ViewConfig(**view | {"frame": view["frame"] and Frame(**view["frame"])})
                for view in fields["views"]
            )
            fields["encoder"] = EncoderConfig(**fields["encoder"])
            fields["vae"] = VaeConfig(**fields["vae"])
            return cls(**fields), sha256
        except KeyError as error:
            raise ValueError(f"config.json lacks {error}. Is it an mvdzoo model?") from error
        except (TypeError, AttributeError, ValueError) as error:
            raise ValueError(f"config.json cannot be used: {error}.") from error


def _lists_to_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
