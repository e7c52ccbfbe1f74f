"""Reading ImageJ's ROI archives."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from .._extras import require
from .archives import max_unpacked, members_of
from .outlines import Outline, Outlines, batched, ellipse, rectangle
from .properties import Role


def read_outlines(path: Path) -> Outlines:
    """Areas become outlines, named as in the ROI Manager; lines and points have no area."""
    return Outlines(batched(_outlines(path)))


def _outlines(path: Path) -> Iterator[Outline]:
    roifile = require("roifile", "outlines")
    if path.suffix.lower() == ".roi":
        yield _outline(roifile.ImagejRoi.frombytes(path.read_bytes()), path.stem)
        return
    with zipfile.ZipFile(path) as archive:
        names = members_of(archive, [".roi"])
        if archive.namelist() and not names:
            is_zarr = any(name.endswith((".zarray", "zarr.json")) for name in archive.namelist())
            raise ValueError(
                "it is zipped Zarr, a format that is not supported; for HoVer-NeXt, pass its poly.geojson"
                if is_zarr
                else "it holds neither ImageJ's .roi files nor QuPath's GeoJSON"
            )
        if sum(archive.getinfo(name).file_size for name in names) > max_unpacked(path):
            raise ValueError("it unpacks to hundreds of times its size, as no outlines do")
        for name in names:
            yield _outline(roifile.ImagejRoi.frombytes(archive.read(name)), PurePosixPath(name).stem)


def _outline(roi: Any, name: str) -> Outline:
    box = (roi.left, roi.top), (roi.right, roi.bottom)
    if roi.subpixelrect:
        box = (roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)
    rings: list[Any] = []
    if roi.composite or roi.roitype.name in ("POLYGON", "FREEHAND", "TRACED"):
        rings = roi.coordinates(multi=True)
    elif roi.roitype.name in ("RECT", "OVAL"):
        rings = [rectangle(*box) if roi.roitype.name == "RECT" else ellipse(*box)]
    # Groups and slices count from 1, and 0 is none.
    return Outline(rings, roi.name or name, roi.group or None, Role.DRAWN, max(roi.z_position - 1, 0))
