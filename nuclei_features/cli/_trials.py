"""The table of a search's trials, which lies beside the encoder that it chose."""

from pathlib import Path

import pandas as pd

from ..files.atomic import atomic_write
from ..files.fingerprint import fingerprint

HEADER = b"trial,encoder,score,state,seconds,params,error"


def trials_path(encoder: Path) -> Path:
    return encoder.with_name(f"{encoder.name}.trials.csv")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def check_trials_free(encoder: Path) -> None:
    if (path := trials_path(encoder)).exists() and not _is_ours(path):
        raise ValueError(f"{path} is a file that 'search' did not write; move it, or choose another --out")


def write_trials(results: pd.DataFrame, encoder: Path) -> None:
    """The column `saved` ties them to this very file."""
    with atomic_write(trials_path(encoder)) as temporary:
        results.assign(saved=fingerprint(encoder)).to_csv(temporary)


def forget_trials(encoder: Path) -> None:
    if _is_ours(path := trials_path(encoder)):
        path.unlink()


def read_trials(encoder: Path) -> pd.DataFrame | None:
    """None if there are none, or if the encoder's file has been replaced since."""
    if not _is_ours(path := trials_path(encoder)):
        return None
    trials = pd.read_csv(path, index_col="trial", dtype={"saved": str})
    return None if "saved" in trials and (trials["saved"] != fingerprint(encoder)).any() else trials
