"""Fitting a model that has feature-vector views. Both stages are in closed form, on the CPU."""

from mvdzoo.training.vectors.fitting import fit_vectors

__all__ = ["fit_vectors"]
