"""Reading pictures and data sets, and preparing them for a model."""

from mvdzoo.data.dataset import MultiViewDataset
from mvdzoo.data.reading import read_dataset

__all__ = ["MultiViewDataset", "read_dataset"]
