"""The manual features beside their peers, from arrays to features, on CoNSeP's test images."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from cp_measure.bulk import get_core_measurements
from nyxus import Nyxus
from skimage.color import rgb2gray
from skimage.measure import regionprops_table

import nuclei_features as nf

from .common import best_times, consep_test_pairs, parser, report

NYXUS = ["MEAN", "STANDARD_DEVIATION", "AREA_PIXELS_COUNT", "BBOX_WIDTH", "BBOX_HEIGHT", "ELONGATION", "CIRCULARITY"]
PROPERTIES = ["area", "bbox", "axis_major_length", "axis_minor_length", "perimeter", "intensity_mean", "intensity_std"]


def ours(pairs, threads=1):
    table = pd.concat([nf.extract_nuclei(*pair, name=str(i)) for i, pair in enumerate(pairs)])
    return nf.ManualEncoder(standardize=False, n_jobs=threads).fit_transform(table)


def ours_an_image_a_thread(pairs):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda pair: ours([pair]), pairs))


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
times = best_times(
    {
        "ours": lambda: ours(pairs),
        "ours, n_jobs=2": lambda: ours(pairs, 2),
        "ours, an image a thread": lambda: ours_an_image_a_thread(pairs),
    },
    10,
)
times |= best_times({peer.__name__: lambda peer=peer: peer(pairs) for peer in (nyxus, regionprops, cp_measure)}, 1)
for name, seconds in times.items():
    print(f"{name}: {n / seconds:,.0f} nuclei/s; ours on one thread is {seconds / times['ours']:.1f} times that")
report("times as fast as Nyxus", times["nyxus"] / times["ours"], at_least=25)
report("gain from n_jobs=2", times["ours"] / times["ours, n_jobs=2"], at_least=1.7)
