"""The loss of a normalising flow."""

from torch import Tensor


def flow_loss(codes: Tensor, log_stretch: Tensor) -> Tensor:
    """Negative log-likelihood, less a constant, of inputs that the flow maps to N(0, I)."""
    return (codes.square() / 2 - log_stretch).sum(1).mean()
