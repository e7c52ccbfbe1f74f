"""The nuclei table: a DataFrame with one column that refers to pixels and masks."""

from ._array import NucleiArray, Nucleus, NucleusDtype
from ._frame import concat_tables, extract_nuclei, make_table
from ._input import as_nuclei
from ._label import label_nuclei, labels_from
from ._read import read_nuclei, read_pair, read_with_notes
from ._rows import match_rows, names_and_ids
from ._source import FileSource, ImageSource, Source

__all__ = [
    "FileSource",
    "ImageSource",
    "NucleiArray",
    "Nucleus",
    "NucleusDtype",
    "Source",
    "as_nuclei",
    "concat_tables",
    "extract_nuclei",
    "label_nuclei",
    "labels_from",
    "make_table",
    "match_rows",
    "names_and_ids",
    "read_nuclei",
    "read_pair",
    "read_with_notes",
]
