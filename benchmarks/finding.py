"""How well `find_nuclei` finds, outlines and types nuclei.

With --validation, only images that defaults may be chosen on are scored.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsClassifier

import nuclei_features as nf
from pretraining import sets

from . import tables
from .common import report
from .segmentation_metrics import detection_f1, panoptic_quality

RADIUS = 3  # µm, within which centres match
BROAD = {"epithelial": "epithelial", "inflammatory": "immune", "fibroblast": "stromal"}


def find(field, **options):
    return nf.find_nuclei(field.pixels, mpp=field.mpp, verbose=False, **options)


def score_outlines(name, fields, least_f1=None, least_pq=None):
    found = [find(field) for field in fields]
    centres = [table[["x", "y"]].to_numpy() for table in found]
    f1 = detection_f1([field.points for field in fields], centres, RADIUS / fields[0].mpp)
    report(f"{name}, detection F1, %", 100 * f1, at_least=least_f1)
    if fields[0].instances is not None:
        pairs = zip(fields, (table["nucleus"].array.sources[0].masks for table in found), strict=True)
        quality = np.mean([panoptic_quality(field.instances, masks) for field, masks in pairs])
        report(f"{name}, PQ, %", 100 * quality, at_least=least_pq)


def score_types(fields):
    """At the points of CRCHisto's three types that we have too."""
    points = (pd.DataFrame(field.points, columns=["x", "y"]).assign(type=field.types) for field in fields)
    table = pd.concat([find(field, points=own) for field, own in zip(fields, points, strict=True)])
    true = table["type"].map(BROAD).dropna()
    report("CRCHisto, three types, %", 100 * np.mean(table.loc[true.index, "predicted_type"] == true), at_least=88)
    report("  commonest class, %", 100 * true.value_counts(normalize=True).max())


def score_encoder(train, test):
    """kNN on found outlines, each typed as the true nucleus within reach, beside kNN on the true outlines of those."""

    def matched(field):
        found, true = find(field), tables.table_of([field])
        distances, nearest = KDTree(field.points).query(found[["x", "y"]])
        true = true.iloc[nearest[distances <= RADIUS / field.mpp]]
        return true, found[distances <= RADIUS / field.mpp].assign(type=true["type"].to_numpy())

    sides = [list(map(pd.concat, zip(*map(matched, fields), strict=True))) for fields in (train, test)]
    for encoder in (nf.PretrainedEncoder(), nf.ManualEncoder()):
        scores = []
        for known, unknown in zip(*sides, strict=True):
            probe = KNeighborsClassifier(50).fit(encoder.fit_transform(known), known["type"])
            scores.append(100 * probe.score(encoder.transform(unknown), unknown["type"]))
        report(f"{encoder}, {scores[0]:.1f} on true outlines; found ones lose", scores[0] - scores[1], at_most=2)
    report("  commonest class, %", 100 * unknown["type"].value_counts(normalize=True).max())


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parts", nargs="+", choices=("outlines", "types", "encoder"))
    tables.add_folders(options, *tables.SETS, "monuseg")
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    split = "validation" if args.validation else "test"
    if "outlines" in args.parts:
        if args.monuseg and not args.validation:
            score_outlines("MoNuSeg", sets.monuseg(args.monuseg), 88, 58)
        if args.consep:
            score_outlines("CoNSeP", sets.consep(args.consep, split), 79, 50)
        if args.brca:
            score_outlines("BRCA-M2C", sets.brca(args.brca, split))
    if "types" in args.parts and args.crchisto:
        score_types(sets.crchisto(args.crchisto, "train" if args.validation else "test"))
    if "encoder" in args.parts and args.consep:
        score_encoder(sets.consep(args.consep, "train"), sets.consep(args.consep, split))
