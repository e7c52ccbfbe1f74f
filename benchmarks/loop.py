"""`classify` and `cluster` on large studies, through the command line. Slides are mosaics of CoNSeP.

rounds  A second round of `classify` on a million nuclei, beside the time that writing its outputs takes.
cohort  The peak memory of `cluster` on 20 and on 200 slides.
"""

import shutil

import pandas as pd

import nuclei_features as nf

from .common import COMMAND, RESULTS, in_new_process, parser, report, timed
from .mosaics import write_mosaic

FOLDER = RESULTS / "loop"
NUCLEI_A_SLIDE = 2000  # of the cohort


def mosaic(consep, n):
    """The slide and its outlines."""
    stem = FOLDER / str(n)
    if not stem.with_suffix(".parquet").exists():
        write_mosaic(stem, n, nf.datasets.load_consep(consep)[1]["nucleus"].array.sources)
    return stem.with_suffix(".tif"), stem.with_suffix(".parquet")


def rounds(consep):
    files, labels, out = mosaic(consep, 1_000_000), FOLDER / "labels.csv", FOLDER / "classified"
    shutil.rmtree(out, ignore_errors=True)
    nuclei = nf.read_nuclei(*files)
    marked = nuclei.sample(120, random_state=0)
    sizes = nf.MorphologyEncoder("shape").set_output(transform="pandas").fit_transform(marked)["area_um2"]
    points = marked[["x", "y"]].assign(type=pd.qcut(sizes, 4, ["a", "b", "c", "d"]))
    for name, n_labels in (("first", 100), ("second", 120)):
        points[:n_labels].to_csv(labels, index=False)
        seconds, gib = in_new_process(COMMAND, "classify", *files, "--labels", labels, "--out", out, "--quiet")
        report(f"{name} round, {gib:.1f} GiB at the peak, s", seconds)

    written = pd.read_parquet(out / files[1].name).set_index(["image", "id"])
    table = nuclei.assign(**written[["class", "labelled", "predicted_class"]])
    shares = written.filter(like="probability")

    def write():
        nf.write_table(table, FOLDER / "again.parquet", features=shares)
        measurements = shares.assign(labelled=table["labelled"])
        nf.write_geojson(table, FOLDER / "again.geojson", classes="class", measurements=measurements)

    writing = timed(write)[1]
    report(f"writing alone takes {writing:.0f} s; the second round, times as long", seconds / writing, at_most=1.5)


def cohort(consep):
    for n in (20, 200):
        slides, out = FOLDER / "cohort", FOLDER / "clustered"
        for folder in (slides, out):
            shutil.rmtree(folder, ignore_errors=True)
        slides.mkdir()
        for path in mosaic(consep, NUCLEI_A_SLIDE):
            for i in range(n):
                (slides / f"{i}{path.suffix}").hardlink_to(path)
        seconds, gib = in_new_process(COMMAND, "cluster", slides, slides, "--out", out, "--quiet")
        report(f"{n} slides in {seconds:.0f} s, peak GiB", gib, at_most=2)


if __name__ == "__main__":
    parts = {"rounds": rounds, "cohort": cohort}
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=parts)
    args = options.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        parts[part](args.data)
