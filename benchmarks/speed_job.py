"""Print the least seconds that one job takes on each input, for `speed`. It also runs under release 0.1.0.

python benchmarks/speed_job.py JOB FOLDER...
"""

import os
import sys
import time
from pathlib import Path

import nuclei_features as nf

ROUNDS, ENOUGH_SECONDS = 3, 5
ENCODERS = {
    "pretrained": lambda: nf.PretrainedEncoder(verbose=False),
    "bt": lambda: nf.BTEncoder(max_epochs=1, verbose=False),  # as fast to run as after a full fit
    "manual": lambda: nf.ManualEncoder(n_jobs=int(os.environ["OMP_NUM_THREADS"])),
    "morphology": lambda: nf.MorphologyEncoder(n_jobs=int(os.environ["OMP_NUM_THREADS"])),
}


def prepared(job, folder):
    """The work to time, with whatever a process does only once behind it."""
    if job == "find":
        nf.find_nuclei(folder / "images", points=nf.read_nuclei(*inputs(folder))[:1].reset_index()[["image", "x", "y"]])
        return lambda: nf.find_nuclei(folder / "images", verbose=False)
    nuclei = nf.read_nuclei(*inputs(folder))
    encoder = ENCODERS[job]().fit(nuclei[:256])
    encoder.transform(nuclei[:10])
    return lambda: encoder.transform(nuclei)


def inputs(folder):
    return folder / "images", folder / "outlines"


def least_seconds(work):
    seconds = []
    while len(seconds) < ROUNDS and sum(seconds) < ENOUGH_SECONDS:
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


if __name__ == "__main__":
    job, *folders = sys.argv[1:]
    print(*(least_seconds(prepared(job, Path(folder))) for folder in folders))
