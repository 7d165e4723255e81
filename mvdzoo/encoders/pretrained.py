"""The encoders of `photos` and `photos-small`: vision transformers, and colour."""

from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER
from mvdzoo.checkpoints.storage import WEIGHTS
from mvdzoo.config import ModelConfig
from mvdzoo.data.batch import Batch
from mvdzoo.encoders import cells, colour, layout
from mvdzoo.encoders.base import FrozenEncoder
from mvdzoo.encoders.damping import Damping
from mvdzoo.encoders.parts import Job, Part, Parts
from mvdzoo.encoders.towers import DINO_BASE, DINO_SMALL, SIGLIP, Tower

NON_PHOTOS = 48
_COLOUR_IN_GROUPING = 0.17  # it finds a product again, but in full it would sort things by colour
_NON_PHOTO_COSINE, _SOFTNESS = 0.75, 0.03
_IGNORED: dict[Job, float] = {"grouping": 0, "clusters": 0}

# Each kind's backbones and its colour's weight. Saved models depend on these: add, never alter.
MIXES = {"photos": ((SIGLIP, DINO_BASE), 0.25), "photos-small": ((DINO_SMALL,), 0.5)}
_Seen = list[tuple[Tensor, Tensor]]  # each tower's features and patch tokens


class PhotoEncoder(FrozenEncoder):
    """The backbones' features and the subject's colours, joined at unit length.

    After them come the layout, in a model that has learnt one from pairs, and the pose code.
    """

    specific_dim = layout.POSE_DIM

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(3)
        self.kind = config.encoder.kind
        self.backbones, self.colour_weight = MIXES[self.kind]
        towers = [Tower(backbone, config.size) for backbone in self.backbones]
        self.towers: Any = nn.ModuleList(towers)
        self.footprint = max(tower.footprint for tower in towers)
        self._whole = Parts(
            *(Part(tower.backbone.part, tower.network.num_features) for tower in towers),
            Part("colour", colour.DIM, {"grouping": _COLOUR_IN_GROUPING, "clusters": 0}),
        )
        shape = (len(towers), towers[0].network.num_features, cells.CHANNELS)
        self.set_layout(torch.zeros(shape) if config.encoder.dim > self.dim else None)
        # benchmarks/make_photos.py fills these.
        self.non_photos = nn.Buffer(torch.zeros(NON_PHOTOS, self.parts.dim_in("clusters")))
        if "meaning" in self.parts:
            self.emphasis = nn.Buffer(torch.eye(self.parts.span("meaning").stop))
        self.requires_grad_(False).eval()

    @property
    def dim(self) -> int:
        return self._whole.dim

    def set_layout(self, channels: Tensor | None) -> None:
        """Give the features a layout by this map of each tower's channels, or none."""
        self.layout = None if channels is None else nn.Parameter(channels, requires_grad=False)
        width = len(self.towers) * cells.COUNT * cells.CHANNELS
        learnt = [] if channels is None else [Part("layout", width, _IGNORED)]
        self.parts = Parts(*self._whole.parts, *learnt, Part("pose", layout.POSE_DIM, _IGNORED))

    def build_projection(self, config: ModelConfig) -> Damping:
        settings = config.encoder
        return Damping(Parts(*self.parts.parts[:-1]), settings.damped, settings.weighed)

    def prepare_training(self) -> None:
        state = safetensors.torch.load_file(WEIGHTS_FOLDER / self.kind / WEIGHTS)
        for name, buffer in self.named_buffers(recurse=False):
            buffer.copy_(state[f"encoder.{name}"])

    def specific(self, batch: Batch, features: Batch) -> Batch:
        return features.map(lambda _, rows: rows[:, self.parts.span("pose")])

    def forward(self, pictures: Tensor) -> Tensor:
        return self._joined([tower(pictures) for tower in self.towers], pictures)

    def infer(self, pictures: Tensor) -> Tensor:
        return self._joined(self._quickly_seen(pictures), pictures)

    def with_cells(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Features as `infer` gives them, and the cells from which a layout can be learnt."""
        seen = self._quickly_seen(pictures)
        return self._joined(seen, pictures), self._cells(seen)

    def _quickly_seen(self, pictures: Tensor) -> _Seen:
        return [tower.infer(pictures) for tower in self.towers]

    def familiarity(self, features: Batch) -> Tensor:
        """Low where a picture is close to a blank, noise or a plain pattern."""

        def of_pictures(_: str, rows: Tensor) -> Tensor:
            nearest = (self.semantic(rows) @ self.non_photos.float().T).amax(1, keepdim=True)
            return ((_NON_PHOTO_COSINE - nearest) / _SOFTNESS).sigmoid()

        return features.map(of_pictures).mean()[:, 0]

    def first_part(self, features: Tensor) -> Tensor:
        """At unit length, from the first tower's features."""
        rows = features.float()
        return F.normalize(rows @ self.emphasis.float() if "meaning" in self.parts else rows)

    def _cells(self, seen: _Seen) -> Tensor:
        towers = zip(seen, self.towers, strict=True)
        return torch.stack([cells.pooled(patches, t.places) for (_, patches), t in towers], 1)

    def _joined(self, seen: _Seen, pictures: Tensor) -> Tensor:
        others = zip(seen[1:], self.backbones[1:], strict=True)
        parts = [F.normalize(features.float()) * b.weight for (features, _), b in others]
        colours = colour.subject_colours(pictures.float()) * self.colour_weight
        whole = F.normalize(torch.cat([self.first_part(seen[0][0]), *parts, colours], 1))
        learnt = [] if self.layout is None else [cells.layout_of(self._cells(seen), self.layout)]
        pose = layout.pose_code(layout.layout_grid(seen[-1][1], self.towers[-1].places))
        return torch.cat([whole, *learnt, pose], 1).to(pictures.dtype)
