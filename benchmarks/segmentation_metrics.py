"""How well found nuclei agree with true ones."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from nuclei_features.masks import Masks


def count_matches(true: np.ndarray, found: np.ndarray, radius: float) -> int:
    """The most pairs of a true and a found centre within `radius`, with each centre in one pair at most."""
    pairs = KDTree(true).sparse_distance_matrix(KDTree(found), radius, output_type="ndarray")
    graph = sparse.csr_array((np.ones(len(pairs)), (pairs["i"], pairs["j"])), shape=(len(true), len(found)))
    return int((maximum_bipartite_matching(graph) >= 0).sum())


def detection_f1(true: list[np.ndarray], found: list[np.ndarray], radius: float) -> float:
    """Over the centres of all images together."""
    matches = sum(count_matches(*pair, radius) for pair in zip(true, found, strict=True))
    return 2 * matches / sum(map(len, [*true, *found]))


def panoptic_quality(instances: np.ndarray, found: Masks) -> float:
    """Of one image: the summed IoU of the pairs where it is over 0.5, divided by the mean number of nuclei.

    `instances` is a label image. Found masks may overlap, and a true nucleus counts its best one.
    """
    areas = np.bincount(instances.ravel())
    best = np.zeros(len(areas))
    for i, (top, left, bottom, right) in enumerate(found.boxes):
        under = instances[top:bottom, left:right][found.dense(i)]
        ids, shared = np.unique(under[under > 0], return_counts=True)
        best[ids] = np.maximum(best[ids], shared / (areas[ids] + len(under) - shared))
    return float(2 * best[best > 0.5].sum() / (np.count_nonzero(areas[1:]) + len(found)))
