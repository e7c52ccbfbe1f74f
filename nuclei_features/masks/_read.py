"""Choosing the reader of a segmentation by its suffix."""

from pathlib import Path

from ..files import hovernet
from ..files.formats import JSON_SUFFIXES, LABEL_SUFFIXES, OUTLINE_READERS, SEGMENTATION_SUFFIXES
from ..images import open_label_image
from ._from_outlines import segment_outlines
from ._mat import read_mat
from ._segmentation import Segmentation, segment_labels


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
