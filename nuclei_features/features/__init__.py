"""Hand-crafted features, as numba kernels: the 68 of Naylor et al., and five families of measurements in µm."""

from ._crowding import Crowding
from ._cytoplasm import Cytoplasm
from ._family import Family, Specimen
from ._geometry import Shape
from ._measure import DILATION, FEATURE_NAMES, measure
from ._stains import Stains
from ._texture import Texture
from ._unmixing import Unmixing

__all__ = [
    "DILATION",
    "FEATURE_NAMES",
    "Crowding",
    "Cytoplasm",
    "Family",
    "Shape",
    "Specimen",
    "Stains",
    "Texture",
    "Unmixing",
    "measure",
]
