"""Pairing images with their segmentations by stem."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .formats import IMAGE_SUFFIXES, JSON_SUFFIXES, SEGMENTATION_SUFFIXES

TAG = re.compile(r"[_.-](cp_masks|masks?|labels?|seg|nuclei|rois|roiset|annotations|detections|points|cells)$", re.I)


class Pair(NamedTuple):
    name: str
    image: Path
    segmentation: Path


def stem(path: Path) -> str:
    """The name without its suffix, nor the `.gz` after or the `.ome` before it. Other dots stay."""
    name = unicodedata.normalize("NFC", path.name)  # macOS stores accents apart from their letters
    return re.sub(r"(\.ome)?\.[^.]+(\.gz)?$", "", name, flags=re.I)


def list_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The visible files of a folder that have one of these suffixes, in natural order."""
    files = [p for p in folder.iterdir() if p.name[0] != "." and p.suffix.lower() in suffixes and p.is_file()]
    return sorted(files, key=natural_order)


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))]


def partners(names: Iterable[str], files: list[Path]) -> dict[str, list[Path]]:
    """The files named after each image: `a.json`, `a_masks.png` or `a.svs.json` for image `a`."""
    known, found = set(names), defaultdict(list)
    for path in files:
        own = stem(path)
        inner = stem(Path(own)) if Path(own).suffix.lower() in IMAGE_SUFFIXES else own
        if name := next((name for name in (own, TAG.sub("", own), inner) if name in known), None):
            found[name].append(path)
    return found


def pair_files(images: str | Path, segmentations: str | Path) -> list[Pair]:
    """Pair two files, or the files of two folders, which may be one. Warn of files without a partner."""
    images, segmentations = _existing(images), _existing(segmentations)
    if images.is_file() and segmentations.is_file():
        return [Pair(stem(images), images, segmentations)]
    pictures = list_files(images, IMAGE_SUFFIXES) if images.is_dir() else [images]
    outlines = list_files(segmentations, SEGMENTATION_SUFFIXES) if segmentations.is_dir() else [segmentations]
    if shared := {p.resolve() for p in pictures} & {p.resolve() for p in outlines}:
        pictures = _images_among(pictures, shared)
        chosen = {p.resolve() for p in pictures}
        outlines = [p for p in outlines if p.resolve() not in chosen]
    by_name = partners(map(stem, pictures), pictures)
    found = partners(by_name, outlines)
    pairs = [
        Pair(name, _only(by_name[name], "images"), _only(found[name], "segmentations"))
        for name in by_name
        if name in found
    ]
    used = {path for name in found for path in by_name[name] + found[name]}
    alone = [p.name for p in pictures * images.is_dir() + outlines * segmentations.is_dir() if p not in used]
    listing = ", ".join(alone)
    if not pairs:
        raise ValueError(
            f"no image in {images} shares its stem with a segmentation in {segmentations}; "
            f"found {listing[:500] or 'no file of a known format'}"
        )
    if alone and images.is_dir() and segmentations.is_dir():
        warnings.warn(f"{len(alone)} files have no partner and are left out: {listing}", stacklevel=3)
    return pairs


def image_files(images: str | Path) -> dict[str, Path]:
    """One image, or those of a folder, by stem."""
    images = _existing(images)
    if not (files := list_files(images, IMAGE_SUFFIXES) if images.is_dir() else [images]):
        raise ValueError(f"{images} holds no image of a known format: {', '.join(IMAGE_SUFFIXES)}")
    return {name: _only(paths, "images") for name, paths in partners(map(stem, files), files).items()}


def annotation_files(names: list[str], annotations: str | Path) -> dict[str, list[Path]]:
    """Each image's GeoJSON files, from a folder; or one file, which needs no matching name if there is one image."""
    annotations = _existing(annotations)
    if annotations.is_file() and len(set(names)) == 1:
        return {names[0]: [annotations]}
    files = list_files(annotations, JSON_SUFFIXES) if annotations.is_dir() else [annotations]
    found = dict(partners(names, files))
    if names and not found:
        raise ValueError(f"no GeoJSON file of {annotations} is named after an image, such as {names[0]}.geojson")
    used = {path for paths in found.values() for path in paths}
    if alone := [path.name for path in files if path not in used]:
        warnings.warn(f"{len(alone)} annotation files have no image and are left out: {', '.join(alone)}", stacklevel=3)
    return found


def _existing(path: str | Path) -> Path:
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"{path} does not exist")
    return path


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


def _only(paths: list[Path], what: str) -> Path:
    # Cellpose writes its pickle beside the label image, and we read only the latter.
    paths = [path for path in paths if not path.name.endswith("_seg.npy")] or paths
    if len(paths) > 1:
        raise ValueError(f"the {what} {', '.join(map(str, paths))} share a stem; keep one in the folder")
    return paths[0]
