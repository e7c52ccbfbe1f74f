"""Telling tissue from glass, a block of pixels at a time.

Glass may be of any grey, but it is flat. Tissue has a stain's colour, however pale, or else texture.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._jit import kernel
from ._image import Image, Resampled
from ._pixels import Region
from ._tiles import GRID, tiles_of

CELLS = 8  # along a block; texture is measured between their means, in which a camera's noise is small
# In 8-bit levels:
BLACK = 10  # green below this is ink, or the filling of an image
STAINED = 6  # how far green lies below red and blue, since haematoxylin and eosin both absorb it most
DARK, COLOURED = 220, 30  # green, and the spread of the channels, of another stain, such as DAB
TEXTURED, TEXTURED_IF_DARK = 10, 3  # the deviation of green; on bright glass, less is a speck of dust

OVERVIEW_MPP, COARSEST_OVERVIEW_MPP = 2.0, 8.0


def tissue_mask(pixels: np.ndarray, block: int = GRID) -> np.ndarray:
    """Whether each block of an 8-bit RGB image is tissue. Those at the bottom and right may be partial."""
    return _is_tissue(np.require(pixels, requirements=["C", "W"]), block)


def tissue_area(pixels: np.ndarray, block: int = GRID) -> float:
    """The number of pixels in blocks of tissue."""
    heights, widths = (np.diff(np.arange(0, length, block), append=length) for length in pixels.shape[:2])
    return float(heights @ tissue_mask(pixels, block) @ widths)


def tissue_tiles(scaled: Resampled, tiles: Iterable[Region]) -> Iterator[Region]:
    """Leave out the tiles that a coarse level shows to be glass. Without such a level, all are kept."""
    image = scaled.image
    coarse = image.scaled(image.mpp / COARSEST_OVERVIEW_MPP, pyramid=True)
    if coarse.downsample < 2 * scaled.downsample:
        yield from tiles
        return
    blocks_per_pixel = 1 / (scaled.scale * coarse.downsample * CELLS)
    for tile in tiles:
        # Whole blocks, and one more all round, so that tissue at a tile's edge is seen whatever the tile's size.
        top, left = (CELLS * (math.floor(edge * blocks_per_pixel) - 1) for edge in tile[:2])
        bottom, right = (CELLS * (math.ceil(edge * blocks_per_pixel) + 1) for edge in tile[2:])
        if tissue_mask(image.read_level(coarse.level, top, left, bottom, right), CELLS).any():
            yield tile


def _overview(image: Image) -> Resampled:
    return image.at(max(OVERVIEW_MPP, image.mpp), pyramid=True)


def block_side(image: Image) -> float:
    """Of the blocks of `tissue_blocks`, in the image's own pixels."""
    return CELLS / _overview(image).scale


def tissue_blocks(image: Image) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An image's tissue in blocks of about 16 µm, some at a time: their centres as its own x and y, and their mm²."""
    scaled = _overview(image)
    size = max(GRID, GRID * round(2048 * scaled.scale * scaled.downsample / GRID))
    for top, left, bottom, right in tissue_tiles(scaled, tiles_of(scaled.shape, size)):
        firsts = CELLS * np.argwhere(tissue_mask(scaled.read(top, left, bottom, right), CELLS)) + (top, left)
        sides = np.minimum(firsts + CELLS, (bottom, right)) - firsts
        yield scaled.to_own((firsts + (sides - 1) / 2)[:, ::-1]), sides.prod(axis=1) * scaled.pixel_mm2


def tissue_mm2(image: Image) -> float:
    """The area of an image's tissue."""
    return float(sum(areas.sum() for _, areas in tissue_blocks(image)))


@kernel
def _is_tissue(pixels: np.ndarray, block: int) -> np.ndarray:
    found = np.empty((math.ceil(pixels.shape[0] / block), math.ceil(pixels.shape[1] / block)), np.bool_)
    for i, j in np.ndindex(found.shape):
        bottom, right = min((i + 1) * block, pixels.shape[0]), min((j + 1) * block, pixels.shape[1])
        red, green, blue, texture = _block_colour(pixels, i * block, j * block, bottom, right, max(block // CELLS, 1))
        is_stained = (red + blue) / 2 - green > STAINED
        is_coloured = green < DARK and max(red, green, blue) - min(red, green, blue) > COLOURED
        is_textured = texture > (TEXTURED_IF_DARK if green < DARK else TEXTURED)
        found[i, j] = green > BLACK and (is_stained or is_coloured or is_textured)
    return found


@kernel
def _block_colour(
    pixels: np.ndarray, top: int, left: int, bottom: int, right: int, cell: int
) -> tuple[float, float, float, float]:
    """A block's mean red, green and blue, and the deviation of green between its cells."""
    red = green = blue = 0
    squares = 0.0
    for y in range(top, bottom, cell):
        for x in range(left, right, cell):
            height, width, own = min(cell, bottom - y), min(cell, right - x), 0
            for row in range(np.uint64(y), np.uint64(y + height)):
                for column in range(np.uint64(x), np.uint64(x + width)):
                    red += pixels[row, column, 0]
                    own += pixels[row, column, 1]
                    blue += pixels[row, column, 2]
            green += own
            squares += own * own / (height * width)
    n = (bottom - top) * (right - left)
    return red / n, green / n, blue / n, math.sqrt(max(squares / n - (green / n) ** 2, 0.0))
