"""The nuclei table: a DataFrame with one column that refers to pixels and masks."""

from ._array import NucleiArray, Nucleus, NucleusDtype
from ._frame import concat_tables, extract_nuclei, make_table
from ._input import as_nuclei
from ._label import label_nuclei, labels_from
from ._read import first_few, read_nuclei, read_pair, read_with_notes
from ._source import FileSource, Source

__all__ = [
    "FileSource",
    "NucleiArray",
    "Nucleus",
    "NucleusDtype",
    "Source",
    "as_nuclei",
    "concat_tables",
    "extract_nuclei",
    "first_few",
    "label_nuclei",
    "labels_from",
    "make_table",
    "read_nuclei",
    "read_pair",
    "read_with_notes",
]
