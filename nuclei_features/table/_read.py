"""From files to the table."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

import pandas as pd
from sklearn.utils import check_scalar

from ..files.pairing import Pair, pair_files
from ._frame import concat_tables, make_table
from ._source import FileSource


def read_nuclei(
    images: str | Path,
    segmentations: str | Path,
    *,
    mpp: float | None = None,
    max_per_image: int | None = None,
    kind: str | None = None,
) -> pd.DataFrame:
    """Make the nuclei table from two files, or from two folders whose files pair by stem.

    The table refers to the files, which must stay in place while it is in use.

    Parameters
    ----------
    images, segmentations : path
        Files or folders; both may be the same folder. A warning names the files without a partner.
    mpp : float, optional
        µm per pixel; by default what each image's metadata says.
    max_per_image : int, optional
        Keep a random choice of at most this many rows of each image, the same on every call.
    kind : {"binary", "instances", "classes"}, optional
        How to read label images; see `extract_nuclei`.

    Returns
    -------
    DataFrame
        Indexed by `image` and `id`, with the columns `nucleus`, `x`, `y` and, if known, `type`.
    """
    if max_per_image is not None:
        check_scalar(max_per_image, "max_per_image", Integral, min_val=1)
    return concat_tables([read_pair(pair, mpp, kind, max_per_image) for pair in pair_files(images, segmentations)])


def read_pair(pair: Pair, mpp: float | None, kind: str | None, max_rows: int | None = None) -> pd.DataFrame:
    """The table of one image, with a warning of what its segmentation holds besides nuclei."""
    table, notes = read_with_notes(pair, mpp, kind, max_rows)
    for note in notes:
        warnings.warn(note, stacklevel=4)
    return table


def read_with_notes(
    pair: Pair, mpp: float | None, kind: str | None, max_rows: int | None = None
) -> tuple[pd.DataFrame, list[str]]:
    source = FileSource(*pair, mpp, kind)
    found = source.segment()
    notes = [
        f"{pair.segmentation}: skipped {len(names)} {why}: {first_few(names)}" for why, names in found.skipped.items()
    ]
    return make_table(source, found, max_rows), notes


def first_few(names: Sequence[str], n: int = 10) -> str:
    return ", ".join(names[:n]) + ", …" * (len(names) > n)
