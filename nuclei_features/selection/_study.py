"""Opening an Optuna study."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna

from ..files.errors import FileError
from ..files.outputs import check_file
from ._trials import FIRST, REDUCTION

SQLITE = "sqlite:///"
BUSY_SECONDS = 60


@contextmanager
def quiet() -> Iterator[None]:
    """Optuna logs each trial; we have a progress bar and `results_` for that."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def sqlite_path(storage: Any) -> Path | None:
    """The file behind a `storage` that is a path, or an SQLite URL without options."""
    if not isinstance(storage, str | PathLike):
        return None
    text = str(storage)
    if text.startswith(SQLITE) and not any(mark in text for mark in ("?", "%", ":memory:")):
        text = text.removeprefix(SQLITE)
    return None if "://" in text else Path(text).expanduser()


def open_study(storage: Any, name: str) -> optuna.Study:
    """`storage` is None, a path of an SQLite file, a database URL or an Optuna storage."""
    if (path := sqlite_path(storage)) is not None:
        path = check_file(path, "storage")
        path.parent.mkdir(parents=True, exist_ok=True)
        _check_intact(path)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=FIRST.step, reduction_factor=REDUCTION)

    def create() -> optuna.Study:
        opened = storage if path is None else _sqlite_storage(path)
        study = optuna.create_study(
            storage=opened, study_name=name, direction="maximize", pruner=pruner, load_if_exists=True
        )
        study.get_trials(deepcopy=False)  # damaged rows show now, not in the middle of the search
        return study

    for _ in range(3):
        try:
            return create()
        except Exception:  # processes that start together race to make the database's tables
            time.sleep(0.5)
    try:
        return create()
    except Exception as error:
        if path is None and not str(storage).startswith(SQLITE):  # another URL may hold a password
            raise
        raise _unusable(path or storage, error) from error


def _sqlite_storage(path: Path) -> optuna.storages.RDBStorage:
    """We connect ourselves, because a URL cannot spell every path."""
    connect = partial(sqlite3.connect, path, timeout=BUSY_SECONDS, check_same_thread=False)
    return optuna.storages.RDBStorage(SQLITE + quote(path.as_posix()), engine_kwargs={"creator": connect})


def _check_intact(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        raise _unusable(path, error) from error
    if verdict != "ok":
        raise _unusable(path, verdict)


def _unusable(storage: Any, cause: object) -> FileError:
    return FileError(
        f"storage {storage} is corrupt, or not an Optuna database ({' '.join(str(cause).split())}); "
        "move it away, or choose another storage"
    )
