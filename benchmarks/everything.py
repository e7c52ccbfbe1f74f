"""Seconds of everything that users call, on inputs of each size and layout. Pass a folder of TNBC images.

Where a job is mostly decoding or encoding, "bare" is the library call that does only that.
"""

import io
import json
import re
import shutil
import sys
import warnings
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import roifile
import shapely
import tifffile
from PIL import Image
from scipy.io import loadmat

import nuclei_features as nf
from nuclei_features import _cache

from .cases import CASES, prepare
from .common import COMMAND, RESULTS, in_new_process, parser, report, timed

FOLDER = RESULTS / "everything"
OUT = FOLDER / "out"
SHORT = {"max_epochs": 1, "max_samples": 2000, "random_state": 0, "verbose": False}
MPP = 0.25  # of every case, however its images were enlarged
MOST = 10_000  # rows for what is not meant for a whole slide, or costs the same for each row
DECODERS = {
    "GeoJSON": lambda path: json.loads(path.read_bytes()),
    "HoVer-Net": lambda path: json.loads(path.read_bytes()),
    "GeoParquet": lambda path: shapely.get_coordinates(shapely.from_wkb(pq.read_table(path)["geometry"])),
    "ImageScope": ElementTree.parse,
    "ImageJ": lambda path: [roi.coordinates() for roi in roifile.roiread(path)],
    "PNG": lambda path: [np.asarray(Image.open(own)) for own in (path.iterdir() if path.is_dir() else [path])],
    "TIFF": tifffile.imread,
    "NumPy": np.load,
    "MATLAB": loadmat,
}


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def readers(case, is_huge):
    for name, path in case.segmentations.items():
        yield f"read_nuclei, {name}", lambda path=path: nf.read_nuclei(case.images, path)
        if not is_huge:
            yield f"read_nuclei, {name}: bare", lambda name=name, path=path: DECODERS[name](path)


def in_python(case, is_huge):
    nuclei = nf.read_nuclei(case.images, case.outlines, mpp=MPP)
    yield "label_nuclei", lambda: nf.label_nuclei(nuclei, case.labels)
    nuclei = nf.label_nuclei(nuclei, case.labels)
    known, some, manual = nuclei.dropna(subset="label"), nuclei.iloc[:MOST], nf.ManualEncoder().fit(nuclei.iloc[:500])
    yield "ManualEncoder.transform", lambda: manual.transform(nuclei)
    features = np.resize(manual.transform(some), (len(nuclei), 68))
    yield "NeighborhoodEncoder, manual, 10,000 rows", lambda: nf.NeighborhoodEncoder(manual).fit_transform(some)
    for kind in (nf.BTEncoder, nf.MoCoEncoder, nf.SupervisedEncoder):
        encoder = kind(**SHORT)
        yield f"{kind.__name__}.fit, one short epoch", lambda encoder=encoder: encoder.fit(nuclei, nuclei["label"])
    encoder = nf.BTEncoder(**SHORT).fit(some.iloc[:200])
    yield "trained encoder's transform, 10,000 rows", lambda: encoder.transform(some)
    yield "save and load", lambda: (encoder.save(OUT / "bt"), nf.load(OUT / "bt"))
    sparse = nuclei.sample(min(len(nuclei), 1000), random_state=0)
    for kind in (nf.PretrainedEncoder, nf.CellTypeEncoder, nf.MorphologyEncoder):
        ready = kind().fit(some.iloc[:200])
        yield f"{kind.__name__}, 10,000 rows", lambda ready=ready: ready.transform(some)
        yield f"{kind.__name__}, 1,000 scattered rows", lambda ready=ready: ready.transform(sparse)
    yield "iter_crops, 10,000 rows", lambda: list(nf.iter_crops(some))
    model = nf.NucleiClassifier(verbose=False)
    yield "NucleiClassifier.fit and suggest", lambda: model.fit(nuclei, nuclei["label"]).suggest(nuclei)
    yield "NucleiClusterer.fit", lambda: nf.NucleiClusterer(verbose=False).fit(nuclei)
    yield "summarize", lambda: nf.summarize(nuclei, by=np.arange(len(nuclei)) % 4)
    if not is_huge:
        crops = np.random.default_rng(0).integers(0, 256, (len(some), 32, 32, 3), np.uint8)
        for kind in (nf.ManualEncoder, nf.PretrainedEncoder):
            yield f"{kind.__name__}, as many 32 px crops", lambda kind=kind: kind(mpp=MPP).fit_transform(crops)
        yield "find_nuclei", lambda: nf.find_nuclei(case.images, mpp=MPP, verbose=False)

    values, y = manual.transform(known), known["label"]
    yield "ImageKFold", lambda: list(nf.ImageKFold(5).split(nuclei, nuclei["label"]))
    yield "StepwiseSelector, labelled rows", lambda: nf.StepwiseSelector().fit(values, y)
    yield "EncoderSearch, manual", lambda: nf.EncoderSearch([manual], verbose=False).fit(known, y)
    yield "evaluate, manual", lambda: nf.evaluate([manual], known[::2], known[1::2], y="label", verbose=False)

    table = pd.DataFrame(features).add_prefix("f")
    yield "write_table, Parquet", lambda: nf.write_table(nuclei, OUT / "a.parquet", features=features)
    yield "write_table, Parquet: bare", lambda: table.to_parquet(OUT / "a.parquet")
    yield "write_table, CSV", lambda: nf.write_table(nuclei, OUT / "a.csv", features=features)
    if not is_huge:
        yield "write_table, CSV: bare", lambda: table.to_csv(OUT / "a.csv")
    yield "write_geojson", lambda: nf.write_geojson(nuclei, OUT / "outlines", classes="label")
    if not is_huge:
        written = [json.loads(path.read_bytes()) for path in (OUT / "outlines").glob("*")]
        yield "write_geojson: bare", lambda: json.dumps(written)
    yield "to_anndata", lambda: nf.to_anndata(nuclei, features)

    yield "plot.gallery", lambda: drawn(nf.plot.gallery(nuclei, "label"))
    yield "plot.embedding", lambda: drawn(nf.plot.embedding(nuclei, features, "label"))
    yield "plot.neighbors", lambda: drawn(nf.plot.neighbors(nuclei, features, [0, 1]))
    yield "plot.outlines", lambda: drawn(nf.plot.outlines(nuclei, "label"))
    yield "plot.confusion", lambda: drawn(nf.plot.confusion(y, y))
    yield "plot.filters, training_curve", lambda: [drawn(f(encoder)) for f in (nf.plot.filters, nf.plot.training_curve)]
    yield "plot.write_report, manual", lambda: nf.plot.write_report(nuclei, manual, OUT / "a.html")


def commands(case, is_huge):
    files, labels = (case.images, case.outlines, "--mpp", MPP), ("--labels", case.labels)
    for name, *options in (
        ("encode",),
        ("classify", *labels),
        ("cluster",),
        ("fit", "--set", "max_epochs=1", "--set", "max_samples=2000"),
        ("search", *labels, "--encoders", "manual"),
        ("evaluate", *labels, "--encoders", "manual"),
        ("report", *labels),
    ):
        command = COMMAND, name, *files, *options, "--quiet", "--out", OUT / name
        yield f"nuclei-features {name}", lambda command=command: in_new_process(*command)


def first_calls(case):
    table = f"nf.read_nuclei({str(case.images)!r}, {str(case.segmentations['PNG'])!r})"
    for name, code, target in (
        ("import nuclei_features", "", 1),
        ("first manual features", f"nf.ManualEncoder().fit_transform({table})", 3),
        ("first tissue features", f"nf.PretrainedEncoder(mpp={MPP}).fit_transform({table})", None),
        ("first BT features", f"nf.BTEncoder(max_epochs=1, mpp={MPP}, verbose=False).fit_transform({table})", None),
    ):
        runs = [in_new_process(sys.executable, "-c", f"import nuclei_features as nf\n{code}")[0] for _ in range(3)]
        report(f"{name} in a new process, s", min(runs), at_most=target)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--only", default="", metavar="REGEX", help="the rows to time")
    args = options.parse_args()
    warnings.simplefilter("ignore")
    seconds = {}
    for i, name in enumerate(["100", *args.cases]):  # the first round only warms up
        case = prepare(name, args.data, FOLDER)
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir()
        for group in (readers, in_python, commands)[: 3 if i else 2]:
            for row, work in group(case, name == "1M"):
                if re.search(args.only, row):
                    if group is readers:
                        _cache.clear()
                    took = timed(work)[1]
                    if i:
                        seconds.setdefault(name, {})[row] = took
                        print(f"{name}, {row}: {took:.2f}", file=sys.stderr, flush=True)
    print(pd.DataFrame(seconds).round(2).to_string(na_rep=""))
    if re.search(args.only, "first"):
        first_calls(prepare("100", args.data, FOLDER))
