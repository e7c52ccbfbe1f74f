"""Compressed files."""

import zipfile
from collections.abc import Container
from pathlib import Path, PurePosixPath

from .errors import reading

MAX_RATIO = 200  # indented GeoJSON shrinks by less than a quarter of this
ALWAYS_ALLOWED = 2**25


def max_unpacked(path: Path) -> int:
    """The most bytes that a file of outlines may unpack to."""
    return max(MAX_RATIO * path.stat().st_size, ALWAYS_ALLOWED)


def members_of(archive: zipfile.ZipFile, suffixes: Container[str]) -> list[str]:
    """The visible files with one of these suffixes."""
    paths = {name: PurePosixPath(name) for name in archive.namelist()}
    return [name for name, path in paths.items() if path.name[:1] != "." and path.suffix.lower() in suffixes]


def zips_json(path: Path) -> bool:
    """Whether an archive is of JSON, as QuPath's is, and not of ImageJ's outlines or of Zarr."""
    with reading(path), zipfile.ZipFile(path) as archive:
        names = members_of(archive, (".geojson", ".json"))
        return not members_of(archive, [".roi"]) and any(not name.endswith("zarr.json") for name in names)
