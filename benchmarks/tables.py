"""The labelled data sets as nuclei tables. Where a set has points, a nucleus is a disc of radius 6 px."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import nuclei_features as nf
from nuclei_features.images import Image
from nuclei_features.masks import Masks, Segmentation
from nuclei_features.table import ImageSource, concat_tables, make_table
from pretraining import sets

SETS = ("consep", "brca", "crchisto")
RADIUS = 6
CONSEP_CLASSES = {"healthy": "epithelial", "malignant": "epithelial"}
CONSEP_CLASSES |= dict.fromkeys(("fibroblast", "muscle", "endothelial"), "spindle")


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame


def add_folders(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(f"--{name}", type=Path, metavar="FOLDER", help="leave it out to skip that set")


def load(name: str, folder: Path, validation: bool = False) -> Split:
    """With `validation`, both parts are of training images, and the second of some that the weights never saw."""
    if name == "consep":
        train, held = sets.consep(folder, "train"), sets.consep(folder, "validation")
        fields = (train, held) if validation else (train + held, sets.consep(folder, "test"))
    elif name == "brca":
        fields = sets.brca(folder, "train"), sets.brca(folder, "validation" if validation else "test")
    else:
        train = sets.crchisto(folder, "train")
        fields = (train[::2], train[1::2]) if validation else (train, sets.crchisto(folder, "test"))
    return Split(*map(table_of, fields))


def table_of(fields: list[sets.Field], radius: int = RADIUS) -> pd.DataFrame:
    table = concat_tables([_table(field, radius) for field in fields if len(field.points)])
    return table.assign(type=table["type"].replace(CONSEP_CLASSES))


def _table(field: sets.Field, radius: int) -> pd.DataFrame:
    if field.instances is not None:
        types = dict(enumerate(field.types, 1))
        return nf.extract_nuclei(field.pixels, field.instances, types=types, name=field.name, mpp=field.mpp)
    masks = _discs(np.floor(field.points + 0.5).astype(int), field.pixels.shape, radius)
    source = ImageSource(Image(field.pixels, field.name, field.mpp), masks)
    return make_table(source, Segmentation(masks, {"type": field.types.astype(object)}))


def _discs(centres: np.ndarray, shape: tuple[int, ...], radius: int) -> Masks:
    """Whole ones, which may overlap."""
    down = np.arange(1 - radius, radius)
    half = np.ceil(np.sqrt(radius**2 - down**2)).astype(int) - 1
    x, y = centres.T[..., None]
    runs = np.stack([y + down, (x - half).clip(0), (x + half + 1).clip(max=shape[1])], axis=2).reshape(-1, 3)
    is_inside = (runs[:, 0] >= 0) & (runs[:, 0] < shape[0])
    owners = np.arange(1, len(centres) + 1).repeat(len(down))
    return Masks.from_runs(owners[is_inside], runs[is_inside].astype(np.int32))
