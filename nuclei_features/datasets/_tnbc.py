"""Typed TNBC (Naylor et al., zenodo.org/record/3552674)."""

from pathlib import Path

import pandas as pd

from ..files.pairing import pair_files
from ..table import concat_tables, read_pair

BREAST_SLIDES = range(1, 12)
TEST_SLIDES = (1, 9)
DROPPED_TYPES = (8, 11)


def load_tnbc(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read TNBC from the folder that holds its `Slide_XX` and `GT_XX` folders.

    Returns
    -------
    train, test : DataFrame
        Slides 1 and 9 are the test set, and the brain slides are left out. `type` is the mask's value, without
        the myoepithelial and necrotic nuclei; `slide` is the slide's number. The values 4 to 7 stay four
        classes, which the authors' later program merges into one: for that, use ``type.replace([5, 6, 7], 4)``.
    """
    tables = [
        read_pair(pair, 0.25, "classes").assign(slide=slide)
        for slide in BREAST_SLIDES
        if (images := Path(path, f"Slide_{slide:02}")).exists()
        for pair in pair_files(images, Path(path, f"GT_{slide:02}"))
    ]
    if not tables:
        raise FileNotFoundError(f"{path} holds none of TNBC's folders Slide_01 to Slide_11")
    nuclei = concat_tables(tables)
    nuclei = nuclei[~nuclei["type"].isin(DROPPED_TYPES)]
    is_test = nuclei["slide"].isin(TEST_SLIDES)
    return nuclei[~is_test].copy(), nuclei[is_test].copy()
