"""Whether the encoding holds more than it was taught, and whether it depends on where a nucleus lies."""

import argparse

import numpy as np
from sklearn.metrics import balanced_accuracy_score, pairwise_distances_argmin, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

import nuclei_features as nf
from nuclei_features.images import Image
from nuclei_features.masks import Segmentation
from nuclei_features.selection._scores import linear_probe
from nuclei_features.table import ImageSource, concat_tables, make_table
from pretraining import sets

from . import tables
from .common import report

SHIFTS = ((3, 5), (7, 2))


def untaught_task(folder):
    """Atypical against normal mitoses among TUPAC16's crops, in five folds by slide."""
    crops, slides = sets.breast_crops(folder, "TUPAC16")
    table = tables.table_of(crops, radius=24)
    is_atypical, found = table["type"].to_numpy() == "Atypical", {}
    for model in ("resnet18", "pathology"):
        features = nf.PretrainedEncoder(model).fit_transform(table)
        scores = cross_val_predict(
            linear_probe(), features, is_atypical, groups=slides, cv=GroupKFold(5), method="decision_function"
        )
        found[model] = roc_auc_score(is_atypical, scores)
        print(
            f"{model}: AUC {found[model]:.3f}, accuracy {np.mean((scores > 0) == is_atypical):.1%}, balanced "
            f"{balanced_accuracy_score(is_atypical, scores > 0):.1%}; commonest class {1 - is_atypical.mean():.1%}"
        )
    report("AUC over ResNet-18's, points", 100 * (found["pathology"] - found["resnet18"]), at_least=0)


def shifted(table, down, across):
    """The same masks on images with more pixels above and to the left, so that all lies elsewhere on a grid."""
    parts = []
    for source, _ in table["nucleus"].array.by_source():
        pixels = np.pad(source.read(0, 0, *source.shape), [(down, 0), (across, 0), (0, 0)], "symmetric")
        masks = source.masks.shifted(across, down)
        parts.append(make_table(ImageSource(Image(pixels, source.name, source.mpp), masks), Segmentation(masks)))
    return concat_tables(parts)


def shifts(name, fields):
    table = tables.table_of(fields)
    encoders = {"pathology": nf.PretrainedEncoder(), "resnet18": nf.PretrainedEncoder("resnet18")}
    for title, encoder in (encoders | {"bt": nf.BTEncoder(sdcl=True, max_epochs=3, random_state=0)}).items():
        features = encoder.fit_transform(table)
        moved = [encoder.transform(shifted(table, *shift)) for shift in SHIFTS]
        kept = np.mean([pairwise_distances_argmin(own, features) == np.arange(len(table)) for own in moved])
        report(f"{name}, {title}: rows that stay nearest to their own, %", 100 * kept, at_least=99)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    tables.add_folders(options, "consep", "brca", "crops")
    args = options.parse_args()
    if args.crops:
        untaught_task(args.crops)
    for name, read in (("consep", sets.consep), ("brca", sets.brca)):
        if folder := vars(args)[name]:
            shifts(name, read(folder, "validation"))
