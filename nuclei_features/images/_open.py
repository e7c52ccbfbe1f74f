"""Opening an image or a label image, whatever its format."""

from pathlib import Path

from ..files.formats import IMAGE_SUFFIXES, PLAIN_SUFFIXES, SLIDE_SUFFIXES, TIFF_SUFFIXES, unknown_format
from ..files.pixels import ArrayPixels
from ._numpy import open_numpy
from ._pixel_size import plausible
from ._pixels import Picture, Pixels
from ._plain import check_untiled, open_plain, read_plain_labels
from ._rgb import as_rgb, check_rgb_shape
from ._slide import open_slide
from ._tiff import is_scanners_tiff, open_label_tiff, open_tiff, tiff_pixel_size


def open_image(path: Path) -> Picture:
    """Open a colour image. Slides and tiled TIFFs stay on disk; others are decoded at once."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        return open_tiff(path)
    if suffix in SLIDE_SUFFIXES:
        return open_slide(path)
    if suffix in PLAIN_SUFFIXES:
        return open_plain(path)
    if suffix != ".npy":
        raise unknown_format(path, "image", IMAGE_SUFFIXES)
    stored = open_numpy(path)
    check_rgb_shape(stored.shape)
    check_untiled(stored.shape)
    values = stored.read(0, 0, *stored.shape[:2])
    return Picture([ArrayPixels(as_rgb(values).copy())])


def stated_pixel_size(path: Path) -> float | None:
    """An image's µm per pixel, if its header gives a plausible one. Nothing is decoded."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        return plausible(tiff_pixel_size(path))
    return open_slide(path).mpp if suffix in SLIDE_SUFFIXES else None


def is_slide(path: Path) -> bool:
    """Whether it is of a scanner's format, which alone can state bounds. Nothing is decoded."""
    suffix = path.suffix.lower()
    return suffix in SLIDE_SUFFIXES or (suffix in TIFF_SUFFIXES and is_scanners_tiff(path))


def open_label_image(path: Path) -> Pixels:
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        return open_label_tiff(path)
    return open_numpy(path) if suffix in (".npy", ".npz") else ArrayPixels(read_plain_labels(path))
