"""Recipes: every setting of a training run, as data."""

import math
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mvdzoo.config import EncoderConfig, VaeConfig
from mvdzoo.fields import require_int, structure
from mvdzoo.files import PathLike
from mvdzoo.views.framing import Frame

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).parents[1]
STAGES = {  # each takes a `Training` and returns one. It is imported only if it runs
    "pairs": "mvdzoo.training.stages.pairs:train_pairs",
    "features": "mvdzoo.training.stages.pairs:encode_the_rest",
    "inherit": "mvdzoo.training.stages.partition:inherit",
    "contrastive": "mvdzoo.training.stages.contrastive:train_contrastive",
    "partition": "mvdzoo.training.stages.partition:first_partition",
    "clustering": "mvdzoo.training.stages.clustering:train_clustering",
    "head": "mvdzoo.training.stages.head:train_head",
    "guidance": "mvdzoo.training.guided:guide_pictures",
    "captions": "mvdzoo.training.captions:learn_captions",
    "base-captions": "mvdzoo.training.captions:keep_captions",
    "projection": "mvdzoo.training.stages.projection:train_projection",
    "familiarity": "mvdzoo.training.stages.familiarity:train_familiarity",
    "specific": "mvdzoo.training.stages.specific:train_specific",
    "flow": "mvdzoo.training.stages.latents:train_flow",
    "prior": "mvdzoo.training.stages.latents:train_prior",
    "completion": "mvdzoo.training.stages.completion:train_completion",
    "carrying": "mvdzoo.training.stages.translation:train_translation",
    "check": "mvdzoo.training.stages.check:check",
    "slimming": "mvdzoo.zoo.slimming:train_slimming",
    "polishing": "mvdzoo.zoo.polishing:train_polishing",
    "handwriting": "mvdzoo.zoo.handwriting:train_handwriting",
}
TAUGHT_PARTITION = "mvdzoo.zoo.teacher:taught_partition"
ENCODER_STAGES = ("contrastive", "clustering")  # which a frozen encoder skips
DECODER_STAGES = ("specific", "flow", "prior", "completion", "carrying", "check")


@dataclass(frozen=True)
class Schedule:
    """A stage stops at `steps` batches or `epochs` passes over the items, whichever is first."""

    steps: int
    epochs: float
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    rounds: int = 1  # how often neighbours and pseudo-labels are renewed
    fewest_steps: int = 0  # however few the items

    def steps_for(self, n_items: int) -> int:
        for_epochs = math.ceil(self.epochs * math.ceil(n_items / self.batch_size))
        return min(self.steps, max(self.fewest_steps, for_epochs))

    def scaled(self, effort: float) -> "Schedule":
        steps, fewest = (math.ceil(count * effort) for count in (self.steps, self.fewest_steps))
        return replace(self, steps=steps, fewest_steps=fewest, epochs=self.epochs * effort)


@dataclass(frozen=True)
class Augmentation:
    rotation: float = 20  # degrees, either way
    zoom: float = 0.2  # this and the next four are fractions of the picture
    stretch: float = 0.15
    shift: float = 0.075
    shear: float = 0.25
    warp: float = 0.02
    tone: float = 0.0  # change of gamma and brightness
    flip: float = 0.0  # this and the next two are probabilities
    erase: float = 0.3
    untouched: float = 0.15


@dataclass(frozen=True)
class DrawingLoss:
    """How a network that draws photos is held to the real ones, beside the perceptual distance."""

    depth: int = 4  # feature maps that are compared
    pixel_weight: float = 2.0
    critic_weight: float = 0.05
    flip: float = 0.5  # this and the next are probabilities
    recolour: float = 0.3

    def __post_init__(self) -> None:
        require_int("depth", self.depth, 2, 4)


@dataclass(frozen=True)
class Recipe:
    stages: tuple[str, ...] = (
        "contrastive",
        "partition",
        "clustering",
        "head",
        "projection",
        "slimming",
        "familiarity",
        *DECODER_STAGES,
    )
    n_clusters: int | None = None
    balanced: bool = False  # the clusters are known to be of about one size
    size: int = 28
    frames: dict[str, Frame] = field(default_factory=dict)
    encoder: EncoderConfig = EncoderConfig()
    vae: VaeConfig = VaeConfig(prior=64)
    augmentation: Augmentation = Augmentation()

    contrastive: Schedule = Schedule(1200, 150, 256, 5e-3, rounds=1)
    temperature: float = 0.3
    neighbour_share: float = 0.5  # of the pairs, once neighbours are known
    neighbours: int = 10
    smoothing: int = 16  # steps of averaging over neighbours, before k-means
    teacher: str | None = None  # a timm model whose features join ours for the first partition
    teacher_items: int = 8000

    clustering: Schedule = Schedule(1600, 60, 128, 3e-3, rounds=4)
    own_vote: float = 0.0  # the weight of an item's own prediction, against its neighbours'
    consistency_weight: float = 0.5
    balance_weight: float = 0.5
    pseudo_label_weight: float = 1.0
    contrastive_weight: float = 0.3

    train_backbone: bool | None = None  # of a photo model. None: where held-out pairs ask for it
    tuning: Schedule = Schedule(40, 4, 16, 1e-2, weight_decay=0.0)

    code_weight: float = 1.0  # of the cluster in the consistent code, beside the projection

    specific: Schedule = Schedule(3000, 200, 256, 3e-3, weight_decay=0.01, fewest_steps=1000)
    kl_weight: float = 0.5
    dependence_weight: float = 50.0
    flow: Schedule = Schedule(2000, 100, 256, 4e-3, weight_decay=0.01)
    flow_jitter: float = 0.03  # keeps the flow from memorising a small cluster's points

    completion: Schedule = Schedule(3000, 60, 256, 3e-3)

    # For styled VAEs, in place of `specific`, and for their translator.
    pretrained_loss: bool = False  # compare through a downloaded ResNet, not random filters
    drawing: Schedule = Schedule(2500, 30, 16, 7e-3, 0.01, rounds=4, fewest_steps=600)
    drawn: DrawingLoss = DrawingLoss()
    carrying: Schedule = Schedule(2500, 30, 16, 5e-3, 0.01, rounds=4, fewest_steps=900)
    carried: DrawingLoss = DrawingLoss(3, pixel_weight=0.5, critic_weight=0.004, recolour=0.7)

    slim_width: int | None = None  # distil a compact encoder's inner layers down to this width
    slimming: Schedule = Schedule(8000, 300, 128, 3e-3, weight_decay=0.0)
    polishing: Schedule = Schedule(700, 100, 12, 1e-3, 0.01, rounds=10)
    judging: Schedule = Schedule(6000, 300, 128, 5e-3)  # this and the next: the handwriting stage
    learning: Schedule = Schedule(16000, 300, 128, 3e-3, weight_decay=0.0)

    def slimmed_encoder(self) -> EncoderConfig:
        if self.slim_width is None or self.encoder.kind != "compact":
            return self.encoder
        *inner, last = self.encoder.widths
        return replace(self.encoder, widths=(*(min(w, self.slim_width) for w in inner), last))

    def __post_init__(self) -> None:
        self.slimmed_encoder()  # a bad width must fail now, not after the training
        structure(bool, self.balanced, "balanced")
        if unknown := self.stages - STAGES.keys():
            raise ValueError(f"Unknown stages {sorted(unknown)}. Known: {sorted(STAGES)}.")

    def without(self, *stages: str) -> "Recipe":
        return replace(self, stages=tuple(name for name in self.stages if name not in stages))

    def scaled(self, effort: float) -> "Recipe":
        """The same recipe with every stage `effort` times as long."""
        stages: dict[str, Any] = {
            name: stage.scaled(effort)
            for name, stage in vars(self).items()
            if isinstance(stage, Schedule)
        }
        return replace(self, **stages)


def load_recipe(source: PathLike) -> Recipe:
    """A bundled recipe by name, or a TOML file. It lists what differs from `Recipe()`."""
    bundled = {path.stem: path for path in sorted(_PACKAGE.glob("*/recipes/*.toml"))}
    path = bundled.get(str(source), Path(source))
    if not path.is_file():
        raise ValueError(f"Unknown recipe {source!r}. Give a TOML file or one of {list(bundled)}.")
    settings = tomllib.loads(path.read_text("utf-8-sig"))
    parent = load_recipe(settings.pop("extends")) if "extends" in settings else Recipe()
    recipe: Recipe = structure(Recipe, settings, "a recipe", parent)
    return recipe
