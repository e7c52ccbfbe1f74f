"""From files to the table."""

import warnings
from numbers import Integral
from pathlib import Path

import pandas as pd
from sklearn.utils import check_scalar

from ..files.frame import check_origin
from ..files.names import first_few
from ..files.pairing import Pair, pair_files
from ..images import pixel_sizes
from ._frame import concat_tables, make_table
from ._source import FileSource


def read_nuclei(
    images: str | Path,
    segmentations: str | Path,
    *,
    mpp: float | None = None,
    override_mpp: bool = False,
    max_per_image: int | None = None,
    kind: str | None = None,
    origin: str | None = None,
) -> pd.DataFrame:
    """Make the nuclei table from two files, or from two folders whose files pair by stem.

    The table refers to the files, which must stay in place while it is in use.

    Parameters
    ----------
    images, segmentations : path
        Files or folders; both may be the same folder. A warning names the files without a partner.
    mpp : float, optional
        µm per pixel of the images that state none. If all state one and it differs, that is an error.
    override_mpp : bool, default=False
        Use `mpp` also for the images that state a size.
    max_per_image : int, optional
        Keep a random choice of at most this many rows of each image, the same on every call.
    kind : {"binary", "instances", "classes"}, optional
        How to read label images; see `extract_nuclei`.
    origin : {"bounds", "slide"}, optional
        Where outlines count from, on a slide that states the bounds of its scanned part (MRXS, SCN). By default
        GeoJSON counts from the bounds, as QuPath does, and every other format from the slide's corner.

    Returns
    -------
    DataFrame
        Indexed by `image` and `id`, with the columns `nucleus`, `x`, `y` and, if known, `type`.
    """
    if max_per_image is not None:
        check_scalar(max_per_image, "max_per_image", Integral, min_val=1)
    check_origin(origin)
    pairs = pair_files(images, segmentations)
    sizes: list[float | None] = [None] * len(pairs)  # which leaves each image its own, without a look at it
    if mpp is not None or override_mpp:
        sizes = pixel_sizes([pair.image for pair in pairs], mpp, override_mpp)
    return concat_tables(
        [read_pair(pair, size, kind, max_per_image, origin) for pair, size in zip(pairs, sizes, strict=True)]
    )


def read_pair(
    pair: Pair, mpp: float | None, kind: str | None, max_rows: int | None = None, origin: str | None = None
) -> pd.DataFrame:
    """The table of one image, with a warning of what its segmentation holds besides nuclei.

    `mpp` is its settled size, as `pixel_sizes` gives it, and wins over a stated one.
    """
    table, notes = read_with_notes(pair, mpp, kind, max_rows, origin)
    for note in notes:
        warnings.warn(note, stacklevel=4)
    return table


def read_with_notes(
    pair: Pair, mpp: float | None, kind: str | None, max_rows: int | None = None, origin: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    source = FileSource(*pair, mpp, kind, origin)
    found = source.segment()
    notes = [
        f"{pair.segmentation}: skipped {len(names)} {why}: {first_few(names)}" for why, names in found.skipped.items()
    ]
    return make_table(source, found, max_rows), notes
