"""Pixels without masks: reading, pixel size, resampling, tissue and tiles."""

from ._image import Image, Resampled, as_images, one_each, sizes_for
from ._open import open_image, open_label_image, stated_pixel_size
from ._pixel_size import TOLERANCE, check_mpp, scale_between
from ._pixels import Pixels, as_whole_rgb, read_mirrored, read_rgb
from ._resample import apply_filter, filter_taps, read_scaled, scaled_shape
from ._stored import StoredFile
from ._tiles import GRID, TILE, Region, tiles_of
from ._tissue import tissue_area

__all__ = [
    "GRID",
    "TILE",
    "TOLERANCE",
    "Image",
    "Pixels",
    "Region",
    "Resampled",
    "StoredFile",
    "apply_filter",
    "as_images",
    "as_whole_rgb",
    "check_mpp",
    "filter_taps",
    "one_each",
    "open_image",
    "open_label_image",
    "read_mirrored",
    "read_rgb",
    "read_scaled",
    "scale_between",
    "scaled_shape",
    "sizes_for",
    "stated_pixel_size",
    "tiles_of",
    "tissue_area",
]
