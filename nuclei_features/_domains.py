"""Domains: the slides, scanners or tissues that a model should not depend on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd


def encode_domains(domains: Any, n_rows: int, rows: str) -> np.ndarray:
    """Each row's domain as a number, with a column for each kind that has several values."""
    if domains is None:
        return np.empty((n_rows, 0), np.int64)
    if np.ndim(domains) not in (1, 2) or len(domains) != n_rows:
        raise ValueError(
            f"domains has shape {np.shape(domains)}, but there are {n_rows} {rows}; "
            "pass a row for each, with a column for each kind of domain"
        )
    table = pd.DataFrame(domains)
    if (missing := np.flatnonzero(table.isna().any(axis=1))).size:
        raise ValueError(f"row {missing[0]} of domains has a missing value; give it one, such as 'unknown'")
    return varying(np.array([pd.factorize(column)[0] for _, column in table.items()], np.int64).reshape(-1, n_rows).T)


def varying(codes: np.ndarray) -> np.ndarray:
    """Some rows' codes, numbered afresh from 0, without the kinds that have one value among them."""
    columns = [np.unique(column, return_inverse=True)[1] for column in codes.T if np.ptp(column)]
    return np.array(columns, np.int64).reshape(-1, len(codes)).T


def combined(codes: np.ndarray) -> np.ndarray:
    """One number for each combination of the kinds."""
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def balanced_rows(codes: np.ndarray, size: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Batches of row numbers without end, in which a rare domain is as likely as a common one."""
    groups = combined(codes)
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = np.cumsum(counts) - counts
    while True:
        chosen = random.integers(len(counts), size=size)
        yield order[starts[chosen] + random.integers(counts[chosen])]
