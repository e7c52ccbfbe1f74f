"""From images, or from points on them, to a table of outlined and typed nuclei."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import __version__
from .._digest import digest
from .._progress import counting
from ..files.fingerprint import fingerprint
from ..files.pairing import image_files
from ..files.points import find_points
from ..images import Image, Region, Resampled, as_images
from ..masks import Masks, Segmentation, rasterise
from ..nn import PATHOLOGY, PATHOLOGY_INT8, NucleiNetwork, Runtime, shipped_calibration, shipped_network
from ..table import ImageSource, concat_tables, make_table
from ._nuclei_scan import Found, NucleiScanner
from ._nuclei_shapes import N_RAYS, polygons

BLOCK = 1024  # rows are ordered by squares of this many of the network's pixels, so that neighbours stay together
ROWS_AT_A_TIME = 2**14


class _Step(NamedTuple):
    scanner: NucleiScanner
    tile: Region | None  # None for an image that has none
    done: float  # the number of images, after this step


def find_nuclei(
    images: Any,
    *,
    points: Any = None,
    mpp: float | None = None,
    override_mpp: bool = False,
    origin: str | None = None,
    device: str = "auto",
    verbose: bool = True,
) -> pd.DataFrame:
    """Find, outline and type the nuclei of H&E images, with the network in the package.

    Parameters
    ----------
    images : array of shape (height, width, 3), path, or a list of either
        An image, a slide, or a folder of them. The table refers to files, which must stay in place while it is in use.
    points : path or DataFrame, optional
        A file, a folder or a table with `x`, `y` and perhaps `image` and `type`. Exactly these become rows, one each,
        in their order. The other nuclei within 80 µm are found too, and count as neighbours.
    mpp : float, optional
        µm per pixel of the images that state none.
    override_mpp : bool, default=False
        Take `mpp` in place of what the images state.
    origin : {"bounds", "slide"}, optional
        Where the coordinates of `points` start on a slide that states bounds; see `read_nuclei`.
    device : str, default="auto"
    verbose : bool, default=True
        Show a progress bar when the work takes more than a moment.

    Returns
    -------
    DataFrame
        A nuclei table, as `read_nuclei` gives, with `predicted_type` ("epithelial", "immune" or "stromal") and its
        `type_probability`. The rows of `points` keep their `x`, `y` and `type`.
    """
    runtime, opened = _runtime(device), _opened(images, mpp, override_mpp)
    clicks: dict[str, pd.DataFrame] = {}
    if points is not None:
        stated = find_points(points, [image.name for image in opened])
        clicks = {image.name: image.locate(stated[image.name], origin) for image in opened if image.name in stated}
        opened = [image for image in opened if image.name in clicks] or opened[:1]
    network = runtime.prepared(shipped_network(), shipped_calibration() if runtime.has_int8 else None)
    given = [None if points is None else clicks.get(image.name, pd.DataFrame({"x": [], "y": []})) for image in opened]
    scanners = (_scanner(network, runtime, image, own) for image, own in zip(opened, given, strict=True))
    with counting(100, "finding nuclei", verbose, "%") as bar:
        scans = _scan(scanners, runtime, lambda done: bar.update(int(100 * done / len(opened)) - bar.n))
        tables = [_table(scanner, found, own) for (scanner, found), own in zip(scans, given, strict=True)]
    table = concat_tables(tables)
    numbers = pd.Index(np.concatenate([[], *(own.index for own in clicks.values())]))
    # One table of points keeps its order, also where it mixes images.
    return table.iloc[numbers.argsort()] if clicks and numbers.is_unique else table


def finder_identity(device: str = "auto") -> str:
    """What tells the nuclei that `find_nuclei` gives here from those of other weights, rules or precision."""
    runtime = _runtime(device)
    precision = fingerprint(PATHOLOGY_INT8) if runtime.has_int8 else runtime.precision
    return digest(fingerprint(PATHOLOGY), __version__, precision)


def _runtime(device: str) -> Runtime:
    runtime = Runtime.on(device)
    return runtime if runtime.has_int8 else runtime.fastest()


def _opened(images: Any, mpp: float | None, override_mpp: bool) -> list[Image]:
    if isinstance(images, str | PathLike):
        return as_images(image_files(Path(images)).values(), mpp, override_mpp=override_mpp)
    if isinstance(images, list | tuple | pd.Series) or getattr(images, "ndim", 0) == 4:
        opened = as_images(images, mpp, override_mpp=override_mpp)
        if not opened or len({image.name for image in opened}) < len(opened):
            raise ValueError("images must hold at least one image, and no two files with the same stem")
        return opened
    # Named after its content, as `extract_nuclei` names it, so that the tables of several arrays can be joined.
    return [Image(images, mpp=as_images([images], mpp)[0].mpp)]


def _scanner(network: NucleiNetwork, runtime: Runtime, image: Image, clicks: pd.DataFrame | None) -> NucleiScanner:
    scaled = image.at(network.tissue.mpp, pyramid=True)
    if clicks is None:
        return NucleiScanner(network, runtime, scaled)
    places = scaled.to_working(clicks[["x", "y"]].to_numpy(float))
    return NucleiScanner(network, runtime, scaled, places.clip(0, np.subtract(scaled.shape[::-1], 1)))


def _scan(
    scanners: Iterable[NucleiScanner], runtime: Runtime, report: Callable[[float], None]
) -> Iterator[tuple[NucleiScanner, Found]]:
    """The nuclei of each image. The tiles of all share the threads. `report` is told how many images are done."""

    def steps() -> Iterator[_Step]:
        for i, scanner in enumerate(scanners):
            tiles = scanner.tiles()
            if not tiles:
                yield _Step(scanner, None, i + 1)
            yield from (_Step(scanner, tile, i + n / len(tiles)) for n, tile in enumerate(tiles, 1))

    def take(step: _Step) -> tuple[_Step, Found]:
        return step, step.scanner.nothing() if step.tile is None else step.scanner.find(step.tile)

    parts = []
    for step, found in runtime.map(take, steps()):
        parts.append(found)
        report(step.done)
        if step.done == int(step.done):
            found, parts = Found.concatenate(parts), []
            yield step.scanner, found


def _table(scanner: NucleiScanner, found: Found, clicks: pd.DataFrame | None) -> pd.DataFrame:
    """The given points come first, and then the other nuclei, in an order that does not depend on the tiles."""
    x, y = found.centres.T
    order = np.lexsort([x, y, x // BLOCK, y // BLOCK, np.where(found.given < 0, len(x), found.given)])
    parts = np.split(order, range(ROWS_AT_A_TIME, len(order), ROWS_AT_A_TIME))
    drawn = Masks.concatenate([_masks(scanner.scaled, found.centres[rows], found.radii[rows]) for rows in parts])
    masks = Masks(np.arange(1, len(drawn) + 1), drawn.boxes, drawn.starts, drawn.runs)
    probabilities = found.probabilities[order]
    columns = {
        "predicted_type": np.array(scanner.network.type_names, object)[probabilities.argmax(axis=1)],
        "type_probability": probabilities.max(axis=1),
    }
    table = make_table(ImageSource(scanner.scaled.image, masks), Segmentation(masks, columns))
    if clicks is None:
        return table
    table = table.iloc[: len(clicks)].assign(**{name: column.array for name, column in clicks.items()})
    return table.set_axis(table.index.remove_unused_levels())


def _masks(scaled: Resampled, centres: np.ndarray, radii: np.ndarray) -> Masks:
    """In the image's own pixels, whose corner and not whose centre is at (0, 0) for `rasterise`."""
    vertices = (polygons(centres, radii).reshape(-1, 2) + 0.5) / scaled.scale
    outlines = np.arange(len(centres) + 1)
    runs = rasterise(vertices, N_RAYS * outlines, outlines, outlines[:-1], *scaled.image.shape, False)
    # At the edge of a coarse image, a small outline may hold no pixel's centre. It gets the pixel that it lies on.
    empty = np.setdiff1d(outlines[:-1], runs[:, 0])
    x, y = scaled.to_own(centres[empty]).round().T
    runs = np.vstack([runs, np.column_stack([empty, y, x, x + 1]).astype(np.int32)])
    return Masks.from_runs(runs[:, 0].astype(np.int64), np.ascontiguousarray(runs[:, 1:]))
