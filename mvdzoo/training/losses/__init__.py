"""The losses, as pure functions."""

from mvdzoo.training.losses.consistency import consistency_loss, imbalance
from mvdzoo.training.losses.dependence import dependence_loss
from mvdzoo.training.losses.evidence import kl_to_standard_normal, reconstruction_loss
from mvdzoo.training.losses.info_nce import info_nce
from mvdzoo.training.losses.likelihood import flow_loss

__all__ = [
    "consistency_loss",
    "dependence_loss",
    "flow_loss",
    "imbalance",
    "info_nce",
    "kl_to_standard_normal",
    "reconstruction_loss",
]
