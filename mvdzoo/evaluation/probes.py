"""Supervised readers that are trained only to measure a model."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvdzoo.evaluation.scores import percent
from mvdzoo.views.pixels import resize

_BATCH = 256  # rows: with the step counts, it fixes the published protocol
_JUDGE_SIZE = 28  # pixels: three halvings leave the 4×4 that its last layer reads


def _train(network: nn.Module, inputs: Tensor, labels: Tensor, most_steps: int, batch: int) -> None:
    steps = min(most_steps, 50 + len(inputs) // 4)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    with torch.enable_grad():
        for rows in torch.randint(len(inputs), (steps, batch)):
            optimiser.zero_grad()
            torch.autograd.backward(F.cross_entropy(network(inputs[rows]), labels[rows]))
            optimiser.step()
            schedule.step()
    network.eval()


def leak(
    train: Tensor, train_labels: Tensor, test: Tensor, test_labels: Tensor
) -> dict[str, float]:
    """How well the class is read from standardised codes, by a linear probe and by an MLP."""
    mean, scale = train.mean(0), train.std(0).clamp_min(1e-6)
    dim, classes = train.shape[1], int(max(train_labels.max(), test_labels.max())) + 1
    hidden = [nn.Linear(dim, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()]
    probes = {
        "linear_probe": (nn.Sequential(nn.Linear(dim, classes)), 1500),
        "mlp_probe": (nn.Sequential(*hidden, nn.Linear(256, classes)), 4000),
    }
    scores = {"chance": percent(test_labels.bincount().max() / len(test_labels))}
    for name, (probe, steps) in probes.items():
        _train(probe, (train - mean) / scale, train_labels, steps, _BATCH)
        scores[name] = percent(
            (probe((test - mean) / scale).argmax(1) == test_labels).float().mean()
        )
    return scores


def train_judge(pictures: Tensor, labels: Tensor, classes: int) -> Callable[[Tensor], Tensor]:
    """A classifier of real pictures that shares nothing with the model under test."""
    layers = nn.Sequential()
    for before, after, stride in (
        (pictures.shape[1], 16, 2),
        (16, 32, 2),
        (32, 64, 1),
        (64, 64, 2),
    ):
        layers.extend([nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()])
    layers.extend([nn.Flatten(), nn.Dropout(0.3), nn.Linear(64 * 4 * 4, classes)])
    _train(layers, resize(pictures, _JUDGE_SIZE), labels, 1000, 96)
    return lambda shown: torch.cat(
        [layers(resize(part, _JUDGE_SIZE)).argmax(1) for part in shown.split(_BATCH)]
    )
