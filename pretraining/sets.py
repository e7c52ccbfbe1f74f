"""The public data sets, as arrays. The benchmarks read them through this module too."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import loadmat
from skimage.measure import label, regionprops_table

CONSEP_VALIDATION = ("train_4", "train_9", "train_14", "train_19", "train_24")
CONSEP_TYPES = ("other", "inflammatory", "healthy", "malignant", "fibroblast", "muscle", "endothelial")
CRCHISTO_TYPES = ("epithelial", "fibroblast", "inflammatory", "others")


@dataclass(frozen=True)
class Field:
    """An image with its nuclei. `instances`, if there are outlines, has the value ``i + 1`` on nucleus ``i``."""

    name: str
    pixels: np.ndarray
    mpp: float
    points: np.ndarray
    types: np.ndarray | None = None
    instances: np.ndarray | None = None


def _rgb(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def _outlined(path: Path, labels: np.ndarray, types: np.ndarray | None = None) -> Field:
    """An image at 40×. `types` has an entry for each id in `labels`, in order."""
    ids = np.unique(labels[labels > 0])
    instances = np.where(labels > 0, np.searchsorted(ids, labels) + 1, 0).astype(np.int32)
    centroids = regionprops_table(instances, properties=["centroid"])
    points = np.column_stack([centroids["centroid-1"], centroids["centroid-0"]])
    return Field(path.stem, _rgb(path), 0.25, points, types, instances)


def consep(folder: Path, split: str) -> list[Field]:
    """`split` is "train", "validation" or "test"; the first two make up the authors' training images."""
    fields = []
    for path in sorted((folder / ("Test" if split == "test" else "Train") / "Images").glob("*.png")):
        if (path.stem in CONSEP_VALIDATION) == (split == "validation"):
            truth = loadmat(path.parents[1] / "Labels" / f"{path.stem}.mat")
            types = np.array(CONSEP_TYPES)[truth["inst_type"].ravel().astype(int) - 1]
            fields.append(_outlined(path, truth["inst_map"], types))
    return fields


def brca(folder: Path, split: str) -> list[Field]:
    """BRCA-M2C, with the authors' "train", "validation" and "test"."""
    table = pd.read_csv(folder / "points.csv")
    return [
        Field(
            name,
            _rgb(folder / "images" / f"{name}.webp"),
            0.5,
            own[["x", "y"]].to_numpy(float),
            own["type"].to_numpy(str),
        )
        for name, own in table[table["split"] == split].groupby("image")
    ]


def crchisto(folder: Path, split: str) -> list[Field]:
    """From `cls_and_det`. The "test" images are those whose number 3 divides, and the rest are "train"."""
    fields = []
    for path in sorted(folder.glob("*/img*"), key=lambda path: int(path.name[3:])):
        if (int(path.name[3:]) % 3 == 0) == (split == "test"):
            found = [loadmat(path / f"{path.name}_{kind}.mat")["detection"].reshape(-1, 2) for kind in CRCHISTO_TYPES]
            types = np.repeat(CRCHISTO_TYPES, [len(points) for points in found])
            points = (np.vstack(found).astype(float) - 1).clip(0, 499)
            fields.append(Field(path.name, _rgb(path / f"{path.name}.bmp"), 0.5, points, types))
    return fields


def tnbc(folder: Path) -> list[Field]:
    masks = {path.name: path for path in folder.glob("GT_*/*.png")}
    return [
        _outlined(path, label(_rgb(masks[path.name])[..., 0] > 0, connectivity=1))
        for path in sorted(folder.glob("Slide_*/*.png"))
    ]


def monuseg(folder: Path) -> list[Field]:
    return [
        _outlined(path, np.array(Image.open(folder / "masks" / f"{path.stem}.png")))
        for path in sorted((folder / "images").glob("*.webp"))
    ]


def midog_crops(folder: Path) -> list[Field]:
    """The crops of AMi-Br_Benchmark that were cut from MIDOG++, without their classes."""
    return [_crop(path) for path in sorted([*folder.glob("AMi-Br/*/MIDOG21_*.png"), *folder.glob("AtNorM-MD/*/*.png")])]


def add_learnt_folders(parser: argparse.ArgumentParser) -> None:
    """The options that `learnt_from` reads."""
    for name in ("consep", "brca", "tnbc", "crops"):
        parser.add_argument(f"--{name}", type=Path, required=True, help="that data set's folder")


def learnt_from(folders: argparse.Namespace) -> dict[str, list[Field]]:
    """All that the weights in the package may learn from."""
    return {
        "consep": consep(folders.consep, "train"),
        "brca": brca(folders.brca, "train"),
        "tnbc": tnbc(folders.tnbc),
        "crops": midog_crops(folders.crops),
    }


def tcga_crops(folder: Path) -> list[Field]:
    """AtNorM-Br, which is for reporting only."""
    return [_crop(path) for path in sorted(folder.glob("AtNorM-Br/*/*.png"))]


def breast_crops(folder: Path, dataset: str) -> tuple[list[Field], np.ndarray]:
    """The crops of "TUPAC16" or "MIDOG21" of which the slide is known, typed "Normal" or "Atypical"; and the slides."""
    table = pd.read_csv(folder / "amibr_train_split.csv")
    table = table[table["dataset"] == dataset]
    fields = [
        _crop(folder / "AMi-Br" / kind / name, np.array([kind]))
        for kind, name in zip(table["final_label"], table["dataset_uid"], strict=True)
    ]
    return fields, table["slide"].to_numpy(str)


def _crop(path: Path, types: np.ndarray | None = None) -> Field:
    pixels = _rgb(path)
    return Field(path.stem, pixels, 0.25, (np.array([pixels.shape[1::-1]]) - 1) / 2, types)
