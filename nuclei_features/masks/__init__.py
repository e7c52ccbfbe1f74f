"""Nuclei masks in run-length form, and the ways to and from it."""

from ._labels import masks_from_labels
from ._masks import MAX_NUCLEUS_SIZE, Masks, paint, second_moments
from ._outlines import rasterise
from ._trace import trace

__all__ = ["MAX_NUCLEUS_SIZE", "Masks", "masks_from_labels", "paint", "rasterise", "second_moments", "trace"]
