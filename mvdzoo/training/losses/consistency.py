"""Step 2: clustering consistency. Probabilities are [..., clusters, items], one loss per head."""

from torch import Tensor

_TINY = 1e-7  # keeps the logarithm finite


def consistency_loss(first: Tensor, second: Tensor) -> Tensor:
    """Mean of −log⟨g(a), g(b)⟩: small when both members of each pair agree, and are sure."""
    return -((first * second).sum(-2) + _TINY).log().mean(-1)


def imbalance(probs: Tensor, shares: Tensor) -> Tensor:
    """KL divergence from the clusters' expected `shares` to their shares in the batch.

    With equal shares this is the paper's Σ m log m, plus a constant.
    """
    mean = probs.mean(-1)
    return (mean * ((mean + _TINY) / (shares + _TINY)).log()).sum(-1)
