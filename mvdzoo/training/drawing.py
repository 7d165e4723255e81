"""What the objectives that draw photos share: their loss, their critic and their optimiser."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from mvdzoo.devices import has_fast_bfloat16
from mvdzoo.training.loop import Objective
from mvdzoo.training.losses import hinge_loss, perceptual_distance
from mvdzoo.training.muon import Muon
from mvdzoo.training.perceptual import WIDTHS, PerceptualNetwork
from mvdzoo.training.recipe import DrawingLoss
from mvdzoo.training.state import Training

_CRITIC_WIDTH = 64  # small beside the maps that it reads, so it adds little to a step
_JOLT = 2  # pixels, either way: the first two maps have strides of 2 and 4


class DrawingObjective(Objective):
    """The critic joins in from the schedule's second round, once there is something to judge."""

    def __init__(self, training: Training, settings: DrawingLoss, n_kinds: int) -> None:
        super().__init__()
        self.settings, self.device = settings, training.run.device
        self.dtype = quick_dtype(self.device)
        self.perceptual = PerceptualNetwork(
            training.recipe.pretrained_loss, self.device, self.dtype
        )
        self.critic = Critic(WIDTHS[1 : settings.depth], n_kinds)
        self.round = 0

    def optimiser(self, weight_decay: float) -> torch.optim.Optimizer:
        return Muon(self, weight_decay, self.dtype)

    def begin_round(self, index: int) -> None:
        self.round = index

    # The round is saved, but is no buffer: reading one would wait for the GPU at every step.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.round)

    def set_extra_state(self, state: Tensor) -> None:
        self.round = int(state)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def drawing_loss(self, drawn: Tensor, real: Tensor, kinds: Tensor) -> Tensor:
        """The loss of the drawn pictures, plus the critic's own."""
        settings = self.settings
        ours, theirs = (self.perceptual.maps(x, settings.depth) for x in jolted(drawn, real))
        loss = perceptual_distance(ours, theirs).mean()
        loss = loss + settings.pixel_weight * (drawn - real).abs().mean()
        if not (settings.critic_weight and self.round):
            return loss
        both = [torch.cat([a, b.detach()]) for a, b in zip(theirs[1:], ours[1:], strict=True)]
        fixed = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        with self.autocast():
            scores = self.critic(both, kinds.repeat(2))
            praise: Tensor = functional_call(self.critic, fixed, (ours[1:], kinds)).mean()
        return loss + hinge_loss(*scores.chunk(2)) - settings.critic_weight * praise


class Critic(nn.Module):
    """Scores every patch of the feature maps: does it look like a real picture of its kind?

    Distances alone settle on a blur wherever a detail is uncertain.
    """

    def __init__(self, widths: tuple[int, ...], n_kinds: int) -> None:
        super().__init__()
        shapes = ((3, 2, 1), (3, 2, 1), (1, 1, 0))
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, _CRITIC_WIDTH, *shape),
                nn.LeakyReLU(0.2, inplace=True),
                nn.Conv2d(_CRITIC_WIDTH, _CRITIC_WIDTH, 3, 1, 1),
                nn.LeakyReLU(0.2, inplace=True),
            )
            for width, shape in zip(widths, shapes, strict=False)
        ).to(memory_format=torch.channels_last)
        self.shared = nn.Parameter(0.1 * torch.randn(len(widths), 1, _CRITIC_WIDTH))
        self.per_kind = nn.Parameter(0.02 * torch.randn(len(widths), n_kinds, _CRITIC_WIDTH))

    def forward(self, maps: list[Tensor], kinds: Tensor) -> Tensor:
        scores = []
        for head, level, weights in zip(self.heads, maps, self.shared + self.per_kind, strict=True):
            patches = head(level * (level.square().mean(1, keepdim=True) + 1e-4).rsqrt()).float()
            scores.append(
                (patches * F.embedding(kinds, weights)[..., None, None]).sum(1).flatten(1)
            )
        return torch.cat(scores, 1)


def quick_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, which is about three times as fast."""
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32


def jolted(*pictures: Tensor) -> list[Tensor]:
    """Moved alike, which keeps a network's strides from printing a grid into what it judges."""
    across, down = torch.randint(-_JOLT, _JOLT + 1, (2,)).tolist()
    return [F.pad(x, (across, -across, down, -down), "replicate") for x in pictures]


def recoloured(pictures: Tensor, chance: float) -> Tensor:
    """Some of the N×…×3×H×W pictures with their channels shuffled, lightened or darkened."""
    if pictures.shape[-3] != 3 or not chance:
        return pictures
    shape, device = (len(pictures), *[1] * (pictures.ndim - 4), 3, 1, 1), pictures.device
    order = torch.rand(shape, device=device).argsort(-3).expand_as(pictures)
    noise = torch.rand(2, *shape, device=device) * 2 - 1
    gamma = (0.3 * noise[0, ..., :1, :, :] + 0.15 * noise[1]).exp()
    chosen = torch.rand(shape, device=device)[..., :1, :, :] < chance
    return torch.where(chosen, pictures.gather(-3, order) ** gamma, pictures)


def mirrored(pictures: Tensor, chance: float) -> tuple[Tensor, Tensor]:
    """Some of the pictures mirrored, and which."""
    chosen = torch.rand(len(pictures), device=pictures.device) < chance
    return pictures.flip(-1).where(chosen.view(-1, *[1] * (pictures.ndim - 1)), pictures), chosen
