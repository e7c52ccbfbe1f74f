"""The tissue network's path from files to an array, on BRCA-M2C's test images and on a tiled slide at 40×.

Run `build` first. Each encoder meets release 0.1.0's, whose source tree is --release, and `find` meets InstanSeg's
network, which is in requirements.txt. To imitate a CPU without VNNI or bfloat16, set ONEDNN_MAX_CPU_ISA=AVX2.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
import torch

import nuclei_features as nf
from nuclei_features.images import Image
from nuclei_features.nn import fastest_precision
from pretraining import sets

from . import tables
from .common import RESULTS, best_times, report
from .mosaics import write_mosaic

FOLDERS = {"BRCA-M2C": RESULTS / "speed" / "brca", "the slide": RESULTS / "speed" / "slide"}
SLIDE_NUCLEI = 39_500  # which fill 8 × 8 images of CoNSeP, or 4.2 mm²
TARGETS = {"pretrained": 8, "bt": 1.5}
HERE = Path(__file__).parents[1]


def build(brca, consep):
    small, slide = FOLDERS.values()
    for folder in (small, slide):
        for part in ("images", "outlines"):
            (folder / part).mkdir(parents=True, exist_ok=True)
    for field in sets.brca(brca, "test"):
        options = {"resolution": (1e4 / field.mpp,) * 2, "resolutionunit": 3}
        tifffile.imwrite(small / "images" / f"{field.name}.tif", field.pixels, **options)
        nf.write_geojson(tables.table_of([field]), small / "outlines" / f"{field.name}.geojson")
    write_mosaic(slide / "slide", SLIDE_NUCLEI, nf.datasets.load_consep(consep)[1]["nucleus"].array.sources)
    (slide / "slide.tif").replace(slide / "images" / "slide.tif")
    (slide / "slide.parquet").replace(slide / "outlines" / "slide.parquet")


def seconds_of(job, threads, tree=HERE, copies=1):
    """For each input, in a new process; the mean of so many that run at once."""
    command = [sys.executable, Path(__file__).with_name("speed_job.py"), job, *FOLDERS.values()]
    environment = os.environ | {"PYTHONPATH": str(tree), "OMP_NUM_THREADS": str(threads)}
    processes = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(copies)]
    printed = [process.communicate()[0].split() for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(f"{job} failed under {tree}")
    return np.array(printed, float).mean(axis=0)


def peer_seconds_per_mm2():
    """InstanSeg's default U-Net alone, untrained, in tiles of 512 px at 0.5 µm that do not overlap."""
    from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

    peer = InstanSeg_UNet(in_channels=3, out_channels=[[2, 2, 1]]).eval().to(memory_format=torch.channels_last)
    tile = torch.rand(1, 3, 512, 512).to(memory_format=torch.channels_last)
    torch.set_num_threads(2)
    with torch.inference_mode():
        return best_times({"peer": lambda: peer(tile)}, 5)["peer"] / 0.256**2


def area_mm2(folder):
    return sum(np.prod(image.shape) * (image.mpp / 1000) ** 2 for image in map(Image, (folder / "images").iterdir()))


def race_the_peer(seconds):
    is_plain_cpu = "ONEDNN_MAX_CPU_ISA" in os.environ or not (
        torch.cpu._is_vnni_supported() or fastest_precision(torch.device("cpu")) == "bfloat16"
    )
    theirs = peer_seconds_per_mm2()
    for (name, folder), own in zip(FOLDERS.items(), seconds, strict=True):
        ours = own / area_mm2(folder)
        title = f"find, {name}: {ours:.2f} s for each mm², against {theirs:.1f}; times as fast"
        report(title, theirs / ours, at_least=14 if is_plain_cpu else 20)


def race_the_release(job, seconds, release):
    for (name, folder), ours, theirs in zip(FOLDERS.items(), seconds, seconds_of(job, 2, release), strict=True):
        n = len(nf.read_nuclei(folder / "images", folder / "outlines"))
        title = f"{job}, {name}: {n / ours:,.0f} nuclei/s, against {n / theirs:,.0f}; times as fast"
        report(title, theirs / ours, at_least=TARGETS.get(job))


def compare_threads(job, seconds, with_ceiling):
    alone = seconds_of(job, 1)
    for name, one, two in zip(FOLDERS, alone, seconds, strict=True):
        report(f"{job}, {name}: {one:.2f} s on one thread, {two:.2f} on two; times as fast", one / two, at_least=1.8)
    if with_ceiling:
        for name, gain in zip(FOLDERS, 2 * alone / seconds_of(job, 1, copies=2), strict=True):
            report(f"  {name}: what two separate processes gain", gain)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("jobs", nargs="+", choices=("build", "pretrained", "bt", "find", "manual", "morphology"))
    options.add_argument("--brca", type=Path, help="for build")
    options.add_argument("--consep", type=Path, help="for build")
    options.add_argument("--release", type=Path, help="leave it out to skip that race")
    options.add_argument("--threads", action="store_true", help="also time one thread")
    options.add_argument("--ceiling", action="store_true", help="with --threads, also two processes of one thread")
    args = options.parse_args()
    if "build" in args.jobs:
        build(args.brca, args.consep)
    for job in (job for job in args.jobs if job != "build"):
        seconds = seconds_of(job, 2)
        if job == "find":
            race_the_peer(seconds)
        elif args.release and job in TARGETS:
            race_the_release(job, seconds, args.release)
        if args.threads:
            compare_threads(job, seconds, args.ceiling)
