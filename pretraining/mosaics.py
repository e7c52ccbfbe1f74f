"""Small unlabelled crops, joined into fields from which patches of any size can be drawn."""

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.feature import peak_local_max

from .sets import Field

SIDE = 128
ACROSS = 6


def mosaics(crops: list[Field], random: np.random.Generator) -> list[Field]:
    """Each has 36 crops in random order. Its points are their centres, and a few other dark spots of each."""
    whole = [crops[i] for i in random.permutation(len(crops)) if crops[i].pixels.shape[:2] == (SIDE, SIDE)]
    corners = SIDE * np.array([(column, row) for row in range(ACROSS) for column in range(ACROSS)])
    fields = []
    for start in range(0, len(whole) - len(corners) + 1, len(corners)):
        group = whole[start : start + len(corners)]
        rows = np.reshape([crop.pixels for crop in group], (ACROSS, ACROSS, SIDE, SIDE, 3))
        pixels = np.vstack([np.hstack(row) for row in rows])
        points = np.vstack([_dark_spots(crop) + corner for crop, corner in zip(group, corners, strict=True)])
        fields.append(Field(f"mosaic-{len(fields)}", pixels, group[0].mpp, points))
    return fields


def _dark_spots(crop: Field) -> np.ndarray:
    red = crop.pixels[::2, ::2, 0].astype(np.float32)
    darkness = gaussian_filter(red, 9) - gaussian_filter(red, 3)
    spots = 2 * peak_local_max(darkness, min_distance=7, threshold_abs=5, exclude_border=5, num_peaks=4)[:, ::-1]
    return np.vstack([crop.points, spots[np.linalg.norm(spots - crop.points, axis=1) > 24]])
