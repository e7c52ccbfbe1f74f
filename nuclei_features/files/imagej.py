"""Reading ImageJ's ROI archives."""

import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from .._extras import require
from .outlines import Outline, ellipse


def read_outlines(path: Path) -> Iterator[Outline]:
    """Areas become outlines, named as in the ROI Manager; lines and points have no area."""
    roifile = require("roifile", "outlines")
    if path.suffix.lower() == ".roi":
        yield _outline(roifile.ImagejRoi.frombytes(path.read_bytes()), path.stem)
        return
    with zipfile.ZipFile(path) as archive:
        names = [name for name in map(PurePosixPath, archive.namelist()) if name.name[:1] != "."]
        rois = [name for name in names if name.suffix.lower() == ".roi"]
        if names and not rois:
            raise ValueError("it is not an ImageJ ROI archive: it holds no .roi file")
        for name in rois:
            yield _outline(roifile.ImagejRoi.frombytes(archive.read(str(name))), name.stem)


def _outline(roi: Any, name: str) -> Outline:
    left, top, right, bottom = roi.left, roi.top, roi.right, roi.bottom
    if roi.subpixelrect:
        left, top, right, bottom = roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd
    rings: list[Any] = []
    if roi.composite or roi.roitype.name in ("POLYGON", "FREEHAND", "TRACED"):
        rings = roi.coordinates(multi=True)
    elif roi.roitype.name == "RECT":
        rings = [[left, top, right, top, right, bottom, left, bottom]]
    elif roi.roitype.name == "OVAL":
        rings = [ellipse((left, top), (right, bottom))]
    return Outline(rings, roi.name or name)
