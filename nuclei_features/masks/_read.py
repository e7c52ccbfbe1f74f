"""Reading the segmentation of an image, whatever its format."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ..files import contours, geojson_outlines, geoparquet, imagej, xml_outlines
from ..files.archives import zips_json
from ..files.formats import (
    JSON_SUFFIXES,
    LABEL_SUFFIXES,
    PARQUET_SUFFIXES,
    SEGMENTATION_SUFFIXES,
    XML_SUFFIXES,
    unknown_format,
)
from ..files.outlines import Outlines
from ..files.points import USE_FIND_NUCLEI, holds_points
from ..images import Image, open_label_image
from ._mat import read_mat
from ._placing import place_outlines
from ._segmentation import Segmentation, segment_labels


def read_segmentation(path: Path, image: Image, kind: str | None = None, origin: str | None = None) -> Segmentation:
    """The nuclei of a file, in the image's own pixels. `kind` is for label images, and `origin` for outlines."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        return read_mat(path, image.shape, image.name, kind)
    if suffix in LABEL_SUFFIXES:
        return _read_labels(path, image, kind)
    if holds_points(path):
        raise ValueError(USE_FIND_NUCLEI)
    return place_outlines(_reader(path)(path), image, origin)


def _read_labels(path: Path, image: Image, kind: str | None) -> Segmentation:
    """A label image covers the whole image, or just a slide's bounds, as one from QuPath does."""
    labels = open_label_image(path)
    if labels.shape[:2] != image.shape and (bounds := image.picture.bounds):
        top, left, bottom, right = bounds
        if labels.shape[:2] == (bottom - top, right - left):
            found = segment_labels(labels, labels.shape, image.name, kind=kind)
            return replace(found, masks=found.masks.shifted(left, top))
    return segment_labels(labels, image.shape, image.name, kind=kind)


def _reader(path: Path) -> Callable[[Path], Outlines]:
    suffix = path.suffix.lower()
    if suffix in JSON_SUFFIXES or (suffix == ".zip" and zips_json(path)):
        return contours.read_outlines if contours.holds_contours(path) else geojson_outlines.read_outlines
    if suffix in (".zip", ".roi"):
        return imagej.read_outlines
    if suffix in PARQUET_SUFFIXES:
        return geoparquet.read_outlines
    if suffix in XML_SUFFIXES:
        return xml_outlines.read_outlines
    raise unknown_format(path, "segmentation", SEGMENTATION_SUFFIXES)
