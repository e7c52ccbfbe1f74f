"""Images and masks at another pixel size."""

import numpy as np

from .._cache import MASKS
from ..images import TOLERANCE, Image, Resampled, scale_between
from ..masks import Masks, scale_masks
from ..table import NucleiArray, Source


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


def at_pixel_size(source: Source, mpp: float | None, pyramid: bool = False, *, tolerance: float = TOLERANCE) -> Source:
    """A source whose pixels and masks have this size; see `Image.at`."""
    if scale_between(source.mpp, mpp, tolerance) == 1:
        return source
    return _ResampledSource(source, source.image.at(mpp, pyramid, tolerance=tolerance), mpp)


class _ResampledSource(Source):
    def __init__(self, original: Source, resampled: Resampled, mpp: float | None) -> None:
        self._original, self._resampled = original, resampled
        super().__init__(original.name, resampled.shape, mpp, original.key, resampled.scale, resampled.level)

    @property
    def masks(self) -> Masks:
        return MASKS.get(self.key, lambda: scale_masks(self._original.masks, self._resampled.scale))

    @property
    def image(self) -> Image:
        return self._resampled.image

    def read(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self._resampled.read(top, left, bottom, right)
