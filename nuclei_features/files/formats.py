"""Choosing the reader of a segmentation by its suffix."""

from pathlib import Path

from . import geojson, geoparquet, hovernet, imagej, imagescope
from .images import LABEL_SUFFIXES, open_label_image
from .mat import read_mat
from .outlines import segment_outlines
from .segmentation import Segmentation, segment_labels

JSON_SUFFIXES = (".geojson", ".json", ".gz")
OUTLINE_READERS = {
    **dict.fromkeys(JSON_SUFFIXES, geojson.read_outlines),
    **dict.fromkeys((".parquet", ".geoparquet"), geoparquet.read_outlines),
    **dict.fromkeys((".zip", ".roi"), imagej.read_outlines),
    ".xml": imagescope.read_outlines,
}
SEGMENTATION_SUFFIXES = (*LABEL_SUFFIXES, ".mat", *OUTLINE_READERS)


def read_segmentation(path: Path, shape: tuple[int, ...], name: str, kind: str | None) -> Segmentation:
    """Read the segmentation of an image of this shape and name."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return read_mat(path, shape, name, kind)
    if suffix in LABEL_SUFFIXES:
        return segment_labels(open_label_image(path), shape, name, kind=kind)
    if suffix in JSON_SUFFIXES and hovernet.is_hovernet(path):
        return segment_outlines(hovernet.read_outlines(path), shape, with_edge=True)
    if suffix in OUTLINE_READERS:
        return segment_outlines(OUTLINE_READERS[suffix](path), shape)
    raise ValueError(f"'{suffix}' is not a known kind of segmentation; those are {', '.join(SEGMENTATION_SUFFIXES)}")
