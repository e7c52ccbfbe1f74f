"""Each running job's own corner of an output folder, and the lock that jobs take turns with."""

import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ..files.formats import RECORDS


def folder_lock(folder: Path) -> BaseFileLock:
    """Held for moments only: while records are compared, and while files move into place."""
    return FileLock(folder / RECORDS / "lock", poll_interval=0.01)


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """A hidden folder for one job's unfinished files. Its name sorts by the time at which it was made.

    The job holds a lock beside it, which the system frees if the process is killed. That tells a later job to clear it.
    """
    path = folder / RECORDS / "running" / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}"
    path.parent.mkdir(parents=True, exist_ok=True)
    alive = FileLock(path.with_suffix(".lock"))
    with folder_lock(folder):
        alive.acquire()
        path.mkdir()
    try:
        yield path
    finally:
        with folder_lock(folder):
            alive.release()
            _clear(path)


def live_workspaces(folder: Path) -> list[Path]:
    """Those of running jobs; what killed ones left is removed. The caller holds the folder's lock."""
    live = []
    for path in sorted({entry.with_suffix("") for entry in (folder / RECORDS / "running").glob("*")}):
        try:
            with FileLock(path.with_suffix(".lock"), timeout=0):
                pass
        except (Timeout, PermissionError):  # the latter for another user's
            live.append(path)
        else:
            _clear(path)
    return live


def _clear(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.with_suffix(".lock").unlink()


@contextmanager
def scratch_folder(shared: Path | None = None) -> Iterator[Path]:
    """A folder for the length of a run: the system's, or one inside an output folder that Dask's workers see too."""
    with tempfile.TemporaryDirectory(prefix="nuclei-features-") if shared is None else workspace(shared) as path:
        yield Path(path)
