from ._base import Phenotyper as Phenotyper
from ._base import is_fitted as is_fitted
from ._base import learns_from_labels as learns_from_labels
from ._classifier import NucleiClassifier as NucleiClassifier
from ._clusterer import NucleiClusterer as NucleiClusterer
from ._sample import Quotas as Quotas
from ._sample import draw_rows as draw_rows
