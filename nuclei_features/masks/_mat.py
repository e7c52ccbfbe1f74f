"""The MATLAB files of CoNSeP and HoVer-Net."""

from pathlib import Path
from typing import Any

import numpy as np

from ..files.pixels import ArrayPixels
from ._segmentation import Segmentation, check_label_shape, segment_labels, whole_if_possible

HARMLESS = 2**19  # bytes, which unpack to at most a thousand times as many


def read_mat(path: Path, shape: tuple[int, ...], name: str, kind: str | None) -> Segmentation:
    """Read `inst_map`, with types from `inst_type` or else from `type_map`."""
    from scipy.io import loadmat, whosmat

    try:
        if path.stat().st_size > HARMLESS:  # a look at the shape is not free, but comes before the unpacking
            for variable, size, _ in whosmat(path):
                if variable == "inst_map":
                    check_label_shape(size, shape, name)
        content = loadmat(path, variable_names=["inst_map", "inst_type", "inst_uid"])
    except NotImplementedError:
        raise ValueError("it is of MATLAB 7.3, a format that is not supported; save it with '-v7'") from None
    if "inst_map" not in content:
        raise ValueError("it has no variable 'inst_map'")
    labels, kind = ArrayPixels(content["inst_map"]), kind or "instances"
    table = whole_if_possible(content.get("inst_type", np.empty(0)).ravel())
    if table.dtype.kind == "O" or not len(table) or kind != "instances":
        types = loadmat(path, variable_names=["type_map"]).get("type_map")
        return segment_labels(labels, shape, name, types=types, kind=kind)
    if len(content.get("inst_uid", np.empty(0)).ravel()) == len(table):
        types = dict(zip(content["inst_uid"].ravel().astype(int).tolist(), table.tolist(), strict=True))
        return segment_labels(labels, shape, name, types=types, kind=kind)
    masks = segment_labels(labels, shape, name, kind=kind).masks
    return Segmentation(masks, {"type": _align(table, masks.ids)})


def _align(table: np.ndarray, ids: np.ndarray) -> Any:
    if len(table) == len(ids):
        return table
    if len(table) == ids.max(initial=0):
        return table[ids - 1]
    raise ValueError(
        f"inst_type has {len(table)} entries, but inst_map has {len(ids)} nuclei with ids up to "
        f"{ids.max(initial=0)}; it needs one entry for each nucleus, or one for each id from 1"
    )
