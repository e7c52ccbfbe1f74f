"""Pictures of nuclei, encodings, fits and mitoses. Each function returns a matplotlib figure."""

from ._cohort import composition
from ._fits import confusion, filters, search_curve, training_curve
from ._mitoses import hits_and_misses
from ._nuclei import embedding, gallery, neighbors, outlines
from ._report import write_report

__all__ = [
    "composition",
    "confusion",
    "embedding",
    "filters",
    "gallery",
    "hits_and_misses",
    "neighbors",
    "outlines",
    "search_curve",
    "training_curve",
    "write_report",
]
