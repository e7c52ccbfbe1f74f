"""The encoder that `NucleiClassifier` takes by default."""

from typing import Annotated, Any, ClassVar

import numpy as np

from .._jit import fast_kernel
from .._records import record
from ..features import FEATURE_NAMES
from ..table import NucleiArray
from ._base import Chunks, Encoder
from ._manual import ManualEncoder
from ._neighbour_groups import neighbour_groups
from ._pretrained import PretrainedEncoder

N_NEIGHBORS, TEMPERATURE = 10, 0.3
COLOUR_WEIGHT = 0.06  # of each column, beside an encoding of unit length
# What the mean and the deviation of a channel over a nucleus usually are, and how much they vary, where white is 1.
USUAL = {"mean": (0.5, 0.12), "std": (0.09, 0.03)}


@record("blend")
class Blend:
    """Averages a nucleus with its neighbours, each weighted by ``exp(dot product with it / temperature)``."""

    n_neighbors: Annotated[int, "n_neighbors"]
    temperature: Annotated[float, "temperature"]


@record("colour_columns")
class ColourColumns:
    """Some of the manual features, on a fixed scale."""

    columns: Annotated[np.ndarray, "columns"]
    mean: Annotated[np.ndarray, "mean"]
    scale: Annotated[np.ndarray, "scale"]

    def apply(self, measured: np.ndarray) -> np.ndarray:
        return (measured[:, self.columns] - self.mean) / self.scale


class CellTypeEncoder(Encoder):
    """`PretrainedEncoder()`, made to tell types of cell apart from few labels. It needs no training.

    Each nucleus's encoding is averaged with those of its ten nearest neighbours, each of which counts by how much it
    resembles that nucleus. That steadies a sheet of one type, and leaves a lone cell in it much as it was. Sixteen
    columns follow with the colour of the nucleus and its rim, which the tissue network was taught to ignore.

    Neighbours are the other nuclei of the same image, whether or not they are rows of `X`.

    Parameters
    ----------
    mpp : float, optional
        µm per pixel of the crops and images that state none.
    device : str, default="auto"
    verbose : bool, default=True
        Show a progress bar when the work takes more than a moment.

    Attributes
    ----------
    encoder_ : PretrainedEncoder
    """

    _saved: ClassVar = Encoder._saved | {
        "encoder": "encoder_",
        "blend": "blend_",
        "manual": "manual_",
        "colour": "colour_",
    }

    def __init__(self, *, mpp: float | None = None, device: str = "auto", verbose: bool = True) -> None:
        self.mpp = mpp
        self.device = device
        self.verbose = verbose

    def _needs_size(self) -> bool:
        return True

    def _fit(self, nuclei: NucleiArray, y: Any, **params: Any) -> None:
        self.encoder_ = PretrainedEncoder(device=self.device, verbose=self.verbose).fit(nuclei)
        self.manual_ = ManualEncoder(standardize=False).fit(nuclei)
        self.mpp_ = self.manual_.mpp_ = self.encoder_.mpp_  # so that nothing depends on the images of the fit
        self.blend_ = Blend(N_NEIGHBORS, TEMPERATURE)
        usual = {name: USUAL[part] for name in FEATURE_NAMES for part in name.split("_") if part in USUAL}
        mean, spread = np.array(list(usual.values()), np.float32).T
        columns = np.array([FEATURE_NAMES.index(name) for name in usual])
        self.colour_ = ColourColumns(columns, mean.copy(), spread / np.float32(COLOUR_WEIGHT))
        self.feature_names_out_ = np.array([*self.encoder_.get_feature_names_out(), *usual], object)

    def _encode(self, nuclei: NucleiArray) -> Chunks:
        self.encoder_.set_params(device=self.device, verbose=self.verbose)
        for rows, needed, own, means in neighbour_groups(nuclei, self.blend_.n_neighbors):
            encodings = self.encoder_._transform(needed)
            blended = _blended(encodings, own, means.indptr, means.indices, self.blend_.temperature)
            yield rows, np.hstack([blended, self.colour_.apply(self.manual_._transform(nuclei[rows]))])


@fast_kernel
def _blended(
    encodings: np.ndarray, own: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, temperature: float
) -> np.ndarray:
    """Weights are taken relative to a nucleus's own, which is therefore 1."""
    blended = encodings[own]
    for i, nucleus in enumerate(own):
        total, own_likeness = 1.0, _dot(encodings[nucleus], encodings[nucleus])
        for other in neighbours[starts[i] : starts[i + 1]]:
            weight = np.exp((_dot(encodings[nucleus], encodings[other]) - own_likeness) / temperature)
            total += weight
            for column in range(encodings.shape[1]):
                blended[i, column] += weight * encodings[other, column]
        blended[i] /= total
    return blended


@fast_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
