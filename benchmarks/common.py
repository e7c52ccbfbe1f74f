"""What the benchmarks share."""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.io import loadmat

import nuclei_features as nf

COMMAND = Path(sys.executable).with_name("nuclei-features")
RESULTS = Path(__file__).parents[1] / "results"


def parser(description: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("data", type=Path, help="the data set's folder")
    return found


def consep_test_pairs(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each test image's pixels and instance ids, as any library takes them."""
    return [
        (
            np.asarray(Image.open(path).convert("RGB")),
            loadmat(folder / "Test" / "Labels" / f"{path.stem}.mat")["inst_map"].astype(np.int32, order="C"),
        )
        for path in sorted((folder / "Test" / "Images").glob("*.png"))
    ]


def table_of_pairs(pairs: list[tuple[np.ndarray, np.ndarray]], mpp: float | None = None) -> pd.DataFrame:
    return pd.concat([nf.extract_nuclei(*pair, name=str(i), mpp=mpp) for i, pair in enumerate(pairs)])


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - started


def best_times(rivals: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The least time of each, taking turns so that all meet the same machine."""
    times = [{name: timed(work)[1] for name, work in rivals.items()} for _ in range(rounds)]
    return {name: min(found[name] for found in times) for name in rivals}


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def with_spread(runs: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([runs, runs.agg(["mean", "std"])])


def report(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"  (target {at_least:g} or more: {'met' if value >= at_least else 'MISSED'})"
    if at_most is not None:
        verdict = f"  (target {at_most:g} or less: {'met' if value <= at_most else 'MISSED'})"
    print(f"{name}: {value:,.2f}{verdict}", flush=True)


def in_new_process(*command: Any) -> tuple[float, float]:
    """Seconds and peak GiB of a new process."""
    started, process = time.perf_counter(), subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20
