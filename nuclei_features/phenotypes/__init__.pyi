from ._classifier import NucleiClassifier as NucleiClassifier
from ._clusterer import NucleiClusterer as NucleiClusterer
from ._sample import Quotas as Quotas
from ._sample import draw_rows as draw_rows
