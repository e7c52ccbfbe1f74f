"""The paper's data sets, read from folders that you provide, and synthetic nuclei and mitoses."""

from ._consep import load_consep
from ._pannuke import load_pannuke
from ._synthetic import make_nuclei
from ._synthetic_mitoses import make_mitoses
from ._tnbc import load_tnbc

__all__ = ["load_consep", "load_pannuke", "load_tnbc", "make_mitoses", "make_nuclei"]
