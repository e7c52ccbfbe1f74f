"""Synthetic H&E-like images with mitoses."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from .._random import generator
from ._synthetic import EOSIN, HAEMATOXYLIN, draw_image

MPP = 0.45
CELL = 64  # each square of this side has at most one mitosis
RADIUS = 14


def make_mitoses(n_images: int = 8, *, size: int = 256, n_slides: int = 4, random_state: Any = None) -> pd.DataFrame:
    """Synthetic images, at 0.45 µm per pixel, in which a mitosis is a dark clump in a pale cell. For demos and tests.

    Returns
    -------
    DataFrame
        A row for each image, with its `pixels`, `points`, `mpp` and `slide`. Slides differ in their stain.
    """
    check_scalar(n_images, "n_images", Integral, min_val=1)
    check_scalar(n_slides, "n_slides", Integral, min_val=1)
    check_scalar(size, "size", Integral, min_val=CELL)
    random, rows = generator(random_state), []
    tints = np.exp(random.normal(0, 0.12, (n_slides, 3)))
    for i in range(n_images):
        density = -np.log(draw_image(size, random)[0].clip(1) / 255)
        corners = CELL * random.permutation(list(np.ndindex(size // CELL, size // CELL)))
        points = corners[: -(-len(corners) // 4)]
        points = points + random.integers(RADIUS, CELL - RADIUS, points.shape)
        for x, y in points:
            _draw_mitosis(density[y - RADIUS : y + RADIUS + 1, x - RADIUS : x + RADIUS + 1], random)
        pixels = (255 * np.exp(-density * tints[i % n_slides])).astype(np.uint8)
        rows.append((pixels, points.astype(float), MPP, f"slide_{i % n_slides}"))
    index = pd.Index([f"synthetic_{i}" for i in range(n_images)], name="image")
    return pd.DataFrame(rows, index, ["pixels", "points", "mpp", "slide"])


def _draw_mitosis(density: np.ndarray, random: np.random.Generator) -> None:
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    density[np.hypot(x, y) <= RADIUS] = 0.15 * EOSIN
    chromosomes = random.uniform(-6, 6, (12, 2))
    for u, v in chromosomes - chromosomes.mean(axis=0):
        density[np.hypot(x - u, y - v) <= 2] = 2.8 * HAEMATOXYLIN
