"""The images of one call, and the pixel size of each."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..files.errors import FileError, reading
from ._image import Image
from ._open import stated_pixel_size
from ._pixel_size import check_mpp, settle_sizes

TOO_COARSE = 2.1  # µm per pixel, just beyond 5×; a nucleus is then about 4 px across


def pixel_sizes(images: Iterable[Any], mpp: Any, override_mpp: bool = False) -> list[float | None]:
    """The µm per pixel of each path or array: what it states, or else `mpp`, which is one size or one for each.

    If all state a size and `mpp` differs, that is an error, unless `override_mpp`. Only headers are read. A file that
    cannot be read gets `mpp` and decides nothing, so that it fails alone, when it is opened.
    """
    images = list(images)
    sizes = [check_mpp(size) for size in sizes_for(mpp, len(images))]
    stated: dict[int, float | None] = {}
    for i, image in enumerate(images):
        try:
            stated[i] = _stated(image)
        except (FileError, OSError, ImportError):
            continue
    names = [str(images[i]) if stated[i] else "" for i in stated]
    settled = settle_sizes(names, list(stated.values()), [sizes[i] for i in stated], override_mpp)
    for i, size in zip(stated, settled, strict=True):
        sizes[i] = size
    return sizes


def _stated(image: Any) -> float | None:
    if not isinstance(image, str | PathLike):
        return None
    with reading(path := Path(image).expanduser()):
        return stated_pixel_size(path)


def as_images(
    images: Any, mpp: Any = None, default_mpp: float | None = None, *, override_mpp: bool = False
) -> list[Image]:
    """Images in which nuclei are to be found, so each needs a size: by `pixel_sizes`, or else `default_mpp`."""
    if isinstance(images, str | PathLike | pd.DataFrame) or getattr(images, "ndim", 1) not in (1, 4):
        raise TypeError("images must be a list of arrays or paths; pass a single image as [image]")
    images, opened = list(images), []
    for i, (image, size) in enumerate(zip(images, pixel_sizes(images, mpp, override_mpp), strict=True)):
        own = Image(image, None if isinstance(image, str | PathLike) else str(i), size or default_mpp)
        if own.mpp > TOO_COARSE:
            raise ValueError(f"image {own.name} has {own.mpp:g} µm per pixel, too coarse to show nuclei; check mpp")
        opened.append(own)
    return opened


def sizes_for(mpp: Any, n_images: int) -> list[Any]:
    """From one pixel size, or one for each image, of which some may be missing."""
    if np.ndim(mpp) == 0:
        return [check_mpp(mpp)] * n_images
    return [None if pd.isna(size) else size for size in one_each(mpp, n_images, "mpp")]


def one_each(values: Any, n_images: int, name: str) -> list[Any]:
    if len(values := list(values)) != n_images:
        raise ValueError(f"{name} has {len(values)} entries, but there are {n_images} images; pass one for each")
    return values
