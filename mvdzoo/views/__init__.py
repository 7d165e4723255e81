"""The kinds of view. Importing a kind here lets checkpoints name it."""

from mvdzoo.views.picture import PictureView
from mvdzoo.views.text import TextView
from mvdzoo.views.vector import VectorView

__all__ = ["PictureView", "TextView", "VectorView"]
