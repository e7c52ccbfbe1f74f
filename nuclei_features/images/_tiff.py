"""A TIFF as a colour image, or as a label image."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..files.pixels import ArrayPixels
from . import _tiff_header as header
from ._pixels import Picture, Pixels
from ._plain import check_untiled, upright
from ._rgb import NOT_BRIGHTFIELD, Alpha, as_rgb, white_of
from ._slide import open_slide
from ._tiff_pixels import TiffPixels


def open_tiff(path: Path) -> Picture:
    """A tiled TIFF stays on disk; any other is decoded at once."""
    with tifffile.TiffFile(path) as tiff:
        if header.is_scanner_format(tiff):  # whose colour space and pixel size are its vendor's own
            return open_slide(path)
        series, bits = tiff.series[0], header.significant_bits(tiff)
        stored = [TiffPixels(level, white_of(series.dtype, bits)) for level in series.levels]
        page, finest = series.keyframe, stored[0]
        order, alpha = header.colour_order(tiff, finest.channels), header.alpha_of(page)
        palette, orientation = _palette(page) if finest.channels == 1 else None, _orientation(page)
        picture = Picture(
            [_Colours(level, order, bits, alpha, palette) for level in stored],
            header.pixel_size(tiff),
            is_scanned=finest.is_stored if finest.has_gaps else None,
            is_decoded=False,
        )
    check_untiled(finest.chunk)
    if finest.channels == 4 and alpha is None:
        _check_padding(finest)
    if finest.tiled and orientation == 1:
        return picture
    return replace(picture, levels=[_decoded(picture.levels[0], orientation)], is_scanned=None, is_decoded=True)


def is_scanners_tiff(path: Path) -> bool:
    with tifffile.TiffFile(path) as tiff:
        return header.is_scanner_format(tiff)


def tiff_pixel_size(path: Path) -> float | None:
    with tifffile.TiffFile(path) as tiff:
        return open_slide(path).stated_mpp if header.is_scanner_format(tiff) else header.pixel_size(tiff)


def open_label_tiff(path: Path) -> Pixels:
    with tifffile.TiffFile(path) as tiff:
        labels, orientation = TiffPixels(tiff.series[0]), _orientation(tiff.series[0].keyframe)
    check_untiled(labels.chunk)
    return labels if orientation == 1 else _decoded(labels, orientation)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1)) or 1


def _decoded(pixels: Pixels, orientation: int) -> ArrayPixels:
    check_untiled(pixels.shape)
    return ArrayPixels(upright(pixels.read(0, 0, *pixels.shape[:2]), orientation))


def _palette(page: Any) -> np.ndarray | None:
    """The standard asks for 16 bits a colour, but some programs write 8."""
    if (colours := page.colormap) is None:
        return None
    return colours.T.astype(np.uint8) if colours.max() <= 255 else as_rgb(colours.T[None])[0]


def _check_padding(pixels: TiffPixels) -> None:
    """A fourth sample that is not declared to be alpha is either filler or a channel of its own."""
    top, left = pixels.shape[0] // 2, pixels.shape[1] // 2
    fourth = pixels.read(max(top - 64, 0), max(left - 64, 0), top + 1, left + 1)[..., 3]
    if fourth.min() != fourth.max():
        raise ValueError(f"it has a fourth channel that is not alpha; {NOT_BRIGHTFIELD}")


class _Colours:
    """One level as 8-bit RGB."""

    def __init__(
        self, stored: TiffPixels, order: list[int], bits: int | None, alpha: Alpha, palette: np.ndarray | None
    ) -> None:
        self._stored, self._order, self._bits, self._alpha, self._palette = stored, order, bits, alpha, palette
        self.shape: tuple[int, ...] = (*stored.shape[:2], 3)
        self.nbytes = stored.nbytes

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        values = self._stored.read(top, left, bottom, right)
        if self._palette is not None:
            return self._palette[values]
        if self._order != [0, 1, 2]:
            values = values[..., self._order]
        return as_rgb(values if self._alpha else values[..., :3], self._bits, self._alpha)
