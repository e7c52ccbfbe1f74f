"""What RP-DAC does for the mitosis detector across scanners.

The detector is fitted on the training frames and on crops of MIDOG++'s three breast scanners. Half of TUPAC16's slides
join them without annotations, as the paper's unlabelled scanner did; the other half are scored, and so are the
held-out frames. The probe tells those five domains apart from the neck's features of patches that the fit never saw.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nuclei_features as nf
from nuclei_features.images import Image
from nuclei_features.mitosis import read_annotations, score_points
from nuclei_features.nn import as_batch
from pretraining import sets

from .common import RESULTS, parser

FRAME_MPP, SLIDES_OF_A_SCANNER, CROPS_OF_A_DOMAIN, PATCH = 0.227, 50, 150, 64
FOLDER = RESULTS / "rpdac"


def images_table(frames, crops_folder):
    """A row for each frame and crop, with its `domain` and whether it is `held` out."""
    frames = frames[frames["split"] != "test"]
    held = (frames["split"] == "validation") | (frames["slide"] == "H03")
    parts = [frames.assign(pixels=frames["path"], mpp=FRAME_MPP, domain="frames", held=held)]
    for dataset in ("MIDOG21", "TUPAC16"):
        crops, slides = sets.breast_crops(crops_folder, dataset)
        part = pd.DataFrame([(c.pixels, c.points, c.mpp) for c in crops], columns=["pixels", "points", "mpp"])
        numbers = np.array([int(slide.split(".")[0].split("_")[0]) for slide in slides])
        scanners = (numbers - 1) // SLIDES_OF_A_SCANNER
        part = part.assign(slide=dataset + slides.astype(object), held=numbers % 2 == 0)
        part["domain"] = [f"{dataset}-{scanner}" for scanner in scanners] if dataset == "MIDOG21" else dataset
        parts.append(part.sample(frac=1, random_state=0).groupby(["domain", "held"]).head(CROPS_OF_A_DOMAIN * 2))
    return pd.concat(parts, ignore_index=True)[["pixels", "points", "mpp", "slide", "domain", "held"]]


def domain_probe(detector, held):
    """Balanced accuracy, in folds of slides, from a patch on one mitosis of each image."""
    held, patches = held.groupby("domain").head(CROPS_OF_A_DOMAIN), []
    for row in held.itertuples():
        image = Image(row.pixels, mpp=row.mpp).at(detector.resolution)
        patches.append(image.around(image.to_working(row.points[0]).round(), PATCH))
    with torch.inference_mode():
        levels = detector.network_.features(as_batch(np.stack(patches)))
    features = torch.cat([level.mean(dim=(2, 3)) for level in levels], dim=1).numpy()
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000, class_weight="balanced"))
    folds = {"groups": held["slide"], "cv": StratifiedGroupKFold(3), "scoring": "balanced_accuracy"}
    return cross_val_score(probe, features, held["domain"], **folds).mean()


def run(table, backbone, weight, seed):
    is_frame, is_tupac = table["domain"] == "frames", table["domain"] == "TUPAC16"
    known = table[~table["held"] | is_frame]
    points = [None if hidden else own for own, hidden in zip(known["points"], is_tupac[known.index], strict=True)]
    detector = nf.MitosisDetector(backbone=backbone, domain_weight=weight, random_state=seed, verbose=False)
    detector.fit(known["pixels"], points, known["domain"], mpp=known["mpp"], held_out=known["held"])
    unseen = table[table["held"] & is_tupac]
    found = detector.predict(unseen["pixels"], mpp=unseen["mpp"], threshold=0)
    tupac = score_points(list(unseen["points"]), found, threshold=detector.threshold_)
    scores = {f"frames: {name}": detector.validation_[name] for name in ("f1", "average_precision")}
    scores |= {f"TUPAC16: {name}": tupac[name] for name in ("recall", "average_precision")}
    return scores | {"probe": domain_probe(detector, table[table["held"]])}


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--crops", type=Path, required=True, help="the folder of AMi-Br_Benchmark")
    options.add_argument("--backbone", default="mitosis")
    options.add_argument("--weights", type=float, nargs="+", default=[0, 1])
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    args = options.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    table, runs = images_table(read_annotations(args.data / "mitoses.csv", args.data / "frames"), args.crops), {}
    for seed in args.seeds:
        for weight in args.weights:
            path = FOLDER / f"{args.backbone}-{weight:g}-{seed}.json"
            if not path.exists():
                path.write_text(json.dumps(run(table, args.backbone, weight, seed), default=float))
            runs[weight, seed] = json.loads(path.read_text())
    print(pd.DataFrame(runs).T.sort_index().rename_axis(["domain_weight", "seed"]).round(3).to_string())
