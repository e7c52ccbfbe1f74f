"""Synthetic H&E-like images with typed nuclei."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from .._random import generator
from ..table import concat_tables, extract_nuclei

SPACING = 28
HAEMATOXYLIN, EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])


class Kind(NamedTuple):
    name: str
    half_length: float
    half_breadth: float
    haematoxylin: float
    grain: float
    eosin_around: float


KINDS = (
    Kind("epithelial", 10.5, 8.0, 0.8, 0.25, 0.45),
    Kind("inflammatory", 6.0, 5.5, 1.4, 0.08, 0.15),
    Kind("spindle", 11.0, 3.8, 1.0, 0.12, 0.30),
)


def make_nuclei(
    n_images: int = 8, *, size: int = 256, mpp: float | None = None, random_state: Any = None
) -> pd.DataFrame:
    """A table of synthetic nuclei, typed "epithelial", "inflammatory" or "spindle". For demos and tests only.

    Parameters
    ----------
    n_images : int, default=8
    size : int, default=256
        Each image's side in pixels; 256 gives about 70 nuclei.
    mpp : float, optional
    random_state : int, optional
    """
    check_scalar(n_images, "n_images", Integral, min_val=1)
    check_scalar(size, "size", Integral, min_val=2 * SPACING)
    random, tables = generator(random_state), []
    for i in range(n_images):
        image, labels, types = draw_image(size, random)
        tables.append(extract_nuclei(image, labels, types=types, name=f"synthetic_{i}", mpp=mpp, kind="instances"))
    return concat_tables(tables)


def draw_image(size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """An image, its instance ids and their types. Each type prevails in a band of the tissue."""
    rows, columns = np.mgrid[:size, :size]
    direction, phase = random.uniform(0, 2 * np.pi, 2)
    along = (rows * np.sin(direction) + columns * np.cos(direction)) / size
    bands = np.floor(len(KINDS) * along + phase).astype(int) % len(KINDS)
    eosin = np.array([kind.eosin_around for kind in KINDS])[bands] + random.normal(0, 0.04, (size, size))
    haematoxylin = 0.1 + random.normal(0, 0.03, (size, size))

    labels = np.zeros((size, size), np.int32)
    types: dict[int, str] = {}
    dy, dx = np.mgrid[:SPACING, :SPACING] - SPACING / 2
    for top, left in np.ndindex(size // SPACING, size // SPACING):
        if random.random() < 0.12:
            continue
        cell = np.s_[top * SPACING : (top + 1) * SPACING, left * SPACING : (left + 1) * SPACING]
        kind = KINDS[bands[cell][SPACING // 2, SPACING // 2] if random.random() < 0.8 else random.integers(len(KINDS))]
        angle, (y, x) = random.uniform(0, np.pi), random.uniform(-3, 3, 2)
        length, breadth, darkness = np.exp(random.normal(0, 0.15, 3)) * kind[1:4]
        u, v = (
            (dx - x) * np.cos(angle) + (dy - y) * np.sin(angle),
            (dy - y) * np.cos(angle) - (dx - x) * np.sin(angle),
        )
        inside = (u / length) ** 2 + (v / breadth) ** 2 <= 1
        types[len(types) + 1] = kind.name
        labels[cell][inside] = len(types)
        haematoxylin[cell][inside] = darkness + random.normal(0, kind.grain, inside.sum())
        eosin[cell][inside] = 0.15
    strengths = np.exp(random.normal(0, 0.1, 2))
    density = strengths[0] * haematoxylin[..., None] * HAEMATOXYLIN + strengths[1] * eosin[..., None] * EOSIN
    return (255 * np.exp(-density.clip(0))).astype(np.uint8), labels, types
