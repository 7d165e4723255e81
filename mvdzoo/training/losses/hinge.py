"""The loss of a critic that tells real pictures from drawn ones."""

from torch import Tensor


def hinge_loss(real: Tensor, drawn: Tensor) -> Tensor:
    """0 once every real score is above 1 and every drawn one below −1."""
    return (1 - real).relu().mean() + (1 + drawn).relu().mean()
