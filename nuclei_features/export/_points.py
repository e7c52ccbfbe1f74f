"""Nuclei as points that wait for a class in QuPath."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..masks import Masks
from ..table import as_nuclei
from ._geojson import write_features


def write_points(nuclei: pd.DataFrame, folder: Path, name: str) -> None:
    """Write `<image>.geojson` for each image that has rows, with an unclassified annotation of this name in each."""
    array = as_nuclei(nuclei)
    for source, rows in array.by_source():
        folder.mkdir(exist_ok=True)
        places = [_inner_pixel(source.masks, position) - source.image.corner for position in array.positions[rows]]
        features = (
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": (place + 0.5).tolist()},  # from a pixel's corner
                "properties": {"objectType": "annotation", "name": name},
            }
            for place in places
        )
        write_features(folder / f"{source.name}.geojson", features)


def _inner_pixel(masks: Masks, position: int) -> np.ndarray:
    """The x and y of the mask's pixel that is nearest to its centroid, which may itself lie in another nucleus."""
    pixels = np.argwhere(masks.dense(position))[:, ::-1] + masks.boxes[position, 1::-1]
    return pixels[np.square(pixels - masks.centroids[position]).sum(axis=1).argmin()]
