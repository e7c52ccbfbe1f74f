"""The nuclei table: a DataFrame with one column that refers to pixels and masks."""

from ._array import NucleiArray, Nucleus, NucleusDtype
from ._frame import concat_tables, extract_nuclei, make_table
from ._input import as_nuclei
from ._read import read_nuclei, read_pair
from ._source import FileSource, Source, StoredFile

__all__ = [
    "FileSource",
    "NucleiArray",
    "Nucleus",
    "NucleusDtype",
    "Source",
    "StoredFile",
    "as_nuclei",
    "concat_tables",
    "extract_nuclei",
    "make_table",
    "read_nuclei",
    "read_pair",
]
