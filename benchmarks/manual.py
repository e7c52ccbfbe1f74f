"""The manual features beside their peers, from arrays to features, on one thread and CoNSeP's test images."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"

import warnings

import numpy as np
from cp_measure.bulk import get_core_measurements
from nyxus import Nyxus
from skimage.color import rgb2gray
from skimage.measure import regionprops_table

import nuclei_features as nf

from .common import best_times, consep_test_pairs, parser, report, table_of_pairs

NYXUS = ["MEAN", "STANDARD_DEVIATION", "AREA_PIXELS_COUNT", "BBOX_WIDTH", "BBOX_HEIGHT", "ELONGATION", "CIRCULARITY"]
PROPERTIES = ["area", "bbox", "axis_major_length", "axis_minor_length", "perimeter", "intensity_mean", "intensity_std"]


def ours(pairs):
    return nf.ManualEncoder(standardize=False, n_jobs=1).fit_transform(table_of_pairs(pairs))


def nyxus(pairs):
    engine = Nyxus([*NYXUS, "*ALL_GLCM*"], n_feature_calc_threads=1)
    return [
        engine.featurize((255 * rgb2gray(image)).astype(np.uint32), labels.astype(np.uint32)) for image, labels in pairs
    ]


def cp_measure(pairs):
    groups = [get_core_measurements()[name] for name in ("intensity", "sizeshape", "texture", "granularity")]
    with warnings.catch_warnings(action="ignore"):
        return [measure(labels, rgb2gray(image)) for image, labels in pairs for measure in groups]


def regionprops(pairs):
    return [regionprops_table(labels, image, PROPERTIES) for image, labels in pairs]


pairs = consep_test_pairs(parser(__doc__).parse_args().data)
n = len(ours(pairs))
cp_measure(pairs[:1])  # which compiles its kernels
times = best_times({"ours": lambda: ours(pairs)}, 10)
times |= best_times({peer.__name__: lambda peer=peer: peer(pairs) for peer in (nyxus, regionprops, cp_measure)}, 1)
for name, seconds in times.items():
    print(f"{name}: {n / seconds:,.0f} nuclei/s; ours on one thread is {seconds / times['ours']:.1f} times that")
report("times as fast as Nyxus", times["nyxus"] / times["ours"], at_least=25)
