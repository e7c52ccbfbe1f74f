"""Tables of text, as programs and spreadsheets save them."""

import csv
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

SEPARATORS = "\t;,| "
MAX_TITLE_LINES = 50
MAX_LINE = 2**20
UNREADABLE = "\ufffd"


class Header(NamedTuple):
    line: int  # from 1
    separator: str
    names: list[str]


def _open(path: Path) -> TextIO:
    """Bytes that are not UTF-8 become `UNREADABLE`, which matters only in the cells that are used."""
    return path.open(encoding="utf-8-sig", errors="replace")


def find_header(path: Path, fits: Callable[[list[str]], bool]) -> Header | None:
    """The first line whose names fit, under any separator. Titles and a `sep=` line come before it."""
    with _open(path) as file:
        for number, line in enumerate(islice(iter(lambda: file.readline(MAX_LINE), ""), MAX_TITLE_LINES), 1):
            for separator in SEPARATORS:
                try:
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                except csv.Error:
                    continue
                names = [cell.strip() for cell in cells]
                if fits(names) and not (separator == " " and len(names) > 8):  # or it is a sentence
                    return Header(number, separator, names)
    return None


def read_cells(path: Path, header: Header, wanted: Callable[[str], bool]) -> pd.DataFrame:
    """The wanted columns below a header, as stripped text or None, indexed by line and without empty rows."""
    n_columns = len(header.names)
    kept = [i for i, name in enumerate(header.names) if name and wanted(name)]
    with _open(path) as file:
        for _ in range(header.line):
            file.readline()
        # The column beyond the header's shows a row that has too many cells.
        parts = pd.read_csv(
            file,
            sep=header.separator,
            names=range(n_columns + 1),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            chunksize=2**14,
        )
        cells = pd.concat([part[[*kept, n_columns]] for part in parts])
    cells = cells.fillna("").map(str.strip)
    if not pd.api.types.is_integer_dtype(cells.index) and len(cells):
        raise ValueError(f"line {header.line + 1} has more cells than the header's {n_columns}")
    cells.index = pd.RangeIndex(header.line + 1, header.line + 1 + len(cells))
    if (long := cells.index[cells.pop(n_columns) != ""]).size:
        raise ValueError(f"line {long[0]} has more cells than the header's {n_columns}; quote those with a separator")
    cells.columns = pd.Index([header.names[i] for i in kept])
    return cells.where(cells != "", None).dropna(how="all")


def numbers(cells: pd.DataFrame, separator: str, row_name: str) -> pd.DataFrame:
    """Cells as floats, with one decimal mark for all. A mark that may as well group thousands is refused."""
    text = pd.Series(cells.to_numpy(object).ravel(), dtype=object).fillna("")

    def refuse(wrong: pd.Series, cure: str) -> None:
        if wrong.any():
            row, column = divmod(int(wrong.argmax()), cells.shape[1])
            raise ValueError(
                f"{row_name} {cells.index[row]} has {cells.columns[column]} = {cells.iat[row, column]!r}; {cure}"
            )

    cure = "write a plain number, with a decimal point and no thousands separator"
    plain = text
    if separator == ";" or text.str.contains(",", regex=False).any():
        plain = text.str.replace(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3})", "", regex=True)
        may_be_grouped = plain.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
        marks = set(plain[~may_be_grouped].str.extract(r"([.,])\d*(?:[eE][-+]?\d+)?$")[0].dropna())
        if len(marks) != 1:
            refuse(may_be_grouped | plain.str.contains(",", regex=False), cure)
        decimal, grouping = (",", ".") if marks == {","} else (".", ",")
        is_grouped = plain.str.fullmatch(rf"-?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{decimal}\d*)?")
        refuse(plain.str.contains(grouping, regex=False) & ~is_grouped, cure)
        plain = plain.str.replace(grouping, "").str.replace(decimal, ".")
    values = pd.to_numeric(plain, errors="coerce").astype(float)
    refuse((text != "") & ~np.isfinite(values), cure)
    return pd.DataFrame(values.to_numpy().reshape(cells.shape), cells.index, cells.columns)
