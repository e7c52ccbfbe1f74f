"""`MorphologyEncoder` beside cp_measure and Nyxus, family by family, on one thread and CoNSeP's test images.

Ours is timed from RGB and a label image to the features. The peers cannot separate stains, so they are given the three
stains' images, and that work is not counted. Last comes how far each column moves in a 20× copy of the images.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"

import time
from functools import partial

import numpy as np
import pandas as pd
from cp_measure.bulk import get_core_measurements, get_multimask_measurements
from nyxus import Nyxus
from PIL import Image
from skimage.color import rgb2hed
from skimage.segmentation import relabel_sequential

import nuclei_features as nf

from .common import consep_test_pairs, parser, report, table_of_pairs

MPP = 0.25
DISTANCES = (2, 4, 8)  # px: 0.5, 1 and 2 µm
SHARED = ["shape", "stains", "texture"]
NYXUS = {
    "shape": "AREA_PIXELS_COUNT PERIMETER MAJOR_AXIS_LENGTH MINOR_AXIS_LENGTH STAT_FERET_DIAM_MAX STAT_FERET_DIAM_MIN "
    "SOLIDITY ECCENTRICITY CIRCULARITY",
    "stains": "MEAN STANDARD_DEVIATION P10 P25 MEDIAN P75 P90 FRAC_AT_D",
    "texture": "GLCM_ASM GLCM_CONTRAST GLCM_CORRELATION GLCM_VARIANCE GLCM_IDM GLCM_SUMAVERAGE GLCM_SUMVARIANCE "
    "GLCM_SUMENTROPY GLCM_JE GLCM_DIFVAR GLCM_DIFENTRO GLCM_INFOMEAS1 GLCM_INFOMEAS2",
    "crowding": "NUM_NEIGHBORS CLOSEST_NEIGHBOR1_DIST CLOSEST_NEIGHBOR2_DIST",
}


def ours(family, pairs, mpp=MPP):
    encoder = nf.MorphologyEncoder(family, standardize=False, n_jobs=1).set_output(transform="pandas")
    return encoder.fit_transform(table_of_pairs(pairs, mpp))


def cp_measure(family, pairs):
    core = get_core_measurements(sanitize=False)
    for stains, labels in pairs:
        if family == "shape":
            core["sizeshape"](labels, None, new_features=False), core["feret"](labels, None)
        elif family == "stains":
            for stain in stains:
                core["intensity"](labels, stain, edge_measurements=False)
                core["radial_distribution"](labels, stain, bin_count=3)
        elif family == "texture":
            for distance in DISTANCES:
                core["texture"](labels, stains[0], scale=distance, gray_levels=32)
        else:
            get_multimask_measurements()["neighbors"](labels, labels, "Within a specified distance", 5)


def nyxus(family, pairs):
    engine = Nyxus(NYXUS[family].split(), n_feature_calc_threads=1, coarse_gray_depth=32)
    for distance in DISTANCES if family == "texture" else DISTANCES[:1]:
        engine.set_metaparam(f"glcm/offset={distance}")
        for stains, labels in pairs:
            for stain in stains if family == "stains" else stains[:1]:
                engine.featurize(stain, labels)


def cpu_seconds(work, pairs, rounds):
    """The least of some rounds, after one on a corner of an image, in which a library compiles its kernels."""
    work([corner(*pairs[0])])
    times = []
    for _ in range(rounds):
        started = time.process_time()
        work(pairs)
        times.append(time.process_time() - started)
    return min(times)


def corner(pixels, labels):
    pixels = pixels[:300, :300] if pixels.shape[-1] == 3 else pixels[:, :300, :300]
    return pixels.copy(), relabel_sequential(labels[:300, :300])[0]


def compare_speed(pairs, rounds):
    # Each stain from 0 to 1 over the densities that our grey levels span.
    stains = [
        ((rgb2hed(image) * 6 / 1.6).clip(max=1).transpose(2, 0, 1).astype(np.float32, order="C"), labels)
        for image, labels in pairs
    ]
    whole = [((1000 * planes + 1).astype(np.uint32), labels.astype(np.uint32)) for planes, labels in stains]
    seconds = pd.DataFrame(
        {
            rival.__name__: {family: cpu_seconds(partial(rival, family), given, n) for family in NYXUS}
            for rival, given, n in ((ours, pairs, rounds), (cp_measure, stains, rounds), (nyxus, whole, 1))
        }
    )
    together = "shape, stains and texture"
    seconds.loc[together] = seconds.loc[SHARED].sum()
    seconds.loc[together, "ours"] = cpu_seconds(partial(ours, SHARED), pairs, rounds)
    seconds.loc["all five", "ours"] = cpu_seconds(partial(ours, nf.MorphologyEncoder().families), pairs, rounds)
    ratios = seconds[["cp_measure", "nyxus"]].min(axis=1) / seconds["ours"]
    rates = sum(labels.max() for _, labels in pairs) / seconds
    print("nuclei/s", rates.round().assign(times=ratios.round(1)).to_string(), sep="\n")
    report(f"times as fast as the faster peer on {together}", ratios[together], at_least=5)


def compare_magnifications(pairs):
    halved = [(np.asarray(Image.fromarray(image).reduce(2)), labels[::2, ::2]) for image, labels in pairs]
    fine, coarse = ours(["shape", "stains"], pairs), ours(["shape", "stains"], halved, 2 * MPP)
    changes = 100 * (coarse - fine) / fine.median()
    table = pd.DataFrame({"median change": changes.median(), "median size of the change": changes.abs().median()})
    print("At 20×, in % of the median at 40×", table.astype(float).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--rounds", type=int, default=3)
    options.add_argument("--images", type=int, help="use only the first so many")
    args = options.parse_args()
    pairs = [(image, relabel_sequential(labels)[0]) for image, labels in consep_test_pairs(args.data)[: args.images]]
    compare_speed(pairs, args.rounds)
    compare_magnifications(pairs)
