"""Many images at a time, into a folder that a rerun completes."""

from ._classify import classify, classify_slides
from ._encode import READY_ENCODERS, encode_slides
from ._mitoses import detect_mitoses
from ._segment import segment_slides
from ._slides import Slide, check_apart, list_slides
from ._tables import four_nuclei
from ._workspace import scratch_folder

__all__ = [
    "READY_ENCODERS",
    "Slide",
    "check_apart",
    "classify",
    "classify_slides",
    "detect_mitoses",
    "encode_slides",
    "four_nuclei",
    "list_slides",
    "scratch_folder",
    "segment_slides",
]
