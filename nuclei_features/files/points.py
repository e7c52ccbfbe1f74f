"""Reading points: tables of x and y, and QuPath's points and measurement exports."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .delimited import UNREADABLE, Header, find_header, numbers, read_cells
from .errors import reading
from .fingerprint import fingerprint
from .formats import ANNOTATION_SUFFIXES, POINT_SUFFIXES, TABLE_SUFFIXES
from .geojson import points_of, read_features
from .json_stream import json_head
from .names import existing, first_few, image_named, list_files, partners, stem
from .properties import CLASS_FIELDS, ID_FIELDS, KIND_FIELDS, Role, class_and_role, field_name, find_field, role_of

USE_FIND_NUCLEI = "it holds points, not outlines; find_nuclei(images, points=...) draws an outline at each"

# x, Centroid X µm, x (px) and their like. The µ is any letter that a wrong encoding may have made of it.
AXIS = re.compile(r"(centroid[_.]?)?([xy])(?:[_.]?[(\[]?(?:(px|pixels?)|(um|microns?|[^ -~]{1,2}m))[)\]]?)?")
IMAGE_FIELDS = ("image", "image_name", "filename", "file_name")
POINT_CLASS_FIELDS = (*CLASS_FIELDS, "label")
QUPATH_POINT_FIELDS = {"x", "y", "c", "z", "t", "class", "name", "color", ""}


@dataclass(frozen=True)
class Points:
    """Points as their source gives them. `Image.locate` brings them into an image's own pixels."""

    table: pd.DataFrame  # x, y and perhaps image, type, object_id and the source's other columns
    name: str
    in_microns: bool = False
    from_qupath: bool = False  # counted from the corner of a pixel, and of a slide's bounds


def holds_points(path: Path) -> bool:
    """Whether a file is one of points and not of outlines, by its start. One that cannot be read is not."""
    suffix = path.suffix.lower()
    with suppress(Exception):  # its reader will say what is wrong with it
        if suffix in TABLE_SUFFIXES:
            return find_header(path, _has_axes) is not None
        if suffix in ANNOTATION_SUFFIXES:
            return _starts_with_points(json_head(path))
    return False


def _starts_with_points(text: str) -> bool:
    """There may be a few drawn regions around them."""
    sets, singles, polygons = text.count('"MultiPoint"'), text.count('"Point"'), text.count('Polygon"')
    if not polygons or not sets + singles:
        return sets + singles > 0
    has_detections = re.search(r'"(detection|cell|PathDetectionObject|PathCellObject)"', text)
    return not has_detections and (singles > polygons or 4 * sets >= polygons)


def find_points(points: Any, names: Iterable[str]) -> dict[str, Points]:
    """The points of each named image that has any, from a DataFrame, a file or a folder.

    They belong to the image that their `image` column names, or else their file; or to the only image. Each keeps
    its row's number in its source as its index.
    """
    names, sources = list(names), read_all_points(points)
    known = set(names)
    found: dict[str, Points] = {}
    strangers: list[str] = []
    for path, source in sources:
        by_file = next(iter(partners(known, [path])), None) if path else None
        for text, rows in by_image(path, replace(source, table=source.table.reset_index(drop=True))).items():
            name = image_named(text, known) or (None if "image" in source.table else by_file)
            if name is None and len(names) == len(sources) == 1 and len(rows) == len(source.table):
                name = names[0]
            if name is None:
                strangers.append(text)
                continue
            if name in found:
                raise ValueError(f"image {name} has points twice, in {found[name].name} and {source.name}; keep one")
            columns = [column for column in ("x", "y", "type", "object_id") if column in rows]
            found[name] = replace(source, table=rows[columns].dropna(subset="x"))
    if strangers and not found:
        raise ValueError(
            f"the points are of {first_few(strangers, 3)}, but the images are {first_few(names, 3)}; "
            "name each point's image in a column 'image', or name each file after its image"
        )
    if strangers and len(names) > 1:
        warnings.warn(
            f"the points of {len(strangers)} absent images are left out: {first_few(strangers)}", stacklevel=3
        )
    return found


def by_image(path: Path | None, points: Points) -> dict[str, pd.DataFrame]:
    """The rows under each name that they give their image, which is their file's stem if they give none."""
    if "image" not in points.table:
        return {"an unnamed image" if path is None else stem(path): points.table}
    return dict(iter(points.table.groupby("image", sort=False)))


def images_of(path: Path) -> list[str]:
    """The images that a table names in a column."""
    header = find_header(path, _has_axes)
    if header is None or find_field(header.names, IMAGE_FIELDS) is None:
        return []
    return list(read_points(path).table["image"].unique())


def read_all_points(points: Any) -> list[tuple[Path | None, Points]]:
    """A DataFrame, a file, or each file of points in a folder."""
    if isinstance(points, pd.DataFrame):
        levels = [name for name in points.index.names if name == "image" and name not in points]
        return [(None, _from_table(points.reset_index(levels) if levels else points, "the DataFrame", ",", "row"))]
    if not isinstance(points, str | Path):
        raise TypeError(f"points is a {type(points).__name__}; pass a file, a folder or a DataFrame with x and y")
    if (path := existing(points)).is_file():
        return [(path, read_points(path))]
    files = list_files(path, POINT_SUFFIXES)
    if not (chosen := [file for file in files if holds_points(file)]):
        raise ValueError(f"{path} holds no file of points: a table with the columns x and y, or GeoJSON")
    if others := [file.name for file in files if file not in set(chosen) and file.suffix.lower() != ".txt"]:
        warnings.warn(f"{len(others)} files hold no points and are left out: {first_few(others)}", stacklevel=4)
    return [(file, read_points(file)) for file in chosen]


def read_points(path: Path) -> Points:
    """One file. Do not write to its table, which is kept for the next image that the file serves."""
    return _read_points(path, fingerprint(path))


@lru_cache(1)
def _read_points(path: Path, content: str) -> Points:
    with reading(path):
        if path.suffix.lower() in ANNOTATION_SUFFIXES:
            return _from_geojson(path)
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise ValueError(f"points must be a table or GeoJSON, in one of {', '.join(POINT_SUFFIXES)}")
        return _from_text(path)


def _from_geojson(path: Path) -> Points:
    rows, n_others = [], 0
    for feature in read_features(path):
        own = points_of(feature.geometry) if feature.role != Role.SPOT else []
        rows += [(x, y, feature.label, feature.id if len(own) == 1 else None, feature.plane) for x, y in own]
        n_others += not own
    if n_others and not rows:
        raise ValueError(f"none of its {n_others} objects is a point; read outlines with read_nuclei")
    table = pd.DataFrame(rows, columns=["x", "y", "type", "object_id", "plane"], dtype=object)
    table = table[table["plane"] == table.pop("plane").min()].astype({"x": float, "y": float})
    if not np.isfinite(table[["x", "y"]].to_numpy()).all():
        raise ValueError("a point has a coordinate that is not a finite number")
    empty = [name for name in ("type", "object_id") if table[name].isna().all()]
    return Points(table.drop(columns=empty), str(path), from_qupath=True)


def _from_text(path: Path) -> Points:
    if (header := find_header(path, _has_axes)) is None:
        partial = find_header(path, lambda names: any(AXIS.fullmatch(field_name(name)) for name in names))
        if partial is None:
            raise ValueError("it has no column 'x' and no column 'y', or is not in UTF-8")
        raise _missing_axis(partial.names)
    # A measurement export has hundreds of columns.
    is_export = _axes(header.names)[2]
    used = {*IMAGE_FIELDS, *POINT_CLASS_FIELDS, *ID_FIELDS, *KIND_FIELDS}
    cells = read_cells(path, header, lambda name: not is_export or field_name(name) in used or _is_axis(name))
    is_qupath = _is_qupaths(header)
    if is_qupath:
        cells = cells.rename(columns=field_name)
        cells = cells if "class" in cells else cells.rename(columns={"name": "class"})  # as HoVer-NeXt writes it
        for axis in {"z", "t"} & set(cells):
            cells = cells[cells[axis].astype(int) == cells[axis].astype(int).min()]
    points = _from_table(cells, str(path), header.separator, "line")
    return replace(points, from_qupath=True) if is_qupath else points


def _is_qupaths(header: Header) -> bool:
    """Its points have a header that ends in a tab, or else its columns, even after a spreadsheet has saved them."""
    fields = set(map(field_name, header.names))
    if header.separator == "\t" and {"x", "y"} < fields <= QUPATH_POINT_FIELDS:
        return True
    return {"x", "y", "name", "color"} <= fields and "image" not in fields


def _is_axis(name: str) -> bool:
    return AXIS.fullmatch(field_name(name)) is not None


def _has_axes(names: Iterable[Any]) -> bool:
    return bool(_axes(names)[0])


def _axes(names: Iterable[Any]) -> tuple[list[Any], bool, bool]:
    """The columns of x and y, in pixels if there is a choice; whether they are in µm; and whether they are QuPath's."""
    pairs: dict[tuple[bool, bool], dict[str, Any]] = {}
    for name in names:
        if match := AXIS.fullmatch(field_name(name)):
            centroid, axis, pixels, microns = match.groups()
            pairs.setdefault((bool(microns), bool(centroid and (pixels or microns))), {}).setdefault(axis, name)
    for kind, pair in sorted(pairs.items()):
        if len(pair) == 2:
            return [pair["x"], pair["y"]], *kind
    return [], False, False


def _missing_axis(names: list[Any]) -> ValueError:
    return ValueError(f"it has no column {'y' if find_field(names, ['x']) else 'x'!r}; its columns are {names}")


def _from_table(cells: pd.DataFrame, name: str, separator: str, row_name: str) -> Points:
    axes, in_microns, from_qupath = _axes(cells.columns)
    if not axes:
        raise ValueError(f"{name}: {_missing_axis(list(cells.columns))}")
    if (repeated := cells.columns[cells.columns.duplicated()]).size:
        raise ValueError(f"it has two columns named {repeated[0]!r}")
    places = cells[axes]
    if not all(map(pd.api.types.is_numeric_dtype, places.dtypes)):
        places = numbers(places.map(str, na_action="ignore"), separator, row_name)
    x, y = places.to_numpy(float, na_value=np.nan).T
    table = cells.drop(columns=axes).assign(x=x, y=y)
    # A row with an image and no point says that the image has none.
    is_broken = np.isinf(x) | np.isinf(y) | (np.isnan(x) != np.isnan(y))
    if (images := find_field(cells.columns, IMAGE_FIELDS)) is None:
        is_broken |= np.isnan(x)
    else:
        is_broken |= cells[images].isna().to_numpy()
        table = table.drop(columns=images).assign(image=cells[images].astype(str).to_numpy())
    if is_broken.any():
        raise ValueError(f"{row_name} {cells.index[is_broken][0]} lacks its image, or one of x and y")
    if (ids := find_field(cells.columns, ID_FIELDS)) is not None:
        table["object_id"] = cells[ids].to_numpy()
    table = _with_classes(table)
    for column in {"image", "type"} & set(table):
        if garbled := [value for value in table[column].unique() if UNREADABLE in str(value)]:
            raise ValueError(f"the {column} {garbled[0]!r} is not in UTF-8; save the table as UTF-8")
    return Points(table, name, in_microns, from_qupath)


def _with_classes(table: pd.DataFrame) -> pd.DataFrame:
    """With a `type`, and without the rows that a measurement export has for regions and for spots within cells."""
    classes, kinds = find_field(table.columns, POINT_CLASS_FIELDS), find_field(table.columns, KIND_FIELDS)
    roles = np.array([role_of(kind) for kind in table[kinds]] if kinds else [Role.UNSTATED] * len(table), int)
    if classes is not None:
        codes, values = pd.factorize(table[classes])
        is_numbered = all(isinstance(value, str) and re.fullmatch(r"0|-?[1-9]\d*", value) for value in values)
        read = [class_and_role(int(value) if is_numbered else value, Role.NUCLEUS) for value in values]
        table = table.assign(type=pd.Series([*(label for label, _ in read), None], dtype=object).to_numpy()[codes])
        table["type"] = table["type"].infer_objects()
        roles[np.isin(codes, [code for code, (_, role) in enumerate(read) if role == Role.SPOT])] = Role.SPOT
    if np.isin(roles, (Role.NUCLEUS, Role.CELL)).any():
        roles[roles == Role.DRAWN] = Role.REGION
    return table[~np.isin(roles, (Role.REGION, Role.SPOT))]
