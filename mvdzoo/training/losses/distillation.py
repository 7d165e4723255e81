"""Learning another network's cluster probabilities."""

from torch import Tensor
from torch.nn import functional as F

TEMPERATURE = 2.0  # softens sure verdicts enough to show the runner-up


def distillation_loss(logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """KL divergence from the teacher's softened probabilities, at the scale of a cross-entropy."""
    ours, theirs = ((part / TEMPERATURE).log_softmax(1) for part in (logits, teacher_logits))
    return TEMPERATURE**2 * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
