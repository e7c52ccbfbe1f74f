"""The mitosis detector on MITOS-ATYPIA 14: its F1, what each part adds, and its speed. Slides are the domains.

A run trains on the training slides and takes its threshold from the validation slides. With --validation no test
frame is read, and the largest training slide but one is held out as well, so that there is more to judge by.
Finished runs are kept in `results/`, so several processes can share the work.
"""

import json

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nuclei_features as nf
from nuclei_features.images import as_images
from nuclei_features.mitosis import read_annotations, score_points
from nuclei_features.mitosis._metric import best_threshold
from nuclei_features.nn import as_batch

from .common import RESULTS, best_times, parser, peak_gib, report, timed, with_spread

MPP = 0.227
FOLDER = RESULTS / "mitosis"
ALL_PARTS = {"gates": True, "domain_weight": 1}
VARIANTS = {
    "default": {},
    "all-parts": ALL_PARTS,
    "no-rpdac": ALL_PARTS | {"domain_weight": 0},
    "no-stains": ALL_PARTS | {"stain_augmentation": False},
    "no-gates": ALL_PARTS | {"gates": False},
    "csp": ALL_PARTS | {"backbone": "csp"},
}


def slide_probe(detector, frames):
    """How well a linear classifier tells the slide from the neck's mean features of a patch, in folds of frames."""
    random, features = np.random.default_rng(0), []
    frames = frames[frames.groupby("slide")["slide"].transform("size") >= 10].groupby("slide").head(12)
    for image in (own.at(detector.resolution) for own in as_images(frames["path"], MPP, None)):
        patches = np.stack([image.around(point, 64) for point in random.uniform(0, image.shape[::-1], (20, 2))])
        with torch.inference_mode():
            features.append(
                torch.cat([level.mean(dim=(2, 3)) for level in detector.network_.features(as_batch(patches))], 1)
            )
    slides, groups = frames["slide"].to_numpy().repeat(20), np.arange(len(frames)).repeat(20)
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    return cross_val_score(probe, torch.cat(features).numpy(), slides, groups=groups, cv=StratifiedGroupKFold(3)).mean()


def run(params, seed, table, validation):
    known, test = table[table["split"] != "test"], table[table["split"] == "test"]
    held = (known["split"] == "validation") | (validation & (known["slide"] == "H03"))
    detector = nf.MitosisDetector(mpp=MPP, random_state=seed, verbose=False, **params)
    _, seconds = timed(detector.fit, known["path"], known["points"], known["slide"], held_out=held)
    scores = {"fit seconds": seconds, "threads": torch.get_num_threads(), "peak GiB": peak_gib()}
    scores |= {"threshold": detector.threshold_, "slide probe": slide_probe(detector, known[~held])}
    scores |= {f"validation {name}": detector.validation_[name] for name in ("f1", "average_precision")}
    if not validation:
        test = test.assign(found=pd.Series(detector.predict(test["path"], threshold=0), test.index, dtype=object))
        for slide, own in test.groupby("slide"):
            scores[f"test f1, {slide}"] = score_points(own["points"], own["found"], threshold=detector.threshold_)["f1"]
        found = score_points(test["points"], test["found"], threshold=detector.threshold_)
        scores |= {f"test {name}": found[name] for name in ("f1", "precision", "recall", "average_precision")}
    if params in ({}, ALL_PARTS):
        detector.set_params(mirror=False)
        points, found = known["points"][held], detector.predict(known["path"][held], threshold=0)
        threshold = best_threshold(points, found)
        scores["unmirrored validation f1"] = score_points(points, found, threshold=threshold)["f1"]
        if not validation:
            found = detector.predict(test["path"], threshold=threshold)
            scores["unmirrored test f1"] = score_points(test["points"], found)["f1"]
        detector.set_params(mirror=True)
    return detector, scores


def accuracy(name, seeds, table, validation):
    runs = {}
    for seed in seeds:
        path = FOLDER / f"{name}-{seed}{'-validation' if validation else ''}.json"
        if not path.exists():
            detector, scores = run(VARIANTS[name], seed, table, validation)
            detector.save(path.with_suffix(".safetensors"))
            path.write_text(json.dumps(scores))
        runs[seed] = json.loads(path.read_text())
    runs = pd.DataFrame(runs).T
    print(name, with_spread(runs).T.round(3).to_string(), sep="\n", flush=True)
    if name == "default" and not validation:
        report("test F1", runs["test f1"].mean(), at_least=0.65)
        report("longest fit, minutes", runs["fit seconds"].max() / 60, at_most=20)


def speed(table):
    """On frames side by side, cut to 2 mm². It needs the first default run."""
    side, paths = (
        round(np.sqrt(2) * 1000 / MPP),
        table["path"][table["split"] == "validation"].sample(20, random_state=0),
    )
    frames = [np.asarray(Image.open(path).convert("RGB"))[:1485, :1662] for path in paths]
    region = np.vstack([np.hstack(frames[i : i + 4]) for i in range(0, 20, 4)])[:side, :side]
    ours = nf.load(FOLDER / "default-0.safetensors")
    # Barely trained, so that no cell votes and only its network is timed.
    paper = nf.paper_detector(mpp=MPP, max_epochs=1, batch_size=2, accumulate=1, verbose=False)
    paper.fit([frame[:64, :64] for frame in frames[:2]], [[[9, 9]]] * 2)
    for head in paper.network_.heads:
        head.bias.data[0] = -20
    seconds = best_times({"ours": lambda: ours.predict([region])}, 3)["ours"]
    report("2 mm², s", seconds, at_most=10)
    report("times as fast as the paper's settings", timed(paper.predict, [region])[1] / seconds, at_least=2)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=[*VARIANTS, "speed"])
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = read_annotations(args.data / "mitoses.csv", args.data / "frames")
    for part in args.parts:
        speed(table) if part == "speed" else accuracy(part, args.seeds, table, args.validation)
