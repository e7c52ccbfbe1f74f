"""Reading as much of many slides as a fit or a report needs."""

import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from .._progress import counting
from ..files.errors import FileError, SlideFailed
from ..files.pairing import annotation_files, pair_files
from ..table import as_nuclei, concat_tables, labels_from, read_pair
from ..views.tiles import sample_rows

MAX_LABELLED = 200_000
MIN_LABELLED_A_SLIDE = 10_000
MAX_UNLABELLED = 50_000


def read_sample(
    args: Namespace, folders: tuple[Path, Path] | None = None, *, needs_labels: bool, unlabelled: int = MAX_UNLABELLED
) -> tuple[pd.DataFrame, int]:
    """A table with a `label` column, holding a share of each slide; and the number of slides that failed."""
    pairs = pair_files(*(folders or (args.images, args.segmentations)))
    files = {} if args.labels is None else annotation_files([pair.name for pair in pairs], args.labels)
    if files and not unlabelled:
        pairs = [pair for pair in pairs if pair.name in files]
    quotas = max(MAX_LABELLED // len(files or pairs), MIN_LABELLED_A_SLIDE), -(-unlabelled // len(pairs))
    tables, errors, random = [], [], np.random.default_rng(0)
    with counting(len(pairs), "reading", not args.quiet and len(pairs) > 1, "slides") as bar:
        for pair in pairs:
            try:
                table = read_pair(pair, args.mpp, args.kind)
                nuclei, labels = as_nuclei(table), None if files else table.get("type")
                if pair.name in files and len(table):
                    labels = labels_from(files[pair.name], nuclei.sources[0])
            except FileError as error:
                if len(pairs) == 1:
                    raise
                errors.append(error)
                warnings.warn(f"{pair.name} is left out: {error}", SlideFailed, stacklevel=1)
                continue
            finally:
                bar.update()
            table = table.assign(label=labels)
            table = table.iloc[sample_rows(nuclei, table["label"].notna().to_numpy(), quotas, random)]
            tables.append(table.set_axis(table.index.remove_unused_levels()))
    if not tables:
        raise errors[0]
    nuclei_table = concat_tables(tables)
    if needs_labels and nuclei_table["label"].nunique() < 2:
        raise ValueError(f"{args.command} needs labels of two classes or more; pass QuPath annotations with --labels")
    return nuclei_table, len(errors)
