"""Pairing images with their segmentations by stem."""

import os
import warnings
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from .archives import zips_json
from .errors import reading
from .formats import (
    ANNOTATION_SUFFIXES,
    IMAGE_SUFFIXES,
    RECORDS,
    SEGMENTATION_SUFFIXES,
    TABLE_SUFFIXES,
    UNREAD_IMAGES,
    UNREAD_SEGMENTATIONS,
    unknown_format,
)
from .names import TAG, existing, first_few, image_named, list_files, partners, stem
from .points import USE_FIND_NUCLEI, holds_points, images_of

# CellViT and HoVer-NeXt give each image a folder, and its files fixed names. The first that exists is read.
IN_OWN_FOLDER = ("cells.json", "cell_detection/cells.json", "cells.geojson", "poly.geojson")
# Files that a tool writes beside another with the same nuclei, which is the one that we read.
SECOND_CHOICES = ("_seg.npy", "_instanseg_prediction.geojson", "_cells.geojson")
OVERLAY = "_instanseg_prediction_overlay"


class Pair(NamedTuple):
    name: str
    image: Path
    segmentation: Path


def pair_files(images: str | Path, segmentations: str | Path, *, points: bool = False) -> list[Pair]:
    """Pair two files, or the files of two folders, which may be one. Warn of whatever is left out.

    With `points`, an image that has no segmentation is paired with a file of points, which may serve many images.
    """
    images, segmentations = existing(images), existing(segmentations)
    _refuse_zarr(images, "image")
    _refuse_zarr(segmentations, "segmentation")
    if images.is_file() and segmentations.is_file():
        return [Pair(stem(images), images, segmentations)]
    pictures, outlines = _files(images, IMAGE_SUFFIXES), _files(segmentations, SEGMENTATION_SUFFIXES)
    if shared := {p.resolve() for p in pictures} & {p.resolve() for p in outlines}:
        pictures = _images_among(pictures, shared)
        chosen = {p.resolve() for p in pictures}
        outlines = [p for p in outlines if p.resolve() not in chosen]
    by_name = partners(map(stem, pictures), pictures)
    found = _in_own_folders(by_name, segmentations) | partners(by_name, outlines)
    tables = [path for path in _files(segmentations, TABLE_SUFFIXES) if holds_points(path)] if points else []
    found = _tables_by_image(by_name, tables) | found
    pairs = [
        Pair(name, _only(by_name[name], "images"), _only_segmentation(found[name])) for name in by_name if name in found
    ]
    used = {path for name in found for path in by_name[name] + found[name]}
    sides = [(images, pictures), (segmentations, outlines + tables)]
    alone = [path.name for given, files in sides if given.is_dir() for path in files if path not in used]
    unread = _not_read(images, IMAGE_SUFFIXES, UNREAD_IMAGES, segmentations, used)
    # A stray pickle or database is worth naming only if it may be what was meant.
    unread += _not_read(segmentations, SEGMENTATION_SUFFIXES, {} if pairs else UNREAD_SEGMENTATIONS, images, used)
    if not pairs:
        if not points and (path := next(filter(holds_points, _files(segmentations, TABLE_SUFFIXES)), None)):
            raise ValueError(f"cannot read {path}: {USE_FIND_NUCLEI}")
        raise ValueError(
            f"no image in {images} shares its stem with a segmentation in {segmentations}; "
            f"found {first_few(list(dict.fromkeys(alone + unread)), 20) or 'no file of a known format'}"
        )
    if images.is_dir():
        if alone and segmentations.is_dir():
            warnings.warn(f"{len(alone)} files have no partner and are left out: {', '.join(alone)}", stacklevel=3)
        elif alone and tables:
            warnings.warn(f"{len(alone)} images have no points and are left out: {first_few(alone)}", stacklevel=3)
        _warn_of(unread)
    return pairs


def image_files(images: str | Path) -> dict[str, Path]:
    """One image, or those of a folder, by stem."""
    _refuse_zarr(images := existing(images), "image")
    files, unread = _files(images, IMAGE_SUFFIXES), _not_read(images, IMAGE_SUFFIXES, UNREAD_IMAGES)
    if not files:
        others = f"; it has {first_few(unread)}" if unread else ""
        raise ValueError(f"{images} holds no image of a known format ({', '.join(IMAGE_SUFFIXES)}){others}")
    _warn_of(unread)
    return {name: _only(paths, "images") for name, paths in partners(map(stem, files), files).items()}


def annotation_files(names: list[str], annotations: str | Path) -> dict[str, list[Path]]:
    """Each image's labels, from a folder; or one file, which needs no matching name if there is one image."""
    annotations = existing(annotations)
    if annotations.is_file() and len(set(names)) == 1:
        return {names[0]: [annotations]}
    files = [p for p in _files(annotations, ANNOTATION_SUFFIXES) if p.suffix.lower() != ".zip" or zips_json(p)]
    tables = [path for path in _files(annotations, TABLE_SUFFIXES) if holds_points(path)]
    found = _tables_by_image(names, tables) | partners(names, files)
    if names and not found:
        raise ValueError(
            f"no GeoJSON file of {annotations} is named after an image, such as {names[0]}.geojson, "
            "and no table there has a point on one"
        )
    used = {path for paths in found.values() for path in paths}
    if alone := [path.name for path in files if path not in used]:
        warnings.warn(f"{len(alone)} annotation files have no image and are left out: {', '.join(alone)}", stacklevel=3)
    _warn_of(_not_read(annotations, ANNOTATION_SUFFIXES, {}))
    return found


def _files(path: Path, suffixes: Container[str]) -> list[Path]:
    return [p for p in list_files(path, suffixes) if not p.stem.endswith(OVERLAY)] if path.is_dir() else [path]


def _refuse_zarr(path: Path, what: str) -> None:
    """It is a folder, but not one of files."""
    if path.suffix.lower() == ".zarr":
        with reading(path):
            raise unknown_format(path, what, ())


def _in_own_folders(names: Iterable[str], folder: Path) -> dict[str, list[Path]]:
    known, found = set(names), {}
    for own in folder.glob("*/"):
        files = [own / file for file in IN_OWN_FOLDER]
        if (name := image_named(own.name, known)) and (path := next(filter(Path.is_file, files), None)):
            found[name] = [path]
    return found


def _tables_by_image(names: Iterable[str], tables: list[Path]) -> dict[str, list[Path]]:
    known = set(names)
    found = dict(partners(known, tables))
    named = {path for paths in found.values() for path in paths}
    for path in tables:
        if path not in named:
            for name in {image_named(text, known) for text in images_of(path)} & known:
                found.setdefault(str(name), []).append(path)
    return found


def _not_read(
    folder: Path, suffixes: Container[str], unread: dict[str, str], other: Path | None = None, used: Iterable[Path] = ()
) -> list[str]:
    """A folder's files of formats that we do not read, and its subfolders that hold files of those that we do."""
    if not folder.is_dir():
        return []
    taken = {own.resolve() for parent in {path.parent for path in used} for own in (parent, parent.parent)}
    if other is not None:
        taken |= {other.resolve(), *other.resolve().parents}
    found = []
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in unread:
            found.append(f"{path.name} ({unread[path.suffix.lower()]}, which is not supported)")
        elif path.is_dir() and path.resolve() not in taken and _holds_inputs(path, suffixes):
            found.append(f"{path.name}/ (a subfolder, which takes a call of its own)")
    return found


def _holds_inputs(folder: Path, suffixes: Container[str]) -> bool:
    if (folder / RECORDS).exists() or (folder.parent / RECORDS).exists():  # our own output
        return False
    files = (name for _, _, names in os.walk(folder) for name in names if name[0] != ".")
    return any(Path(name).suffix.lower() in suffixes for name in files)


def _warn_of(unread: list[str]) -> None:
    if unread:
        warnings.warn(f"left out: {', '.join(dict.fromkeys(unread))}", stacklevel=4)


def _images_among(pictures: list[Path], could_be_labels: set[Path]) -> list[Path]:
    """In a shared folder, a label image has a tag after an image's stem, or is the likelier format."""
    by_name = partners(map(stem, pictures), pictures)
    likelier_labels = [".tif", ".tiff", ".png", ".npy"]

    def doubt(path: Path) -> int:
        suffix = path.suffix.lower()
        return 1 + likelier_labels.index(suffix) if suffix in likelier_labels else 0

    def is_label(path: Path) -> bool:
        name = stem(path)
        tagged = TAG.search(name) is not None and TAG.sub("", name) in by_name
        return path.resolve() in could_be_labels and (tagged or doubt(path) > min(map(doubt, by_name[name])))

    return [path for path in pictures if not is_label(path)]


def _only_segmentation(paths: list[Path]) -> Path:
    if len(paths) > 1 and (paths[0].parent / RECORDS).exists():  # our tables lie beside our outlines
        paths = [path for path in paths if path.suffix == ".geojson"] or paths
    if len(paths) > 1:
        paths = [path for path in paths if not holds_points(path)] or paths
    return _only([path for path in paths if not path.name.endswith(SECOND_CHOICES)] or paths, "segmentations")


def _only(paths: list[Path], what: str) -> Path:
    if len(paths) > 1:
        raise ValueError(f"the {what} {', '.join(map(str, paths))} share a stem; keep one in the folder")
    return paths[0]
