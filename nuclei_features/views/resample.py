"""Images and masks at another pixel size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._cache import MASKS
from .._jit import kernel
from ..files.pixels import read_mirrored
from ..masks import Masks, paint
from ..table import NucleiArray, Source

# Scanners of one make differ by a percent or so, and resampling for that would only blur the texture.
TOLERANCE = 0.02


def pixel_size(nuclei: NucleiArray) -> float | None:
    """The median µm per pixel over the rows, or None if no source states one."""
    sources = nuclei.sources
    unknown = [source.name for source in sources if source.mpp is None]
    if len(unknown) == len(sources):
        return None
    if unknown:
        known = next(source for source in sources if source.mpp is not None)
        raise ValueError(
            f"image {known.name!r} has a pixel size ({known.mpp:g} µm) but {unknown[0]!r} has none; "
            "pass mpp= when reading the images that state none"
        )
    counts = np.bincount(nuclei.codes)
    sizes = np.array([source.mpp for source in sources])
    return float(np.quantile(sizes, 0.5, weights=counts[counts > 0], method="inverted_cdf"))


def scale_between(own: float | None, wanted: float | None) -> float:
    """New pixels per old pixel; 1 if either size is unknown, or if they agree."""
    return 1.0 if own is None or wanted is None or abs(own / wanted - 1) <= TOLERANCE else own / wanted


def at_pixel_size(source: Source, mpp: float | None) -> Source:
    scale = scale_between(source.mpp, mpp)
    return source if scale == 1 else _ResampledSource(source, scale, mpp)


class _ResampledSource(Source):
    def __init__(self, original: Source, scale: float, mpp: float | None) -> None:
        self._original, self._scale = original, scale
        super().__init__(original.name, scaled_shape(original.shape, scale), mpp, original.key)

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, lambda: _resample_masks(self._original.masks, self._scale))

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return read_scaled(self._original.read, self._original.shape, self._scale, top, left, bottom, right)


def scaled_shape(shape: tuple[int, ...], scale: float) -> tuple[int, int]:
    return int(np.ceil(shape[0] * scale)), int(np.ceil(shape[1] * scale))


def read_scaled(read: Callable[..., np.ndarray], shape: tuple[int, ...], scale: float, *region: int) -> np.ndarray:
    """Any region of a scaled image, mirrored beyond its edge. `read` and `shape` are the original's."""
    if scale == 1:
        return read(*region)
    return read_mirrored(partial(read_resampled, read, scale), scaled_shape(shape, scale), *region)


def read_resampled(
    read: Callable[..., np.ndarray], scale: float, top: int, left: int, bottom: int, right: int
) -> np.ndarray:
    """A region of the image scaled by an antialiased bilinear filter.

    The weights come from absolute coordinates, so a pixel is the same in every region that holds it.
    """
    (rows, down), (columns, across) = _taps(top, bottom, scale), _taps(left, right, scale)
    y, x = int(rows[0]), int(columns[0])
    region = read(y, x, int(rows[-1]) + down.shape[1], int(columns[-1]) + across.shape[1])
    return _filter(region, rows - y, down, columns - x, across)


@kernel
def _taps(start: int, stop: int, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, the first old pixel that it reads, and the weights from there on."""
    radius = max(1.0, 1 / scale)
    firsts = np.empty(stop - start, np.int64)
    weights = np.empty((stop - start, int(np.ceil(2 * radius))), np.float32)
    for i in range(stop - start):
        centre = (start + i + 0.5) / scale - 0.5
        firsts[i] = np.floor(centre - radius) + 1
        total = 0.0
        for k in range(weights.shape[1]):
            weights[i, k] = max(0.0, 1 - abs(firsts[i] + k - centre) / radius)
            total += weights[i, k]
        for k in range(weights.shape[1]):
            weights[i, k] /= total
    return firsts, weights


@kernel
def _filter(
    image: np.ndarray, rows: np.ndarray, down: np.ndarray, columns: np.ndarray, across: np.ndarray
) -> np.ndarray:
    channels = image.shape[2]
    flat = image.reshape(len(image), -1)
    result = np.empty((len(rows), len(columns), channels), np.uint8)
    line = np.empty(flat.shape[1], np.float32)
    for y in range(len(rows)):
        line[:] = 0
        for k in range(down.shape[1]):
            weight, old = down[y, k], flat[rows[y] + k]
            for i in range(len(line)):
                line[i] += weight * np.float32(old[i])
        for x in range(len(columns)):
            for c in range(channels):
                value = np.float32(0.5)
                for k in range(across.shape[1]):
                    value += across[x, k] * line[np.uint64((columns[x] + k) * channels + c)]
                result[y, x, c] = value
    return result


def _resample_masks(masks: Masks, scale: float) -> Masks:
    parts = []
    for start in range(0, len(masks), 2**14):
        part = masks.take(np.arange(start, min(start + 2**14, len(masks))))
        scaled = Masks.from_runs(*_scale_runs(part.boxes, part.starts, part.runs, scale))
        parts.append(Masks(part.ids, scaled.boxes, scaled.starts, scaled.runs))
    return Masks.concatenate(parts)


@kernel
def _scale_runs(boxes: np.ndarray, starts: np.ndarray, runs: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Filter each mask as the image is, and keep the new pixels that are at least half covered."""
    found = []
    for i in range(len(boxes)):
        top, left = int(boxes[i, 0] * scale), int(boxes[i, 1] * scale)
        rows, down = _taps(top, int(np.ceil(boxes[i, 2] * scale)), scale)
        columns, across = _taps(left, int(np.ceil(boxes[i, 3] * scale)), scale)
        y, x, own = rows[0], columns[0], runs[starts[i] : starts[i + 1]]
        mask = np.zeros((rows[-1] + down.shape[1] - y, columns[-1] + across.shape[1] - x), np.uint8)
        paint(mask, own, boxes[i, 0] - y, boxes[i, 1] - x, 255)
        cover = _filter(mask.reshape((*mask.shape, 1)), rows - y, down, columns - x, across)
        threshold = min(128, cover.max())  # a nucleus thinner than a new pixel must not vanish
        for row in range(len(rows)):
            first = -1
            for column in range(len(columns) + 1):
                inside = column < len(columns) and cover[row, column, 0] >= threshold
                if inside and first < 0:
                    first = column
                elif not inside and first >= 0:
                    found.append((i, top + row, left + first, left + column))
                    first = -1
    table = np.array(found)
    return table[:, 0].copy(), table[:, 1:].astype(np.int32)
