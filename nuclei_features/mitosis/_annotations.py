"""Reading annotated mitoses: MIDOG's JSON, or a table of points."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ..files.errors import reading
from ..files.pairing import image_files, stem
from ..table import first_few

MITOSIS, LOOKALIKE = 1, 2


def read_annotations(path: str | Path, images: str | Path | None = None) -> pd.DataFrame:
    """A row for each image, with the columns that `MitosisDetector.fit` takes.

    Parameters
    ----------
    path : path
        MIDOG's `.json`, or a `.csv` with a row for each point: `image`, `x`, `y` and perhaps `category`, which is
        1 for a mitosis and 2 for a look-alike. A row without `x` and `y` says that its image has no mitosis.
    images : path, optional
        A folder of images, which are matched by stem. Those without annotations get a row too.

    Returns
    -------
    DataFrame
        Indexed by `image`. `points` is None for an image that was not annotated; `negatives` holds the look-alikes,
        and `path` the file if `images` is given. The other columns, such as `slide`, are what the file says of
        each image as a whole.
    """
    path = Path(path).expanduser()
    with reading(path):
        if path.suffix.lower() not in (".json", ".csv", ".tsv"):
            raise ValueError("annotations must be MIDOG's .json, or a .csv with the columns image, x and y")
        table = _by_image(*(_read_midog(path) if path.suffix.lower() == ".json" else _read_table(path)))
    return table if images is None else _with_files(table, Path(images), path)


def _read_midog(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """It looks like COCO, but a `bbox` is two corners."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        raise ValueError("it is not MIDOG's JSON, which has the keys 'images' and 'annotations'")
    images = pd.DataFrame(content["images"]).set_index("id").rename(columns={"file_name": "image"})
    marks = pd.DataFrame(content["annotations"], columns=["image_id", "bbox", "category_id"])
    boxes, owners = np.array(marks["bbox"].tolist(), float).reshape(-1, 4), images.loc[marks["image_id"]]
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("a bbox ends before it starts; MIDOG's are [x1, y1, x2, y2], not COCO's [x, y, width, height]")
    sizes = owners.reindex(columns=["width", "height"]).astype(float).fillna(np.inf).to_numpy()
    # The box of a mitosis that the edge cuts may be centred outside the image.
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).clip(0, sizes - 1).T
    points = pd.DataFrame(
        {"image": owners["image"].to_numpy(), "x": x, "y": y, "category": pd.to_numeric(marks["category_id"])}
    )
    return images.drop(columns=["license", "width", "height"], errors="ignore"), points


def _read_table(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", dtype=str, keep_default_na=False)
    table = table.rename(columns=str.strip).fillna("").map(str.strip).replace("", None).dropna(how="all")
    table = table.rename(columns=lambda name: name.lower() if name.lower() in ("image", "x", "y", "category") else name)
    if missing := [name for name in ("image", "x", "y") if name not in table]:
        raise ValueError(f"it has no column {missing[0]!r}; its columns are {list(table)}")
    text = table.reindex(columns=["x", "y", "category"])
    points = text.apply(pd.to_numeric, errors="coerce").astype(float)
    if (wrong := np.argwhere(text.notna() & ~np.isfinite(points))).size:
        row, column = wrong[0]
        raise ValueError(
            f"point {text.index[row] + 1} has {text.columns[column]} = {text.iloc[row, column]!r}; "
            "write a plain number, with a decimal point and no thousands separator"
        )
    points = points.fillna({"category": MITOSIS})
    if (broken := table.index[table["image"].isna() | (points["x"].isna() != points["y"].isna())]).size:
        raise ValueError(f"point {broken[0] + 1} lacks its image, or one of x and y")
    images = table.drop(columns=points.columns, errors="ignore")
    is_constant = images.groupby("image").nunique().max() <= 1
    images = images.groupby("image", sort=False)[list(is_constant.index[is_constant])].first().reset_index()
    return images, points.assign(image=table["image"])


def _by_image(images: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    if unknown := set(points["category"]) - {MITOSIS, LOOKALIKE}:
        raise ValueError(f"it has the category {unknown.pop():g}, but 1 is a mitosis and 2 a look-alike")
    groups, table = dict(list(points.groupby("image"))), images.set_index("image")
    for name, category in (("points", MITOSIS), ("negatives", LOOKALIKE)):
        found = {image: own.loc[own["category"] == category, ["x", "y"]].dropna() for image, own in groups.items()}
        values = [found[image].to_numpy(float) if image in found else None for image in table.index]
        table[name] = pd.Series(values, table.index, dtype=object)
    return table


def _with_files(table: pd.DataFrame, folder: Path, annotations: Path) -> pd.DataFrame:
    files = image_files(folder)
    names = pd.Index([name if name in files else stem(Path(name)) for name in table.index], name="image")
    if names.has_duplicates:
        raise ValueError(f"{annotations} names the image {names[names.duplicated()][0]} in two ways; use one")
    absent = table.index[~names.isin(files)]
    if len(absent) == len(table):
        raise ValueError(f"no image in {folder} has the stem of one in {annotations}: {first_few(list(absent), 3)}")
    if len(absent):
        warnings.warn(
            f"{len(absent)} images of {annotations} are not in {folder} and are left out: {first_few(list(absent))}",
            stacklevel=3,
        )
    table = table.set_axis(names).reindex(pd.Index(files, name="image"))
    return table.astype(object).where(table.notna(), None).assign(path=list(files.values()))
