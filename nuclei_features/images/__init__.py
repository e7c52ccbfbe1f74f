"""Pixels without masks: reading, pixel size, resampling, tissue and tiles."""

from ._image import Image, Resampled
from ._many import as_images, one_each, pixel_sizes, sizes_for
from ._open import open_image, open_label_image, stated_pixel_size
from ._pixel_size import TOLERANCE, check_mpp, scale_between, settle_sizes
from ._pixels import Pixels, Region, read_mirrored
from ._resample import apply_filter, filter_taps
from ._rgb import as_rgb
from ._stored import StoredFile
from ._tiles import GRID, TILE, square_around, tiles_of
from ._tissue import block_side, tissue_area, tissue_blocks, tissue_mask, tissue_mm2, tissue_tiles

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
    "as_rgb",
    "block_side",
    "check_mpp",
    "filter_taps",
    "one_each",
    "open_image",
    "open_label_image",
    "pixel_sizes",
    "read_mirrored",
    "scale_between",
    "settle_sizes",
    "sizes_for",
    "square_around",
    "stated_pixel_size",
    "tiles_of",
    "tissue_area",
    "tissue_blocks",
    "tissue_mask",
    "tissue_mm2",
    "tissue_tiles",
]
