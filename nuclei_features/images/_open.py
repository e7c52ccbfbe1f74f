"""Opening an image or a label image, whatever its format."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from ..files.formats import IMAGE_SUFFIXES, PLAIN_SUFFIXES, SLIDE_SUFFIXES, TIFF_SUFFIXES
from ..files.pixels import ArrayPixels
from ._pixels import Pixels, as_whole_rgb, check_rgb_shape
from ._slide import SlidePixels
from ._tiff import TiffPixels

MAX_UNTILED_PIXELS = 13_000**2
TOO_LARGE = f"it has over {MAX_UNTILED_PIXELS:,} pixels, the limit for an untiled image; save it as a tiled TIFF"


def open_image(path: Path) -> Pixels:
    """Open a colour image. Slides and tiled TIFFs stay on disk; others are decoded at once."""
    suffix = path.suffix.lower()
    if (stored := _open_undecoded(path)) is not None:
        if not isinstance(stored, TiffPixels) or stored.tiled:
            check_rgb_shape(stored.shape)
            return stored
        _check_untiled(stored.shape)
        array = stored.read(0, 0, *stored.shape[:2])
        return ArrayPixels(as_whole_rgb(array if stored.colormap is None else stored.colormap.T[array]), stored.mpp)
    if suffix == ".npy":
        array = _load_numpy(path)
        _check_untiled(array.shape)
        return ArrayPixels(as_whole_rgb(array).copy())
    if suffix in PLAIN_SUFFIXES:
        with _open_plain(path) as image:
            is_grey = Image.getmodebase(image.mode) == "L"
            return ArrayPixels(as_whole_rgb(image if is_grey else image.convert("RGB")))
    raise ValueError(f"'{suffix}' is not a known kind of image; those are {', '.join(IMAGE_SUFFIXES)}")


def stated_pixel_size(path: Path) -> float | None:
    """An image's µm per pixel, without decoding it."""
    stored = _open_undecoded(path)
    return None if stored is None else stored.mpp


def _open_undecoded(path: Path) -> Pixels | None:
    """A slide or a TIFF, of which only the header is read; None for other formats."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        tiff = TiffPixels(path)
        # A scanner's colour space and pixel size are the vendor's own, which OpenSlide knows.
        return SlidePixels(path) if tiff.is_scanner_format else tiff
    return SlidePixels(path) if suffix in SLIDE_SUFFIXES else None


def open_label_image(path: Path) -> Pixels:
    """Open a label image with its stored values: a palette's indices, not its colours."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        tiff = TiffPixels(path)
        _check_untiled(tiff.chunk)
        return tiff
    if suffix in (".npy", ".npz"):
        return ArrayPixels(_load_numpy(path))
    with _open_plain(path) as image:
        return ArrayPixels(np.asarray(image))


def _open_plain(path: Path) -> Image.Image:
    """Our own limit is a little below the one at which Pillow refuses, and replaces its warning."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path)
    except Image.DecompressionBombError:
        raise ValueError(TOO_LARGE) from None
    _check_untiled(image.size)
    return image


def _check_untiled(shape: tuple[int, ...]) -> None:
    if np.prod(shape[:2]) > MAX_UNTILED_PIXELS:
        raise ValueError(TOO_LARGE)


def _load_numpy(path: Path) -> np.ndarray:
    if path.name.endswith("_seg.npy"):
        raise ValueError("Cellpose's _seg.npy is a pickle, which could run code; pass its _masks image (PNG or TIFF)")
    if path.suffix.lower() == ".npy":
        return np.lib.format.open_memmap(path, mode="r")
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        names = [name for name in archive.files if name in ("inst_map", "labels", "masks")] or archive.files
        if len(names) != 1:
            raise ValueError(f"it holds the arrays {archive.files}; name the label image 'labels'")
        return archive[names[0]]
