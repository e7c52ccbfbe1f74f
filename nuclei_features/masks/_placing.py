"""Bringing a file's outlines into an image's frame, and refusing those that cannot be in it."""

import math
import warnings
from dataclasses import replace

import numpy as np

from ..files.frame import offset
from ..files.outlines import Outlines
from ..images import Image
from ._from_outlines import OUTSIDE, segment_outlines
from ._masks import Masks
from ._scale import scale_masks
from ._segmentation import Segmentation

ENOUGH = 20  # outlines, for their median to say something of the file
SMALLEST = 2.5  # µm across
PROBES = 15


def place_outlines(outlines: Outlines, image: Image, origin: str | None) -> Segmentation:
    corner = image.corner
    scale, shift = _scale(outlines.magnification, image), offset(corner, origin, outlines.origin)
    shape = [int(length / scale) for length in image.shape]
    found = segment_outlines(outlines, shape, np.divide(shift, scale))
    found = replace(found, masks=scale_masks(found.masks, scale))
    other = "slide" if any(shift) else "bounds"
    advice = f"; if they count from the corner of the {other}, pass origin='{other}' (--origin)" if any(corner) else ""
    _check_inside(len(found.masks), len(found.skipped.get(OUTSIDE, ())), image, advice)
    if not len(found.masks) and found.skipped:
        held = ", ".join(f"{len(names)} {what}" for what, names in found.skipped.items())
        raise ValueError(f"it holds no nucleus, only {held}; for points, use find_nuclei(images, points=...)")
    if len(found.masks) >= ENOUGH:
        _check_size(found.masks, image)
        _check_scanned(found.masks, image, advice)
    return found


def _scale(magnification: float | None, image: Image) -> float:
    """The image's pixels for each of the file's. Where no objective is stated, the pixel size suggests it."""
    if magnification is None:
        return 1
    if image.picture.magnification:
        return image.picture.magnification / magnification
    if image.known_mpp:
        return 2.0 ** round(math.log2(10 / image.known_mpp / magnification))
    warnings.warn(
        f"outlines at {magnification:g}× are taken to be in the pixels of image {image.name}, which states no "
        "pixel size; pass mpp to have them scaled",
        stacklevel=2,
    )
    return 1


def _check_inside(inside: int, outside: int, image: Image, advice: str) -> None:
    if outside and (not inside or (outside > inside and outside >= ENOUGH)):
        raise ValueError(
            f"{outside} of its {inside + outside} outlines miss the image of {image.shape[1]} × {image.shape[0]} px. "
            "They may be at another scale, in µm, or of another image; export them in pixels of the full-resolution "
            f"image{advice}"
        )


def _check_size(masks: Masks, image: Image) -> None:
    if image.known_mpp and (across := 2 * math.sqrt(np.median(masks.areas) / math.pi) * image.known_mpp) <= SMALLEST:
        raise ValueError(
            f"its median outline is {across:.1f} µm across at {image.known_mpp:g} µm per pixel, smaller than a "
            "nucleus. They may be in µm, or in pixels of a coarser level; export them in pixels of the "
            "full-resolution image, or correct mpp"
        )


def _check_scanned(masks: Masks, image: Image, advice: str) -> None:
    if image.is_plain_file or (is_scanned := image.picture.is_scanned) is None:
        return
    boxes = masks.boxes[np.linspace(0, len(masks) - 1, PROBES).astype(int)]
    centres = ((boxes[:, :2] + boxes[:, 2:] - 1) // 2).tolist()
    if sum(is_scanned(x, y) for y, x in centres) < PROBES / 2:
        raise ValueError(
            f"most of its outlines lie where image {image.name} was not scanned, so they are of another image or "
            f"in another frame{advice}"
        )
