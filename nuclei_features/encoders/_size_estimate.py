"""A pixel size for images that state none, from the size of their nuclei."""

import math

import numpy as np

from ..table import NucleiArray

USUAL_DIAMETER = 6.0  # µm, of a disc with the median nucleus's area
FINEST, COARSEST = 0.1, 2.0
AT_40X = 0.25
SNAP = 0.35  # octaves; most images are at 40×, 20× or 10×, so an estimate this near to one of those is taken to be it


def estimate_pixel_size(nuclei: NucleiArray) -> float:
    """In µm. A crop without a mask may hold much besides its nucleus, so it is never taken to be finer than 40×."""
    areas, are_crops = [], True
    for source, rows in nuclei.by_source():
        areas.append(source.masks.areas[nuclei.positions[rows]])
        are_crops &= bool(areas[-1][0] == math.prod(source.shape))
    diameter = 2 * math.sqrt(np.median(np.concatenate(areas)) / math.pi)
    size = min(max(USUAL_DIAMETER / diameter, AT_40X if are_crops else FINEST), COARSEST)
    octaves = math.log2(size / AT_40X)
    return AT_40X * 2 ** round(octaves) if abs(octaves - round(octaves)) < SNAP else round(size, 2)
