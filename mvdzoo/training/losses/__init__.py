"""The losses, as pure functions."""

from mvdzoo.training.losses.consistency import consistency_loss, imbalance
from mvdzoo.training.losses.dependence import dependence_loss
from mvdzoo.training.losses.distillation import distillation_loss
from mvdzoo.training.losses.evidence import kl_to_standard_normal, reconstruction_loss
from mvdzoo.training.losses.hinge import hinge_loss
from mvdzoo.training.losses.info_nce import info_nce
from mvdzoo.training.losses.likelihood import flow_loss
from mvdzoo.training.losses.perceptual import perceptual_distance

__all__ = [
    "consistency_loss",
    "dependence_loss",
    "distillation_loss",
    "flow_loss",
    "hinge_loss",
    "imbalance",
    "info_nce",
    "kl_to_standard_normal",
    "perceptual_distance",
    "reconstruction_loss",
]
