"""From a tiled slide and its outlines to Parquet, through the command line. Slides are mosaics of CoNSeP."""

import sys
import uuid

import pyarrow.parquet as pq

import nuclei_features as nf

from .common import COMMAND, RESULTS, in_new_process, parser, report
from .mosaics import write_mosaic, write_slide

FOLDER = RESULTS / "slides"
FIT = "import sys, nuclei_features as nf; nf.BTEncoder(verbose=False).fit(nf.read_nuclei(*sys.argv[1:]))"


def encode(n, encoder, target):
    out = FOLDER / f"out-{uuid.uuid4().hex}"
    seconds, gib = in_new_process(
        COMMAND, "encode", FOLDER / f"{n}.tif", FOLDER / f"{n}.geojson", "--encoder", encoder, "--out", out, "--quiet"
    )
    report(f"{n:,} nuclei, nuclei/s", pq.read_metadata(out / f"{n}.parquet").num_rows / seconds, at_least=target)
    report("  peak GiB", gib, at_most=2)
    (out / f"{n}.parquet").unlink()


options = parser(__doc__)
options.add_argument("parts", nargs="+", choices=("build", "manual", "bt", "bare", "fit"))
args = options.parse_args()
if "build" in args.parts:
    FOLDER.mkdir(parents=True, exist_ok=True)
    _, test = nf.datasets.load_consep(args.data)
    for n in (100_000, 1_000_000):
        write_mosaic(FOLDER / str(n), n, test["nucleus"].array.sources)
    write_slide(FOLDER / "bare.tif", 56, test["nucleus"].array.sources)  # 56 × 56 cells of 256 µm: 205 mm²
    nf.BTEncoder(max_epochs=1, max_samples=2000).fit(test).save(FOLDER / "bt.safetensors")  # as fast as a full fit's
if "manual" in args.parts:
    for n in (100_000, 1_000_000):
        encode(n, "manual", 5000)
if "bt" in args.parts:
    for n in (100_000, 1_000_000):
        encode(n, FOLDER / "bt.safetensors", 1500)
if "bare" in args.parts:
    out = FOLDER / f"out-{uuid.uuid4().hex}"
    seconds, gib = in_new_process(COMMAND, "encode", FOLDER / "bare.tif", "--out", out, "--quiet")
    n_found = pq.read_metadata(out / "bare.parquet").num_rows
    report(f"200 mm² without a segmentation: {n_found:,} nuclei in {seconds:.0f} s, peak GiB", gib, at_most=2)
if "fit" in args.parts:  # 20 links to the large slide, which are read and cached as 20 different ones
    (many := FOLDER / "twenty").mkdir(exist_ok=True)
    for i, suffix in ((i, suffix) for i in range(20) for suffix in ("tif", "parquet")):
        (many / f"{i}.{suffix}").unlink(missing_ok=True)
        (many / f"{i}.{suffix}").hardlink_to(FOLDER / f"1000000.{suffix}")
    seconds, gib = in_new_process(sys.executable, "-c", FIT, many, many)
    report(f"BTEncoder().fit on a table of 20 million nuclei, in {seconds:.0f} s, peak GiB", gib, at_most=4)
