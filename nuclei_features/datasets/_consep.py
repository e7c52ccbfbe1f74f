"""CoNSeP (Graham et al., Medical Image Analysis 58, 2019)."""

from pathlib import Path

import pandas as pd

from ..table import read_nuclei

CLASSES = {1: "other", 2: "inflammatory", 3: "epithelial", 4: "epithelial", 5: "spindle", 6: "spindle", 7: "spindle"}


def load_consep(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read CoNSeP from the folder that holds its `Train` and `Test`.

    Returns
    -------
    train, test : DataFrame
        The authors' split, at 0.25 µm per pixel. `type` is "other", "inflammatory", "epithelial" or "spindle".
    """
    train, test = (
        read_nuclei(Path(path, split, "Images"), Path(path, split, "Labels"), mpp=0.25) for split in ("Train", "Test")
    )
    return train.assign(type=train["type"].map(CLASSES)), test.assign(type=test["type"].map(CLASSES))
