"""Opening an image or a label image, whatever its format."""

from pathlib import Path

import numpy as np
from PIL import Image

from . import slide
from .pixels import ArrayPixels, Pixels, as_whole_rgb, check_rgb_shape
from .tiff import TiffPixels

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
PLAIN_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
IMAGE_SUFFIXES = (*TIFF_SUFFIXES, *PLAIN_SUFFIXES, *slide.SUFFIXES, ".npy")
LABEL_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".bmp", ".npy", ".npz")
MAX_UNTILED_PIXELS = 13_000**2


def open_image(path: Path) -> Pixels:
    """Open a colour image. Slides and tiled TIFFs stay on disk; others are decoded at once."""
    suffix = path.suffix.lower()
    if suffix in slide.SUFFIXES:
        return slide.SlidePixels(path)
    if suffix in TIFF_SUFFIXES:
        tiff = TiffPixels(path)
        if tiff.tiled:
            check_rgb_shape(tiff.shape)
            return tiff
        _check_untiled(tiff.shape)
        array = tiff.read(0, 0, *tiff.shape[:2])
        return ArrayPixels(as_whole_rgb(array if tiff.colormap is None else tiff.colormap.T[array]), tiff.mpp)
    if suffix == ".npy":
        array = _load_numpy(path)
        _check_untiled(array.shape)
        return ArrayPixels(as_whole_rgb(array).copy())
    if suffix in PLAIN_SUFFIXES:
        with Image.open(path) as image:
            _check_untiled(image.size)
            is_grey = Image.getmodebase(image.mode) == "L"
            return ArrayPixels(as_whole_rgb(image if is_grey else image.convert("RGB")))
    raise ValueError(f"'{suffix}' is not a known kind of image; those are {', '.join(IMAGE_SUFFIXES)}")


def stated_pixel_size(path: Path) -> float | None:
    """An image's µm per pixel, without decoding it."""
    if path.suffix.lower() in slide.SUFFIXES:
        return slide.SlidePixels(path).mpp
    return TiffPixels(path).mpp if path.suffix.lower() in TIFF_SUFFIXES else None


def open_label_image(path: Path) -> Pixels:
    """Open a label image with its stored values: a palette's indices, not its colours."""
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        tiff = TiffPixels(path)
        _check_untiled(tiff.chunk)
        return tiff
    if suffix in (".npy", ".npz"):
        return ArrayPixels(_load_numpy(path))
    with Image.open(path) as image:
        _check_untiled(image.size)
        return ArrayPixels(np.asarray(image))


def _check_untiled(shape: tuple[int, ...]) -> None:
    if np.prod(shape[:2]) > MAX_UNTILED_PIXELS:
        raise ValueError(
            f"it has {shape[0]} × {shape[1]} pixels, but the limit for an untiled image is "
            f"{MAX_UNTILED_PIXELS:,}; save it as a tiled TIFF"
        )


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
