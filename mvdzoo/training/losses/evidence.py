"""Step 3: the two terms of a VAE's evidence bound, in nats per picture."""

from torch import Tensor
from torch.nn import functional as F


def reconstruction_loss(logits: Tensor, pictures: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, pictures, reduction="sum") / len(pictures)


def kl_to_standard_normal(mean: Tensor, log_variance: Tensor) -> Tensor:
    return 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean()
