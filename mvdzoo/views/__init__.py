"""The kinds of view. Importing a kind here lets checkpoints name it."""

from mvdzoo.views.picture import PictureView

__all__ = ["PictureView"]
