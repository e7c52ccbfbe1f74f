"""Outlines that the network draws itself, so that it can go on to learn them under other colours."""

import numpy as np
import torch
from skimage.draw import polygon
from skimage.measure import regionprops_table

from nuclei_features.detection import find_shapes, polygons
from nuclei_features.nn import NucleiNetwork, as_batch

from .batches import MPP, Sheet
from .sets import Field

RIM, FINER = 32, 2  # the label image has twice the network's resolution
SURE = -0.3  # the logit from which a nucleus that the annotators left out is taken to be one


def with_own_outlines(network: NucleiNetwork, sheet: Sheet, types: np.ndarray | None) -> Sheet:
    """A sheet with typed points keeps them. On any other, all that the network finds are the nuclei."""
    maps = _mean_maps(network, sheet.pixels)
    given = sheet.points if types is not None else sheet.points[:0]
    centres, radii = find_shapes(maps, given + RIM)
    columns, rows = centres.round().astype(int).T
    is_kept = (np.arange(len(centres)) < len(given)) | (maps[0, rows, columns] > SURE) | (types is None)
    instances = np.zeros(np.multiply(sheet.pixels.shape[:2], FINER), np.int32)
    outlines = (polygons(centres, radii) - RIM + 0.5) * FINER - 0.5
    for i in np.flatnonzero(is_kept)[::-1]:
        instances[polygon(outlines[i, :, 1], outlines[i, :, 0], instances.shape)] = i + 1

    found = regionprops_table(instances, properties=["label", "centroid"])
    points = (np.column_stack([found["centroid-1"], found["centroid-0"]]) + 0.5) / FINER - 0.5
    names = np.full(len(centres), None)
    names[: len(given)] = types
    numbered = np.where(instances > 0, np.searchsorted(found["label"], instances) + 1, 0).astype(np.int32)
    return Sheet.of(Field(sheet.name, sheet.pixels, MPP, points, names[found["label"] - 1], numbered))


@torch.no_grad()
def _mean_maps(network: NucleiNetwork, pixels: np.ndarray) -> np.ndarray:
    """The mean over four mirrored views, which is better than what the network gives for any one."""
    rims = [(RIM, RIM + -side % 16) for side in pixels.shape[:2]]
    image, views = as_batch(np.pad(pixels, [*rims, (0, 0)], constant_values=255)[None]), []
    for axes in ((), (2,), (3,), (2, 3)):
        with torch.autocast("cpu", torch.bfloat16):
            maps = network(image.flip(axes))[0].flip(axes)[0]
        views.append(maps * torch.tensor([1, 1, -1 if 3 in axes else 1, -1 if 2 in axes else 1])[:, None, None])
    return torch.stack(views).mean(dim=0).contiguous().numpy()
