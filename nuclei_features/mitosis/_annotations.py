"""Reading annotated mitoses: MIDOG's JSON, or points."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..files.errors import reading
from ..files.formats import POINT_SUFFIXES
from ..files.json_stream import json_head
from ..files.names import first_few, image_named, partners, stem
from ..files.pairing import image_files
from ..files.points import Points, by_image, read_all_points
from ..files.properties import field_name, find_field
from ..images import Image

MITOSIS, LOOKALIKE = 1, 2
LOOKALIKE_NAME = re.compile(r"\bno[nt]?[-_ ]?mito|look-?alike|hard[-_ ]negative|impost[eo]r", re.I)
KNOWN_COLUMNS = ("slide", "scanner", "tumor_type", "patient", "split", "mpp")


def read_annotations(
    path: str | Path | pd.DataFrame, images: str | Path | None = None, *, origin: str | None = None
) -> pd.DataFrame:
    """A row for each image, with the columns that `MitosisDetector.fit` takes.

    Parameters
    ----------
    path : path or DataFrame
        MIDOG's `.json`; or points in any form that `find_nuclei` takes, such as a `.csv` with `image`, `x`, `y` and
        perhaps `category`, which is 1 for a mitosis and 2 for a look-alike. Without it, a class such as
        "non-mitotic figure" marks a look-alike. A row without `x` and `y` says that its image has no mitosis.
    images : path, optional
        A folder of images, which are matched by stem. Those without annotations get a row too.
        QuPath's points need it if they are in µm, or on a slide that states bounds.
    origin : {"bounds", "slide"}, optional
        Where the points count from; see `read_nuclei`.

    Returns
    -------
    DataFrame
        Indexed by `image`. `points` is None for an image that was not annotated; `negatives` holds the look-alikes,
        and `path` the file if `images` is given. The other columns, such as `slide`, are what the file says of
        each image as a whole.
    """
    files = {} if images is None else image_files(images)
    if isinstance(path, str | Path) and _is_midog(file := Path(path).expanduser()):
        with reading(file):
            table = _by_image(*_read_midog(file))
    else:
        parts = [_read_points(file, points, files, origin) for file, points in read_all_points(path)]
        table = pd.concat(parts)
    where = "the DataFrame" if isinstance(path, pd.DataFrame) else str(path)
    return table if images is None else _with_files(table, files, Path(images), where)


def _is_midog(path: Path) -> bool:
    with reading(path):
        if not path.is_dir() and path.suffix.lower() not in POINT_SUFFIXES:
            raise ValueError("annotations must be MIDOG's .json, QuPath's points, or a .csv with image, x and y")
        return path.suffix.lower() == ".json" and not re.search('"(geometry|features)"', json_head(path))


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


def _read_points(path: Path | None, points: Points, files: dict[str, Path], origin: str | None) -> pd.DataFrame:
    named = next(iter(partners(files, [path])), None) if path and "image" not in points.table else None
    own = {named or text: rows for text, rows in by_image(path, points).items()}
    with reading(points.name):
        if not own:
            raise ValueError("it has no rows")
        table = pd.concat(
            _in_pixels(replace(points, table=rows), files.get(image_named(text, files) or ""), origin).assign(
                image=text
            )
            for text, rows in own.items()
        )
        marks = table[["image", "x", "y"]].assign(category=_categories(table, points.from_qupath).to_numpy())
        others = table.drop(columns=["x", "y", "object_id", find_field(table, ["category"])], errors="ignore")
        others = others.rename(columns=lambda name: field_name(name) if field_name(name) in KNOWN_COLUMNS else name)
        is_constant = others.groupby("image").nunique().max() <= 1
        others = others.groupby("image")[list(is_constant.index[is_constant])].first()
        return _by_image(others.reindex(pd.Index(own, name="image")).reset_index(), marks)


def _in_pixels(points: Points, file: Path | None, origin: str | None) -> pd.DataFrame:
    if not (points.in_microns or points.from_qupath or origin):
        return points.table
    if file is not None:
        return Image(file).locate(points, origin)
    if points.in_microns:
        raise ValueError("its points are in µm; pass the folder of all their images, which state the pixel size")
    edge = 0.5 if points.from_qupath else 0
    return points.table.assign(x=points.table["x"] - edge, y=points.table["y"] - edge)


def _categories(table: pd.DataFrame, from_qupath: bool) -> pd.Series:
    if (column := find_field(table, ["category"])) is not None:
        stated = pd.to_numeric(table[column], errors="coerce")
        if (wrong := table[column][stated.isna() & table[column].notna()]).size:
            raise ValueError(f"it has the category {wrong.iloc[0]!r}, but 1 is a mitosis and 2 a look-alike")
        return stated.fillna(MITOSIS)
    names = table.reindex(columns=["type"])["type"].astype(object).map(str, na_action="ignore")
    lookalikes = {name for name in names.dropna().unique() if LOOKALIKE_NAME.search(name)}
    others = set(names.dropna()) - lookalikes
    if from_qupath and 0 < sum("mito" in name.lower() for name in others) < len(others):
        raise ValueError(
            f"it has points of the classes {sorted(others)}; keep the mitoses, and call look-alikes 'non-mitotic'"
        )
    return names.isin(lookalikes).map({False: MITOSIS, True: LOOKALIKE})


def _by_image(images: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    if unknown := set(points["category"]) - {MITOSIS, LOOKALIKE}:
        raise ValueError(f"it has the category {unknown.pop():g}, but 1 is a mitosis and 2 a look-alike")
    groups, table = dict(list(points.groupby("image"))), images.set_index("image")
    for name, category in (("points", MITOSIS), ("negatives", LOOKALIKE)):
        found = {image: own.loc[own["category"] == category, ["x", "y"]].dropna() for image, own in groups.items()}
        values = [found[image].to_numpy(float) if image in found else None for image in table.index]
        table[name] = pd.Series(values, table.index, dtype=object)
    return table


def _with_files(table: pd.DataFrame, files: dict[str, Path], folder: Path, annotations: str) -> pd.DataFrame:
    names = pd.Index([image_named(name, files) or stem(Path(name)) for name in table.index], name="image")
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
