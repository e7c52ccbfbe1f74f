"""Pictures of nuclei, encodings and fits. Each function returns a matplotlib figure."""

from ._fits import confusion, filters, search_curve, training_curve
from ._nuclei import embedding, gallery, neighbors, outlines
from ._report import write_report

__all__ = [
    "confusion",
    "embedding",
    "filters",
    "gallery",
    "neighbors",
    "outlines",
    "search_curve",
    "training_curve",
    "write_report",
]
