"""The encoder of measurements in µm and optical density."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ..features import Crowding, Cytoplasm, Family, Shape, Specimen, Stains, Texture, Unmixing
from ..table import NucleiArray
from ..views.resample import pixel_size
from ..views.tiles import Tile
from ._measuring import MeasuringEncoder

FAMILIES = ("shape", "stains", "texture", "cytoplasm", "crowding")
LONGEST_UM = 50


class MorphologyEncoder(MeasuringEncoder):
    """Measurements with a name and a unit: µm and optical density. It needs neither training nor torch.

    Every image is measured in its own pixels, so its pixel size must be known. Other nuclei are always all those of
    the image, whether or not they are rows of `X`.

    Parameters
    ----------
    families : str or sequence of str, default=all five
        Any of "shape", "stains", "texture", "cytoplasm" and "crowding". Their columns come in the order given.
    standardize : bool, default=True
        Scale each column by the mean and deviation seen in `fit` (over at most 200,000 nuclei).
        False gives the measurements in their units.
    stains : sequence of str, or dict, default=("hematoxylin", "eosin", "dab")
        The two or three stains to separate. A dict gives each a name of yours, and its optical density in red,
        green and blue. Texture is measured on the first.
    texture_um : sequence of float, default=(0.5, 1, 2)
        The distances between the pixels that the texture features compare.
    ring_um : float, default=2
        The width of the ring that stands for the cytoplasm.
    mpp : float, optional
        µm per pixel of the crops and images that state none.
    n_jobs : int, default=-1
        The number of threads; -1 is all the cores that this process may use.

    Attributes
    ----------
    mean_, scale_ : arrays of shape (n_features,)
    mpp_ : float
        The median pixel size in `fit`. No image is resampled to it.
    """

    _saved: ClassVar = MeasuringEncoder._saved | {"families": "families_"}

    def __init__(
        self,
        families: str | Sequence[str] = FAMILIES,
        *,
        standardize: bool = True,
        stains: Sequence[str] | Mapping[str, Sequence[float]] = ("hematoxylin", "eosin", "dab"),
        texture_um: Sequence[float] = (0.5, 1, 2),
        ring_um: float = 2,
        mpp: float | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.families = families
        self.standardize = standardize
        self.stains = stains
        self.texture_um = texture_um
        self.ring_um = ring_um
        self.mpp = mpp
        self.n_jobs = n_jobs

    def _size_to_work_at(self, nuclei: NucleiArray) -> float:
        if (size := pixel_size(nuclei)) is None:
            raise ValueError(
                f"{type(self).__name__} measures in µm, but image {nuclei.sources[0].name!r} states no pixel size; "
                "pass mpp= (--mpp), in µm per pixel: about 0.25 at 40×, and 0.5 at 20×"
            )
        return size

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> np.ndarray | None:
        unmixing = Unmixing.of(self.stains)
        known: dict[str, Family] = {
            "shape": Shape(),
            "stains": Stains(unmixing),
            "texture": Texture(unmixing, _lengths("texture_um", self.texture_um)),
            "cytoplasm": Cytoplasm(unmixing, _length("ring_um", self.ring_um)),
            "crowding": Crowding(),
        }
        names = _as_list(self.families)
        if not names or not all(name in FAMILIES for name in names):
            raise ValueError(f"families is {self.families!r}, but must be one of {FAMILIES}, or a list of them")
        self.families_ = [known[name] for name in dict.fromkeys(names)]
        return self._fit_columns(nuclei, [column for family in self.families_ for column in family.names])

    def _measure(self, tile: Tile) -> np.ndarray:
        assert tile.source.mpp is not None  # `fit` and `transform` refuse any other
        specimen = Specimen(tile, tile.source.mpp, max(family.margin_um for family in self.families_))
        return np.hstack([family.measure(specimen) for family in self.families_], dtype=np.float32)


def _as_list(values: Any) -> list[Any]:
    """From one value, or a sequence of them."""
    return np.ravel(np.array(values, object)).tolist()


def _length(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) <= LONGEST_UM):
        raise ValueError(f"{name} has {value!r}, but a length in µm must be above 0 and at most {LONGEST_UM}")
    return float(value)


def _lengths(name: str, values: Any) -> list[float]:
    if not (lengths := [_length(name, value) for value in _as_list(values)]):
        raise ValueError(f"{name} is empty; pass one or more lengths in µm")
    return list(dict.fromkeys(lengths))
