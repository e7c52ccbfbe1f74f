"""Nuclei masks in run-length form, and the ways to and from it."""

from ._labels import masks_from_labels
from ._masks import MAX_NUCLEUS_SIZE, Masks, paint, second_moments
from ._outlines import rasterise
from ._read import read_segmentation
from ._scale import scale_masks
from ._segmentation import Segmentation, segment_labels
from ._trace import trace

__all__ = [
    "MAX_NUCLEUS_SIZE",
    "Masks",
    "Segmentation",
    "masks_from_labels",
    "paint",
    "rasterise",
    "read_segmentation",
    "scale_masks",
    "second_moments",
    "segment_labels",
    "trace",
]
