"""Is the specific code free of the class, and does it hold the style?"""

from dataclasses import dataclass

import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from torch import Tensor
from torch.nn import functional as F

from mvdzoo.evaluation.probes import leak, train_judge
from mvdzoo.evaluation.scores import match_clusters, percent
from mvdzoo.model import MultiViewDisentangler

_GENERATED = 5000  # pictures: the standard error is then under a point


@dataclass(frozen=True)
class ViewSample:
    """One view of the labelled items that have it, on the CPU."""

    pictures: Tensor
    codes: Tensor
    clusters: Tensor
    labels: Tensor


def psnr(pictures: Tensor, truth: Tensor) -> float:
    """From the mean squared error over all pictures, which is lower than their mean PSNR."""
    return round(float(-10 * F.mse_loss(pictures, truth).clamp_min(1e-10).log10()), 2)


def stroke_measures(pictures: Tensor) -> dict[str, Tensor]:
    """Slant from second moments, and thickness as area over half the outline's length."""
    ink = pictures.mean(1)
    area = ink.sum((1, 2)).clamp_min(1e-6)
    line = torch.arange(ink.shape[1]).float()
    x, y = (line - (ink.sum(axis) @ line / area)[:, None] for axis in (1, 2))
    slant = torch.einsum("nyx,ny,nx->n", ink, y, x) / (ink.sum(2) * y * y).sum(1).clamp_min(1e-6)
    outline = torch.hypot(*torch.gradient(ink, dim=(1, 2))).sum((1, 2))
    return {"slant": slant, "thickness": 2 * area / outline.clamp_min(1e-6)}


def disentanglement_scores(
    model: MultiViewDisentangler, view: str, train: ViewSample, test: ViewSample
) -> dict[str, float]:
    def draw(clusters: Tensor, codes: Tensor | None) -> Tensor:
        specific = None if codes is None else {view: codes}
        return model.generate(clusters, specific=specific, seed=0)[view].cpu()

    scores = leak(train.codes, train.labels, test.codes, test.labels)
    scores["psnr"] = psnr(draw(test.clusters, test.codes), test.pictures)

    classes = int(max(train.labels.max(), test.labels.max())) + 1
    judge = train_judge(train.pictures, train.labels, classes)
    scores["judge_on_real"] = percent((judge(test.pictures) == test.labels).float().mean())
    named, meant = torch.tensor(list(match_clusters(train.labels, train.clusters).items())).T
    donors = torch.randint(len(test.codes), (min(_GENERATED, 10 * len(test.codes)),))
    asked = torch.randint(len(named), donors.shape)
    other = (named[asked] != test.clusters[donors]) | (len(named) == 1)
    asked, donors = asked[other], donors[other]
    for name, codes in (("judge_on_prior", None), ("judge_on_swap", test.codes[donors])):
        scores[name] = percent((judge(draw(named[asked], codes)) == meant[asked]).float().mean())

    known, unknown = stroke_measures(train.pictures), stroke_measures(test.pictures)
    for name in known:
        regressor = HistGradientBoostingRegressor(random_state=0).fit(train.codes, known[name])
        scores[f"{name}_r2"] = round(float(regressor.score(test.codes, unknown[name].numpy())), 3)
    return scores
