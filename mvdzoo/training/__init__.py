"""Training a model without labels."""

from mvdzoo.training.fitting import fit
from mvdzoo.training.recipe import Recipe, load_recipe

__all__ = ["Recipe", "fit", "load_recipe"]
