"""The mitosis detector: on MITOS-ATYPIA 14's frames, on other labs' mitoses, and its speed.

A run trains on the training slides and takes its threshold from the validation slides. With --validation no test
frame is read, a training slide is held out as well, and TUPAC16's crops stand in for AtNorM-Br.
Finished runs are kept in `results/`, so several processes can share the work.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import nuclei_features as nf
from nuclei_features.mitosis import read_annotations, score_points
from nuclei_features.mitosis._metric import best_threshold
from nuclei_features.mitosis._recipes import RECIPES
from nuclei_features.mitosis._training import starting_network
from pretraining import sets

from .common import RESULTS, parser, peak_gib, report, timed, with_spread

MPP, CROP_MPP = 0.227, 0.25
CUT = 32  # px off two sides of a crop, which leaves its mitosis 8 µm from both
EDGE_UM = 3
FOLDER = RESULTS / "mitosis"
VARIANTS = {
    "default": {},
    "imagenet": {"backbone": "resnet18"},
    "gates": {"gates": True},
    "no-stains": {"stain_augmentation": False},
}
TIMING = """
import sys, time, numpy, nuclei_features
detector, region = nuclei_features.load(sys.argv[1]).set_params(verbose=False), numpy.load(sys.argv[2])
detector.predict([region[:900, :900]])
started = time.perf_counter()
detector.predict([region])
print(time.perf_counter() - started)
"""


def off_centre(crops):
    """Each crop's pixels and mitosis, without two sides; the corners take turns."""
    for i, crop in enumerate(crops):
        left, top = CUT * (i % 2), CUT * (i // 2 % 2)
        height, width = np.subtract(crop.pixels.shape[:2], CUT)
        yield crop.pixels[top : top + height, left : left + width], crop.points - (left, top)


def on_crops(detector, crops):
    scores = {}
    for name, pairs in (("crops", [(crop.pixels, crop.points) for crop in crops]), ("off centre", off_centre(crops))):
        images, points = zip(*pairs, strict=True)
        found = score_points(points, detector.predict(images, mpp=CROP_MPP))
        scores[f"{name}: recall"] = found["recall"]
        scores[f"{name}: others in 100"] = 100 * found["false_alarms"] / len(crops)
    return scores


def on_frames(detector, frames, name):
    found = detector.predict(frames["path"], threshold=0, mpp=MPP)
    scores = score_points(list(frames["points"]), found, threshold=detector.threshold_)
    at_edge = share = 0
    for path, truth, own in zip(frames["path"], frames["points"], found, strict=True):
        own, size = own[own["probability"] >= detector.threshold_], np.array(Image.open(path).size)
        alarms = own[["x", "y"]].to_numpy()[nf.mitosis.match_points(own, truth, MPP) < 0]
        at_edge += (np.minimum(alarms, size - 1 - alarms).min(axis=1) < EDGE_UM / MPP).sum()
        share += 1 - np.prod(1 - 2 * EDGE_UM / MPP / size)
    scores["false alarms at the edge"], scores["edge's share of the area"] = at_edge, share / len(frames)
    return scores.add_prefix(f"{name}: ").to_dict()


def run(params, seed, table, crops, validation):
    known = table[table["split"] != "test"]
    held = (known["split"] == "validation") | (validation & (known["slide"] == "H03"))
    detector = nf.MitosisDetector(mpp=MPP, random_state=seed, verbose=False, **params)
    _, seconds = timed(detector.fit, known["path"], known["points"], known["slide"], held_out=held)
    scores = {"fit seconds": seconds, "threads": torch.get_num_threads(), "peak GiB": peak_gib()}
    scores |= {"threshold": detector.threshold_}
    scores |= {f"validation: {name}": detector.validation_[name] for name in ("f1", "average_precision")}
    if not validation:
        scores |= on_frames(detector, table[table["split"] == "test"], "test")
    return detector, scores | on_crops(detector, crops)


def accuracy(name, seeds, table, crops, validation):
    runs = {}
    for seed in seeds:
        path = FOLDER / f"{name}-{seed}{'-validation' if validation else ''}.json"
        if not path.exists():
            detector, scores = run(VARIANTS[name], seed, table, crops, validation)
            detector.save(path.with_suffix(".safetensors"))
            path.write_text(json.dumps(scores, default=float))
        runs[seed] = json.loads(path.read_text())
    runs = pd.DataFrame(runs).T
    print(name, with_spread(runs).T.round(3).to_string(), sep="\n", flush=True)
    if name == "default" and not validation:
        targets = {"crops: recall": 0.75, "off centre: recall": 0.75, "validation: f1": 0.75}
        for measure, target in (targets | {"test: average_precision": 0.55}).items():
            report(measure, runs[measure].mean(), at_least=target)
        report("longest fit, minutes", runs["fit seconds"].max() / 60, at_most=10)


def unfitted(table, crops):
    """The starting weights alone, at the threshold of their own training."""
    detector = nf.MitosisDetector(verbose=False)
    detector.cascade_, detector.threshold_ = RECIPES["fast"].cascade(starting_network(), detector.resolution), 0.5
    found, truth = detector.predict(table["path"], threshold=0, mpp=MPP), list(table["points"])
    scores = score_points(truth, found, threshold=detector.threshold_)
    print(pd.concat([scores, pd.Series(on_crops(detector, crops))]).round(3).to_string())
    report("F1 on all frames", scores["f1"], at_least=0.6)
    best = best_threshold(truth, found)
    report(f"  at the frames' own best threshold, {best:.2f}", score_points(truth, found, threshold=best)["f1"])


def speed(table, release, its_detector):
    """On frames side by side, cut to 2 mm², each release in processes of its own. It needs the first default run."""
    side = round(np.sqrt(2) * 1000 / MPP)
    paths = table["path"][table["split"] == "validation"].sample(20, random_state=0)
    frames = [np.asarray(Image.open(path).convert("RGB"))[:1485, :1662] for path in paths]
    np.save(FOLDER / "region.npy", np.vstack([np.hstack(frames[i : i + 4]) for i in range(0, 20, 4)])[:side, :side])

    def seconds(tree, detector):
        command = [sys.executable, "-c", TIMING, detector.resolve(), FOLDER / "region.npy"]
        return float(subprocess.check_output(command, cwd=tree, env=os.environ | {"PYTHONPATH": str(tree)}))

    rivals = (RESULTS.parent, FOLDER / "default-0.safetensors"), (release.resolve(), its_detector)
    ours, theirs = np.min([[seconds(*rival) for rival in rivals] for _ in range(2)], axis=0)
    report("2 mm², s", ours)
    report("times as fast as 0.1.0", theirs / ours, at_least=1)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=[*VARIANTS, "unfitted", "speed"])
    options.add_argument("--crops", type=Path, help="the folder of AMi-Br_Benchmark")
    options.add_argument("--release", type=Path, nargs=2, help="0.1.0's tree, and a default detector that it saved")
    options.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options.add_argument("--validation", action="store_true")
    args = options.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = read_annotations(args.data / "mitoses.csv", args.data / "frames")
    for part in args.parts:
        if part == "speed":
            speed(table, *args.release)
            continue
        crops = sets.breast_crops(args.crops, "TUPAC16")[0] if args.validation else sets.tcga_crops(args.crops)
        if part == "unfitted":
            unfitted(table, crops)
        else:
            accuracy(part, args.seeds, table, crops, args.validation)
