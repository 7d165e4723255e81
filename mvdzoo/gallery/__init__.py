"""Items that are encoded once, and then searched many times."""

from mvdzoo.gallery.gallery import Gallery

__all__ = ["Gallery"]
