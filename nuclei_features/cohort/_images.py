"""What a table's images are like."""

import math

import pandas as pd

from ..images import Image, tissue_mm2
from ..table import as_nuclei

COLUMNS = {"width": int, "height": int, "mpp": float, "tissue_mm2": float, "nuclei": int}


def describe_images(nuclei: pd.DataFrame) -> pd.DataFrame:
    """A row for each image of a nuclei table, in the order in which they first appear.

    Returns
    -------
    DataFrame
        Indexed by `image`, with its `width` and `height` in pixels, its µm per pixel (`mpp`), the area of all its
        tissue without the glass (`tissue_mm2`), and its number of rows (`nuclei`). Where the pixel size is not known,
        it and the area are missing.
    """
    sources = list(as_nuclei(nuclei).by_source())
    rows = [(*source.shape[::-1], source.mpp, tissue_or_nan(source.image), len(own)) for source, own in sources]
    index = pd.Index([source.name for source, _ in sources], name="image")
    return pd.DataFrame(rows, index, list(COLUMNS)).astype(COLUMNS)


def tissue_or_nan(image: Image) -> float:
    """In mm², which needs the pixel size."""
    return math.nan if image.known_mpp is None else tissue_mm2(image)
